"""Which part of the catalog a question is about: the connections in use, a prefix, a moment."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, FromClause, Select, Table, and_, false, or_, select, true

from bqkeep.config.kept_values.rules import ValuePolicy
from bqkeep.model.refs import DatasetRef, TableRef
from bqkeep.store.sqlite import among
from bqkeep.store.tables import datasets, members


@dataclass(frozen=True)
class Scope:
    """An open transaction, and the codes of the connections that are not retired.

    `unapplied` has, by code, the settings that could not be applied to the file, as when it is read-only.
    With `as_of`, lineage is followed as it was then.
    """

    db: Connection
    codes: Collection[str]
    unapplied: Mapping[str, ValuePolicy] = field(default_factory=dict)
    as_of: datetime | None = None
    # What `readers.py` has loaded. A transaction sees one state, so it cannot go stale.
    readers: dict[DatasetRef | None, Any] = field(default_factory=dict, init=False, repr=False, compare=False)
    parents: dict[DatasetRef, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def in_use(self) -> ColumnElement[bool]:
        """A condition on `datasets`."""
        return datasets.c.connection.in_(self.codes)


def valid_at(table: FromClause, moment: datetime) -> ColumnElement[bool]:
    return and_(table.c.valid_from <= moment, or_(table.c.valid_to.is_(None), table.c.valid_to > moment))


def dataset_named(text: str) -> ColumnElement[bool]:
    """A condition on `datasets`: its key, `project.dataset` or `project:dataset` is `text`."""
    project, _, name = text.rpartition("." if text.rfind(".") > text.rfind(":") else ":")
    return or_(datasets.c.key == text, and_(datasets.c.project == project, datasets.c.name == name))


def split_table_key(text: str) -> tuple[str, str]:
    """A key or `project.dataset.table`, as what names its dataset and the table's name."""
    if "/" not in text and (ref := TableRef.parse(text)):
        return str(ref.parent), ref.table
    # BigQuery's own id, as in `table_id`, is `project:dataset.table`.
    is_id = "/" not in text and 0 < text.rfind(":") < text.rfind(".")
    dataset, _, name = text.rpartition("." if is_id else "/")
    return dataset, name


def under(scope: Scope, prefix: str | None, table: Table) -> ColumnElement[bool]:
    """A condition on `table`, which has a `dataset_id` and an entry's `name`. A prefix is whole segments."""
    prefix = (prefix or "").rstrip("/")
    if not prefix:
        return true()
    # "0" is the character after "/".
    inside = and_(datasets.c.key > prefix + "/", datasets.c.key < prefix + "0")
    # A code may also be the name of a project that another connection covers; the code wins.
    by_project = false() if prefix in scope.codes else datasets.c.project == prefix
    whole = scope.db.scalars(_dataset_ids(or_(dataset_named(prefix), inside, by_project))).all()
    if whole:
        return among(table.c.dataset_id, whole)
    dataset, name = split_table_key(prefix)
    parents = scope.db.scalars(_dataset_ids(dataset_named(dataset))).all()
    if not parents:
        return false()
    # A shard's name stands for its family.
    family = select(members.c.entry).where(members.c.dataset_id.in_(parents), members.c.name == name)
    return and_(
        table.c.dataset_id.in_(parents), table.c.name.in_([name, *filter(None, scope.db.scalars(family))])
    )


def _dataset_ids(condition: ColumnElement[bool]) -> Select[Any]:
    return select(datasets.c.id).where(condition)
