"""Reading entries and datasets, as they are or as they were."""

import difflib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

from sqlalchemy import ColumnElement, Row, Select, and_, case, false, func, null, or_, select

from bqkeep.model.entries import Entry, Observation
from bqkeep.model.families import shard_order
from bqkeep.model.fields import Schema, schema_from_api, walk
from bqkeep.model.inventory import DELETED, HIDDEN, OK
from bqkeep.model.refs import DatasetRef, TableRef
from bqkeep.model.results import DatasetDetails, TableSummary
from bqkeep.model.tables import Fingerprint
from bqkeep.store import documents
from bqkeep.store.scope import Scope, dataset_named, split_table_key, under, valid_at
from bqkeep.store.tables import dataset_versions, datasets, entries, members, schemas, versions

KEY = (datasets.c.key + "/" + entries.c.name).label("key")
LATEST = datasets.join(entries).join(versions, versions.c.id == entries.c.version_id)
_EVER = datasets.join(entries).join(versions, versions.c.entry_id == entries.c.id)
SUMMARY = (
    KEY,
    versions.c.type,
    versions.c.rows,
    versions.c.bytes,
    versions.c.modified,
    versions.c.shards,
)
_DELETED_AT = case((versions.c.ended == DELETED, versions.c.valid_to))
_SUGGESTIONS = 3
_SUGGESTION_POOL = 2000


@dataclass(frozen=True)
class StoredEntry:
    """An entry with the ids that other tables know it by."""

    id: int
    dataset_id: int
    connection: str
    entry: Entry
    state: str
    deleted: datetime | None
    thinned: bool = False


def select_stored(*, any_version: bool = False) -> Select[Any]:
    """Rows for `stored_entry`: of each entry's latest version, unless the caller will choose."""
    return select(
        entries.c.id,
        entries.c.dataset_id,
        entries.c.name,
        datasets.c.connection,
        datasets.c.project,
        datasets.c.name.label("dataset"),
        datasets.c.key.label("dataset_key"),
        datasets.c.state.label("dataset_state"),
        versions.c.ended,
        versions.c.valid_to,
        versions.c.exact_until,
        versions.c.document,
        schemas.c.fields,
    ).select_from((_EVER if any_version else LATEST).join(schemas, schemas.c.id == versions.c.schema_id))


def stored_entry(row: Row[Any], at: datetime | None = None) -> StoredEntry:
    dataset = DatasetRef(row.project, row.dataset)
    entry = documents.entry_from(dataset, row.dataset_key, row.name, row.document, stored_schema(row.fields))
    state = row.ended or row.dataset_state if at is None else OK
    deleted = row.valid_to if state == DELETED else None
    thinned = bool(at and row.exact_until and row.exact_until <= at)
    return StoredEntry(row.id, row.dataset_id, row.connection, entry, state, deleted, thinned)


@lru_cache(maxsize=32)
def stored_schema(text: str) -> Schema:
    return schema_from_api(json.loads(text))


def listed(scope: Scope, prefix: str | None, at: datetime | None, deleted: bool) -> ColumnElement[bool]:
    """A condition on each entry's latest version, or with `at` on all of them."""
    if at is None:
        when = entries.c.state == (DELETED if deleted else OK)
    elif deleted:
        later = versions.alias()
        came_back = select(later.c.id).where(
            later.c.entry_id == entries.c.id, later.c.id > versions.c.id, later.c.valid_from <= at
        )
        when = and_(versions.c.ended == DELETED, versions.c.valid_to <= at, ~came_back.exists())
    else:
        when = valid_at(versions, at)
    return and_(scope.in_use(), under(scope, prefix, entries), when)


def list_entries(scope: Scope, prefix: str | None, at: datetime | None, deleted: bool) -> list[TableSummary]:
    """Entries in key order. With `deleted`, only those that were gone (by then) and had not come back."""
    summary: Sequence[ColumnElement[Any]] = SUMMARY
    if at is not None:
        exact = or_(versions.c.exact_until.is_(None), versions.c.exact_until > at)
        summary = (*SUMMARY[:2], *(case((exact, column)) for column in SUMMARY[2:]))
    rows: Iterable[Sequence[Any]] = scope.db.execute(
        select(*summary, _DELETED_AT if deleted else null())
        .select_from(LATEST if at is None else _EVER)
        .where(listed(scope, prefix, at, deleted))
        .order_by(datasets.c.key, entries.c.name)
    )
    return [TableSummary(*row) for row in rows]


