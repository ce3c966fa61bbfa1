"""Writing what a scan found in one dataset. The caller's transaction makes it all or nothing."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, bindparam, delete, func, insert, select, update

from bqkeep.model.entries import Entry
from bqkeep.model.fields import Schema, schema_to_api
from bqkeep.model.inventory import DELETED, HIDDEN, OK, DatasetUpdate, KnownTable
from bqkeep.model.jsonable import jsonable
from bqkeep.model.refs import DatasetRef
from bqkeep.model.tables import Dataset
from bqkeep.model.times import MICROSECOND
from bqkeep.store import documents, sqlite
from bqkeep.store.known import dataset_row, discard_fetches, is_dataset
from bqkeep.store.pulses import record_pulses
from bqkeep.store.search_index import index_dataset, index_entries, index_losses
from bqkeep.store.sqlite import among_bound
from bqkeep.store.tables import (
    changes,
    dataset_versions,
    datasets,
    entries,
    members,
    reads,
    schemas,
    versions,
)

_NEWEST_VERSION = select(func.max(versions.c.id)).where(versions.c.entry_id == entries.c.id).scalar_subquery()

# A scan runs these for each dataset, and building a statement takes longer than running it.
_OF_DATASET = dataset_versions.c.dataset_id == bindparam("dataset")
_IS_CURRENT = _OF_DATASET & dataset_versions.c.valid_to.is_(None)
_LAST_END = select(func.max(dataset_versions.c.valid_to)).where(_OF_DATASET)
_DOCUMENT = select(dataset_versions.c.document).where(_IS_CURRENT)
_UPDATE_DOCUMENT = update(dataset_versions).where(_IS_CURRENT)
_UPDATE_DATASET = update(datasets).where(datasets.c.id == bindparam("dataset"))
_ENTRY_IDS = select(entries.c.name, entries.c.id).where(
    entries.c.dataset_id == bindparam("dataset"), among_bound(entries.c.name, "names")
)
_IS_CHOSEN = among_bound(entries.c.id, "ids")
_NOT_SHOWING = select(entries.c.id).where(_IS_CHOSEN, entries.c.state != OK)
_IS_LATEST = versions.c.id.in_(select(entries.c.version_id).where(_IS_CHOSEN))
_UPDATE_OPEN_VERSIONS = update(versions).where(_IS_LATEST, versions.c.valid_to.is_(None))
_SHOW_NEWEST = (
    update(entries).where(entries.c.id == bindparam("entry")).values(state=OK, version_id=_NEWEST_VERSION)
)
_DELETE_READS = delete(reads).where(among_bound(reads.c.entry_id, "ids"))
_SCHEMA_IDS = select(schemas.c.digest, schemas.c.id).where(among_bound(schemas.c.digest, "digests"))


def next_moment(db: Connection, code: str, ref: DatasetRef, now: datetime) -> datetime:
    """`now`, unless the clock was set back: a dataset's history must run forwards."""
    row = dataset_row(db, code, ref)
    if row is None:
        return now
    ended = db.scalar(_LAST_END, {"dataset": row.id})
    return max([now, *(moment + MICROSECOND for moment in (row.listed, ended) if moment)])


def record_scan(
    db: Connection, code: str, key: str, dataset: Dataset, found: DatasetUpdate, now: datetime
) -> None:
    ref = dataset.ref
    values = {
        "key": key,
        "state": OK,
        "listed": now,
        "settings": found.settings,
        "case_insensitive": dataset.case_insensitive,
        "whole": found.whole,
    }
    if row := dataset_row(db, code, ref):
        dataset_id = row.id
        db.execute(_UPDATE_DATASET, {"dataset": dataset_id, **values})
    else:
        new = insert(datasets).values(connection=code, project=ref.project, name=ref.dataset, **values)
        dataset_id = db.execute(new.returning(datasets.c.id)).scalar_one()
    document = documents.dataset_document(dataset)
    if db.scalar(_DOCUMENT, {"dataset": dataset_id}) != document:
        db.execute(_UPDATE_DOCUMENT, {"dataset": dataset_id, "valid_to": now})
        db.execute(insert(dataset_versions).values(dataset_id=dataset_id, valid_from=now, document=document))
        index_dataset(db, dataset_id)
    _apply(db, dataset_id, found, now)
    record_pulses(db, dataset_id, found, row.listed if row else None, now)
    discard_fetches(db, code, ref)


def record_absence(
    db: Connection, code: str, ref: DatasetRef, state: str, found: DatasetUpdate, now: datetime
) -> None:
    """A dataset that could not be listed: deleted, hidden, denied or unreachable."""
    dataset_id = db.scalar(
        update(datasets).where(is_dataset(code, ref)).values(state=state).returning(datasets.c.id)
    )
    if state in (DELETED, HIDDEN):
        discard_fetches(db, code, ref)
        if dataset_id is not None:
            db.execute(_UPDATE_DOCUMENT, {"dataset": dataset_id, "valid_to": now})
            _apply(db, dataset_id, found, now)


