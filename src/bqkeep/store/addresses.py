"""Reading a search as an address: a key, or a name as SQL or `bq` writes it, with or without its parents."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Select, or_, select

from bqkeep.model.inventory import DELETED, HIDDEN
from bqkeep.store.scope import Scope, dataset_named
from bqkeep.store.tables import datasets, entries, members

_SEPARATOR = re.compile(r"[./]")
_DECORATOR = re.compile(r"(\$\w+|@-?\d+)\Z")
# As audit logs and IAM write it.
_RESOURCE = re.compile(
    r"(?:bigquery\.googleapis\.com/)?projects/([^/]+)/datasets/([^/]+)(?:/tables/([^/]+))?"
)
# A dataset's name has the most in a key with a domain-scoped project.
_MOST_SEPARATORS = 6
_LONGEST = 4000


class Addressed(NamedTuple):
    """An entry that the text names, and any `path` of a field after its name, which it may not have.

    If the name was a `shard`'s, `deleted` is that shard's. One that is not `whole` only begins a shard's.
    """

    id: int
    key: str
    dropped: bool
    path: str
    shard: str | None = None
    deleted: datetime | None = None
    whole: bool = True


def bare(text: str) -> str:
    """Less SQL's quotes, and a partition's or a time's decorator. A resource's name is spelled as in SQL."""
    text = _DECORATOR.sub("", text.replace("`", "").strip().strip("[]\"';/"))
    resource = _RESOURCE.fullmatch(text)
    return ".".join(filter(None, resource.groups())) if resource else text


def addressed_datasets(scope: Scope, text: str) -> list[int]:
    return list(scope.db.scalars(_datasets(scope, _is_named(text)))) if _is_address(text) else []


def addressed_entries(scope: Scope, text: str) -> Iterator[Addressed]:
    if not _is_address(text):
        return
    yield from _inside(scope, _datasets(scope), text)
    for separator in list(_SEPARATOR.finditer(text))[:_MOST_SEPARATORS]:
        parents = _datasets(scope, _is_named(text[: separator.start()]))
        if scope.db.scalar(parents.limit(1)):
            yield from _inside(scope, parents, text[separator.end() :])


def _is_address(text: str) -> bool:
    return 0 < len(text) < _LONGEST and text.isprintable()


def _datasets(scope: Scope, *conditions: ColumnElement[bool]) -> Select[Any]:
    return (
        select(datasets.c.id).where(scope.in_use(), datasets.c.state != HIDDEN, *conditions).correlate(None)
    )


def _is_named(text: str) -> ColumnElement[bool]:
    return or_(dataset_named(text), dataset_named(text.replace("/", ".")), datasets.c.name == text)


def _inside(scope: Scope, parents: Select[Any], text: str) -> Iterator[Addressed]:
    """One look at an index for each dataset."""
    name, path, *_ = (*_SEPARATOR.split(text, maxsplit=1), "")
    found = (
        select(entries.c.id, datasets.c.key + "/" + entries.c.name, entries.c.state == DELETED)
        .select_from(entries.join(datasets))
        .where(entries.c.state != HIDDEN)
    )
    named = found.where(entries.c.dataset_id.in_(parents), entries.c.name == name)
    for entry_id, key, dropped in scope.db.execute(named):
        yield Addressed(entry_id, key, dropped, path)
    is_shard = members.c.entry != members.c.name
    shards = found.add_columns(members.c.name, members.c.deleted).where(
        members.c.dataset_id.in_(parents),
        members.c.name.in_({name, name.lower()}),
        is_shard,
        entries.c.dataset_id == members.c.dataset_id,
        entries.c.name == members.c.entry,
    )
    for entry_id, key, dropped, shard, deleted in scope.db.execute(shards):
        yield Addressed(entry_id, key, dropped or deleted is not None, path, shard, deleted)
    name = name.removesuffix("*")
    if name[-1:].isdigit() and not path:
        begun = members.c.name >= name, members.c.name < name + "\U0010ffff", members.c.deleted.is_(None)
        family = (
            select(members.c.entry).where(members.c.dataset_id == datasets.c.id, is_shard, *begun).limit(1)
        )
        families = found.where(datasets.c.id.in_(parents), entries.c.name == family.scalar_subquery())
        for entry_id, key, dropped in scope.db.execute(families):
            yield Addressed(entry_id, key, dropped, "", whole=False)