def showing_entries(scope: Scope, prefix: str | None = None) -> Iterator[StoredEntry]:
    """The current entries in full, in key order."""
    statement = select_stored().where(scope.in_use(), under(scope, prefix, entries), entries.c.state == OK)
    return map(stored_entry, scope.db.execute(statement.order_by(datasets.c.key, entries.c.name)))


def find_entry(scope: Scope, key: str, at: datetime | None = None) -> StoredEntry | None:
    """The entry of a key, a `project.dataset.table` or a shard. With no `at`, dropped entries too."""
    dataset, name = split_table_key(key)
    family = select(members.c.entry).where(members.c.dataset_id == datasets.c.id, members.c.name == name)
    named = or_(entries.c.name == name, entries.c.name == family.correlate(datasets).scalar_subquery())
    parents = scope.db.scalars(select(datasets.c.id).where(scope.in_use(), dataset_named(dataset))).all()
    statement = select_stored(any_version=at is not None).where(datasets.c.id.in_(parents), named)
    if at is not None:
        statement = statement.where(valid_at(versions, at))
    best_first = (entries.c.state != OK, entries.c.name != name, datasets.c.key)[1 if at else 0 :]
    row = scope.db.execute(statement.order_by(*best_first).limit(1)).first()
    if row is None and at is not None:
        return _family_then(scope, parents, name, at)
    return stored_entry(row, at) if row else None


def _family_then(scope: Scope, parents: Sequence[int], name: str, at: datetime) -> StoredEntry | None:
    """The family that a table was a shard of, under a pattern or filter that has changed since."""
    if not scope.db.scalar(
        select(members.c.name).where(members.c.dataset_id.in_(parents), members.c.name == name)
    ):
        return None
    families = datasets.c.id.in_(parents), versions.c.shards.is_not(None), valid_at(versions, at)
    for row in scope.db.execute(select_stored(any_version=True).where(*families).order_by(KEY)).all():
        start, _, end = row.name.partition("*")
        if len(name) > len(start + end) and name.startswith(start) and name.endswith(end):
            stored = stored_entry(row, at)
            shards = stored.entry.shards
            first = shards and shard_order(shards.first) <= shard_order(name)
            if shards and first and (stored.thinned or shard_order(name) <= shard_order(shards.last)):
                return stored
    return None


def find_entry_of_field(scope: Scope, key: str, at: datetime | None = None) -> StoredEntry | None:
    table, _, path = key.rpartition("/")
    stored = find_entry(scope, table, at)
    return stored if stored and path in dict(walk(stored.entry.all_fields)) else None


def find_dataset(scope: Scope, key: str, at: datetime | None = None) -> DatasetDetails | None:
    statement = (
        select(datasets, dataset_versions.c.document)
        .select_from(datasets.join(dataset_versions))
        .where(scope.in_use(), dataset_named(key))
        .order_by(datasets.c.state.in_((DELETED, HIDDEN)), dataset_versions.c.id.desc())
    )
    row = scope.db.execute(
        statement if at is None else statement.where(valid_at(dataset_versions, at))
    ).first()
    if row is None:
        return None
    dataset = documents.dataset_from(DatasetRef(row.project, row.name), row.document)
    tables = list_entries(scope, row.key, at, deleted=False)
    inexact = entries.c.dataset_id == row.id, versions.c.exact_until <= at if at else false()
    found = select(versions.c.id).select_from(_EVER).where(*inexact)
    thinned = at is not None and scope.db.scalar(found.where(valid_at(versions, at)).limit(1)) is not None
    return DatasetDetails(
        key=row.key,
        project=row.project,
        dataset=row.name,
        dataset_id=f"{row.project}:{row.name}",
        type="DATASET",
        state=row.state if at is None else OK,
        friendly_name=dataset.friendly_name,
        description=dataset.description,
        created=dataset.created,
        modified=dataset.modified,
        location=dataset.location,
        labels=dataset.labels,
        case_insensitive=dataset.case_insensitive,
        linked=dataset.linked,
        linked_source=dataset.linked_source,
        link_state=dataset.link_state,
        external_source=dataset.external_source,
        default_table_expiration_ms=dataset.default_table_expiration_ms,
        default_partition_expiration_ms=dataset.default_partition_expiration_ms,
        access=dataset.access,
        rows=None if thinned else sum(table.rows or 0 for table in tables),
        bytes=None if thinned else sum(table.bytes or 0 for table in tables),
        tables=tuple(tables),
        thinned=thinned,
    )