def _apply(db: Connection, dataset_id: int, found: DatasetUpdate, now: datetime) -> None:
    if found.dropped_tables:
        dropped = (members.c.dataset_id == dataset_id, members.c.name == bindparam("table"))
        each = [{"table": name, "entry": entry} for name, entry in found.dropped_tables.items()]
        db.execute(update(members).where(*dropped).values(deleted=now), each)
    sqlite.upsert(db, members, [_member_row(dataset_id, table) for table in found.tables])
    for state in set(found.ended_entries.values()):
        names = (name for name, ended in found.ended_entries.items() if ended == state)
        _end_entries(db, list(_entry_ids(db, dataset_id, names).values()), state, now)
    returned = _add_versions(db, dataset_id, found.entries, now) if found.entries else ()
    if found.refreshed:
        latest = select(entries.c.version_id).where(
            entries.c.dataset_id == dataset_id, entries.c.name == bindparam("entry")
        )
        rows = [
            {"entry": entry.name, "document": documents.entry_document(entry)} for entry in found.refreshed
        ]
        db.execute(update(versions).where(versions.c.id == latest.scalar_subquery()), rows)
    if found.differences:
        news = [
            {
                "name": name,
                "kind": difference.kind,
                "source_time": difference.source_time,
                "breaking": difference.breaking,
                "details": jsonable(difference.details),
            }
            for name, difference in found.differences
        ]
        db.execute(insert(changes).values(dataset_id=dataset_id, time=now), news)
    touched = {name for name, one in found.differences if one.breaking}.union(found.ended_entries)
    if touched or returned:
        index_losses(db, {*_entry_ids(db, dataset_id, touched).values(), *returned})


def _member_row(dataset_id: int, table: KnownTable) -> Mapping[str, Any]:
    member, fingerprint = table.member, table.member.fingerprint
    return {
        "dataset_id": dataset_id,
        "name": member.name,
        "type": member.type,
        "created": fingerprint.created,
        "modified": fingerprint.modified,
        "rows": fingerprint.rows,
        "bytes": fingerprint.bytes,
        "long_term_bytes": member.long_term_bytes,
        "streaming": member.streaming,
        "entry": table.entry,
        "listing": table.listing,
        "fetched": table.fetched,
        "last_seen": table.last_seen,
        "deleted": None,
        "expires": table.expires,
        "as_of": table.as_of,
    }


def _entry_ids(db: Connection, dataset_id: int, names: Iterable[str]) -> dict[str, int]:
    return dict(db.execute(_ENTRY_IDS, {"dataset": dataset_id, "names": list(names)}).all())


def _end_entries(db: Connection, ids: Sequence[int], state: str, now: datetime) -> None:
    if state == DELETED:
        _unhide(db, ids, now)
    db.execute(_UPDATE_OPEN_VERSIONS, {"ids": ids, "valid_to": now, "ended": state})
    db.execute(update(entries).where(_IS_CHOSEN).values(state=state), {"ids": ids})
    db.execute(_DELETE_READS, {"ids": ids})
    sqlite.unindex_rows(db, ids)


def _unhide(db: Connection, ids: Sequence[int], now: datetime) -> None:
    """Give hidden entries a new version to end, so that they are not deleted as of when they were hidden."""
    copied = select(*(column for column in versions.c if not column.primary_key))
    hidden = db.execute(copied.where(_IS_LATEST, versions.c.ended == HIDDEN), {"ids": ids}).mappings()
    fresh = {"valid_from": now, "valid_to": None, "ended": None}
    if copies := [{**row, **fresh} for row in hidden]:
        db.execute(insert(versions), copies)
        db.execute(update(entries).where(_IS_CHOSEN).values(version_id=_NEWEST_VERSION), {"ids": ids})


def _add_versions(db: Connection, dataset_id: int, added: Sequence[Entry], now: datetime) -> Sequence[int]:
    """Returns the ids of those that had been dropped or hidden."""
    names = [entry.name for entry in added]
    existing = _entry_ids(db, dataset_id, names)
    returned = db.scalars(_NOT_SHOWING, {"ids": list(existing.values())}).all() if existing else ()
    if new := [{"name": name} for name in names if name not in existing]:
        db.execute(insert(entries).values(dataset_id=dataset_id, state=OK, head=""), new)
    ids = _entry_ids(db, dataset_id, names) if new else existing
    db.execute(_UPDATE_OPEN_VERSIONS, {"ids": list(existing.values()), "valid_to": now})
    schema_ids = _schema_ids(db, [entry.head.schema for entry in added])
    rows = [
        {
            "entry_id": ids[entry.name],
            "type": entry.head.type,
            "created": entry.fingerprint.created,
            "modified": entry.fingerprint.modified,
            "rows": entry.fingerprint.rows,
            "bytes": entry.fingerprint.bytes,
            "shards": entry.shards.count if entry.shards else None,
            "schema_id": schema_id,
            "document": documents.entry_document(entry),
        }
        for entry, schema_id in zip(added, schema_ids, strict=True)
    ]
    db.execute(insert(versions).values(valid_from=now), rows)
    db.execute(
        _SHOW_NEWEST,
        [
            {
                "entry": ids[entry.name],
                "head": entry.head.ref.table,
                "reads_in_doubt": bool(entry.lineage_error),
            }
            for entry in added
        ],
    )
    db.execute(_DELETE_READS, {"ids": list(existing.values())})
    if edges := [
        {"entry_id": ids[entry.name], "project": ref.project, "dataset": ref.dataset, "name": ref.table}
        for entry in added
        for ref in entry.reads
    ]:
        db.execute(insert(reads), edges)
    index_entries(db, ((ids[entry.name], entry) for entry in added))
    return returned


def _schema_ids(db: Connection, wanted: Sequence[Schema]) -> list[int]:
    texts = [json.dumps(schema_to_api(schema), separators=(",", ":")) for schema in wanted]
    digests = [hashlib.sha256(text.encode()).hexdigest() for text in texts]
    ids = dict(db.execute(_SCHEMA_IDS, {"digests": digests}).all())
    if missing := {digest: text for digest, text in zip(digests, texts, strict=True) if digest not in ids}:
        db.execute(insert(schemas), [{"digest": digest, "fields": text} for digest, text in missing.items()])
        ids = dict(db.execute(_SCHEMA_IDS, {"digests": digests}).all())
    return [ids[digest] for digest in digests]
