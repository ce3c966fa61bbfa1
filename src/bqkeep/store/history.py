"""Reading the record of changes."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Select, false, func, or_, select

from bqkeep.model.changes import DATASET_ITSELF, Detail
from bqkeep.model.errors import SettingsError
from bqkeep.model.refs import TableRef
from bqkeep.model.results import Change
from bqkeep.store.job_authors import Authors
from bqkeep.store.lineage import downstream
from bqkeep.store.routine import expected_ids
from bqkeep.store.scope import Scope, under
from bqkeep.store.sqlite import among, fits_glob, last_id
from bqkeep.store.tables import changes, datasets


@dataclass(frozen=True)
class ChangeQuery:
    """Which changes to list. Both ends of the period are included.

    With `after`, they are those that were recorded after the change of that id, oldest first.
    """

    prefix: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    kinds: Collection[str] = ()
    breaking: bool = False
    limit: int | None = None
    offset: int = 0
    after: int | None = None
    exclude: Collection[str] = ()
    of_datasets: bool = False
    ids: Collection[int] | None = None


def _select_changes(scope: Scope, query: ChangeQuery) -> Select[Any]:
    # As an expression it fits no index, so the newest are read by time instead of all being sorted.
    in_use = scope.in_use() if query.prefix else (datasets.c.connection + "").in_(scope.codes)
    statement = (
        select(changes, datasets.c.key, datasets.c.project, datasets.c.name.label("dataset"))
        .select_from(changes.join(datasets))
        .where(in_use, under(scope, query.prefix, changes))
        .where(*(~_matches(scope, glob) for glob in query.exclude))
        .limit(query.limit)
        .offset(query.offset)
    )
    if query.after is None:
        statement = statement.order_by(changes.c.time.desc(), changes.c.id)
    else:
        statement = statement.where(_after(scope, query.after, query.until)).order_by(changes.c.id)
    if query.of_datasets:
        statement = statement.where(changes.c.name == DATASET_ITSELF)
    if query.since:
        statement = statement.where(changes.c.time >= query.since)
    if query.until:
        statement = statement.where(changes.c.time <= query.until)
    if query.kinds:
        statement = statement.where(changes.c.kind.in_(query.kinds))
    if query.breaking:
        statement = statement.where(changes.c.breaking.is_(True))
    if query.ids is not None:
        statement = statement.where(among(changes.c.id, query.ids))
    return statement


def change_ids(scope: Scope, query: ChangeQuery) -> list[int]:
    return list(scope.db.scalars(_select_changes(scope, query).with_only_columns(changes.c.id)))


def list_changes(scope: Scope, query: ChangeQuery) -> list[Change]:
    """The changes that match, newest first unless they are asked for `after` an id."""

    @cache
    def readers(ref: TableRef, key: str) -> tuple[str, ...]:
        return tuple(relative.key for relative in downstream(scope, ref, key, views_only=True))

    rows = scope.db.execute(_select_changes(scope, query)).all()
    found, authors, expected = [], Authors(scope), expected_ids(scope, rows)
    for row in rows:
        details = tuple(Detail(**detail) for detail in row.details)
        seen = row.kind, row.time, row.source_time, row.breaking, details
        if row.name == DATASET_ITSELF:
            found.append(Change(row.key, *seen, id=row.id, subject="dataset", expected=row.id in expected))
            continue
        key, ref = f"{row.key}/{row.name}", TableRef(row.project, row.dataset, row.name)
        affected, by = readers(ref, key) if row.breaking else (), authors.of(row, ref, details)
        found.append(Change(key, *seen, affected, by=by, id=row.id, expected=row.id in expected))
    return found


def _after(scope: Scope, after: int, until: datetime | None) -> ColumnElement[bool]:
    """A clock can step back, so the list ends at the first change past `until`, lest that one be skipped."""
    if after > (last := last_id(scope.db, changes)):
        reason = f"This catalog has given out no id above {last}. It may be another, or an older backup."
        remedy = "Check --home, or start again from --after 0."
        raise SettingsError(f"--after {after}", "bad_id", reason, remedy)
    later = changes.c.id > after
    end = until and scope.db.scalar(select(func.min(changes.c.id)).where(later, changes.c.time > until))
    return later & (changes.c.id < end) if end else later


def _matches(scope: Scope, glob: str) -> ColumnElement[bool]:
    """Whether it fits the key, or the table's or dataset's name with any of its parents' before it."""
    glob = glob.rstrip("/").replace("[!", "[^")
    names = datasets.c.name, datasets.c.project + "." + datasets.c.name
    parents = (datasets.c.key, *names)
    starts = (datasets.c.key + "/", datasets.c.name + "/", *(name + "." for name in names))
    tables = (changes.c.name, *(start + changes.c.name for start in starts))
    return or_(
        *(fits_glob(parent, glob) for parent in parents),
        fits_glob(datasets.c.key, f"{glob}/*") if "/" in glob or glob in scope.codes else false(),
        (changes.c.name != DATASET_ITSELF) & or_(*(fits_glob(table, glob) for table in tables)),
        fits_glob(datasets.c.key + "/", glob),
    )