def is_known(scope: Scope, prefix: str) -> bool:
    """Whether anything under `prefix` was ever cataloged."""
    empty_dataset = select(datasets.c.id).where(scope.in_use(), dataset_named(prefix.rstrip("/")))
    entry = select(entries.c.id).join(datasets).where(scope.in_use(), under(scope, prefix, entries))
    return prefix.rstrip("/") in scope.codes or any(
        scope.db.scalar(q.limit(1)) for q in (entry, empty_dataset)
    )


def nearest_keys(scope: Scope, mistyped: str) -> list[str]:
    """Keys that look like `mistyped`: tables of that name anywhere, else the closest spellings."""
    dataset, name = split_table_key(mistyped)
    if parent := find_entry(scope, dataset):
        paths = difflib.get_close_matches(name, dict(walk(parent.entry.head.schema)), _SUGGESTIONS)
        return [f"{parent.entry.key}/{path}" for path in paths] or [parent.entry.key]
    showing = select(KEY).select_from(datasets.join(entries)).where(scope.in_use(), entries.c.state == OK)

    def keys(condition: ColumnElement[bool], limit: int) -> list[str]:
        return list(scope.db.scalars(showing.where(condition).limit(limit)))

    if namesakes := keys(func.lower(entries.c.name) == name.lower(), _SUGGESTION_POOL):
        return difflib.get_close_matches(mistyped, namesakes, _SUGGESTIONS, cutoff=0)
    pool = keys(dataset_named(dataset), _SUGGESTION_POOL) or keys(
        entries.c.name.startswith(name[:1]), _SUGGESTION_POOL
    )
    pool += scope.db.scalars(select(datasets.c.key).where(scope.in_use(), datasets.c.state == OK))
    by_name: dict[str, list[str]] = {}
    for key in pool:
        by_name.setdefault(key.rpartition("/")[2].lower(), []).append(key)
    close = difflib.get_close_matches(name.lower().rpartition(".")[2], by_name, _SUGGESTIONS)
    return [key for match in close for key in by_name[match]][:_SUGGESTIONS]


def observations(scope: Scope) -> Iterator[Observation]:
    """Every physical table that no filter hides, and every one that was dropped, in name order."""
    rows = scope.db.execute(
        select(datasets.c.project, datasets.c.name.label("dataset"), datasets.c.listed, members)
        .select_from(datasets.join(members))
        .where(scope.in_use(), datasets.c.state != HIDDEN)
        .where(members.c.entry.is_not(None) | members.c.deleted.is_not(None))
        .order_by(datasets.c.project, datasets.c.name, members.c.name)
    )
    for row in rows:
        yield Observation(
            TableRef(row.project, row.dataset, row.name),
            row.type,
            Fingerprint(row.created, row.modified, row.rows, row.bytes),
            observed=row.deleted or row.as_of or row.listed,
            deleted=row.deleted,
        )


def whole_datasets(scope: Scope) -> dict[DatasetRef, datetime]:
    """When each dataset was last seen to hold no table but those on record. A dropped one holds none."""
    dropped = select(func.max(dataset_versions.c.valid_to)).where(
        dataset_versions.c.dataset_id == datasets.c.id
    )
    time = case((datasets.c.state == DELETED, dropped.scalar_subquery()), else_=datasets.c.listed)
    whole = (datasets.c.state == DELETED) | ((datasets.c.state == OK) & datasets.c.whole)
    rows = scope.db.execute(select(datasets.c.project, datasets.c.name, time).where(scope.in_use(), whole))
    return {DatasetRef(project, name): seen for project, name, seen in rows}


def dataset_locations(scope: Scope) -> dict[DatasetRef, str]:
    """The location of each dataset that is neither deleted nor filtered out."""
    rows = scope.db.execute(
        select(datasets.c.project, datasets.c.name, dataset_versions.c.document)
        .select_from(datasets.join(dataset_versions))
        .where(
            scope.in_use(), datasets.c.state.not_in((DELETED, HIDDEN)), dataset_versions.c.valid_to.is_(None)
        )
    )
    found = (documents.dataset_from(DatasetRef(row.project, row.name), row.document) for row in rows)
    return {dataset.ref: dataset.location for dataset in found if dataset.location}
