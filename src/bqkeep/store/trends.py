"""Sizes over time: of the whole catalog, of one entry, and of a family's shards."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, Column, ColumnElement, Select, func, select, type_coerce

from bqkeep.model.families import shard_order
from bqkeep.model.inventory import DELETED
from bqkeep.model.runs import DONE, PARTIAL
from bqkeep.store.entries import StoredEntry
from bqkeep.store.scope import Scope
from bqkeep.store.tables import changes, datasets, members, runs, versions

# Years of hourly scans are thinned to about this many points.
_POINTS = 200


@dataclass(frozen=True)
class Size:
    """The size from `time` until the next one."""

    time: datetime
    rows: int | None
    bytes: int | None


@dataclass(frozen=True)
class Shard:
    name: str
    rows: int | None
    bytes: int | None
    modified: datetime | None


def catalog_sizes(scope: Scope) -> list[Size]:
    """The totals that scans reported, summed over the connections. Oldest first.

    They begin at the end of the first round of scans: meeting one connection after another is no growth.
    """
    finished = (runs.c.job == "scan", runs.c.outcome.in_((DONE, PARTIAL)), runs.c.connection.in_(scope.codes))
    kept = _last_of_each_period(scope, runs.c.id, runs.c.started, finished).group_by(runs.c.connection)
    statement = select(runs.c.connection, runs.c.started, runs.c.summary).where(runs.c.id.in_(kept))
    latest: dict[str, tuple[int, int]] = {}
    sizes: list[Size] = []
    first_round = True
    for connection, started, summary in scope.db.execute(statement.order_by(runs.c.started, runs.c.id)):
        first_round = first_round and connection not in latest
        if first_round:
            sizes.clear()
        latest[connection] = summary["rows"], summary["bytes"]
        sizes.append(Size(started, *map(sum, zip(*latest.values(), strict=True))))
    return sizes


def entry_sizes(scope: Scope, stored: StoredEntry) -> list[Size]:
    """An entry's sizes, oldest first, up to the latest scan that saw it or the first that missed it."""
    own = [versions.c.entry_id == stored.id, *([versions.c.valid_from <= scope.as_of] if scope.as_of else [])]
    statement = select(*versions.c["valid_from", "rows", "bytes", "valid_to", "ended"]).where(*own)
    rows = scope.db.execute(statement.order_by(versions.c.id).limit(_POINTS + 1)).all()
    if len(rows) > _POINTS:
        last = _last_of_each_period(scope, versions.c.id, versions.c.valid_from, own)
        # A loss that was soon made good must still show. SQLite takes the id from the row of the minimum.
        lowest = last.with_only_columns(versions.c.id, func.min(versions.c.rows)).subquery()
        kept = (
            versions.c.id.in_(last) | versions.c.id.in_(select(lowest.c.id)) | (versions.c.ended == DELETED)
        )
        rows = scope.db.execute(statement.where(kept).order_by(versions.c.id)).all()
    sizes = []
    for row in rows:
        sizes.append(Size(row.valid_from, row.rows, row.bytes))
        if row.ended == DELETED and row is not rows[-1]:
            sizes.append(Size(row.valid_to, 0, 0))
    end = rows[-1].valid_to or scope.db.scalar(
        select(datasets.c.listed).where(datasets.c.id == stored.dataset_id)
    )
    if end and scope.as_of and scope.as_of < end:
        scans = runs.c.job == "scan", runs.c.connection == stored.connection, runs.c.started <= scope.as_of
        end = scope.db.scalar(select(func.max(runs.c.started)).where(*scans))
    if end and end > sizes[-1].time:
        sizes.append(Size(end, sizes[-1].rows, sizes[-1].bytes))
    return sizes


def shards(scope: Scope, stored: StoredEntry) -> list[Shard]:
    """A family's shards, newest first. Those of a dropped family are the ones that it had last."""
    if scope.as_of:
        return _shards_then(scope, stored, scope.as_of)
    statement = select(*members.c["name", "rows", "bytes", "modified"]).where(
        members.c.dataset_id == stored.dataset_id,
        members.c.entry == stored.entry.name,
        members.c.deleted == stored.deleted if stored.deleted else members.c.deleted.is_(None),
    )
    return _newest_first(Shard(*row) for row in scope.db.execute(statement))


def _shards_then(scope: Scope, stored: StoredEntry, moment: datetime) -> list[Shard]:
    """By undoing the changes since. Of a shard that was written since, only the rows are known.

    There are none unless they add up to the family as it was: changes may have been thinned.
    """
    name, summary = stored.entry.name, stored.entry.shards
    later = select(changes.c.kind, changes.c.time, changes.c.details).where(
        changes.c.dataset_id == stored.dataset_id, changes.c.name == name, changes.c.time > moment
    )
    history = scope.db.execute(later.order_by(changes.c.id)).all()
    dropped = next((change.time for change in history if change.kind == "deleted"), None)
    every = select(members).where(members.c.dataset_id == stored.dataset_id, members.c.entry == name)
    known = {row.name: row for row in scope.db.execute(every)}
    found = {row.name: row.rows for row in known.values() if row.deleted == dropped}
    written = set()
    for change in reversed([one for one in history if not dropped or one.time < dropped]):
        for detail in change.details:
            if detail["what"] == "shard_added":
                found.pop(detail["path"], None)
            elif detail["what"] in ("shard_removed", "shard_rewritten"):
                found[detail["path"]] = detail["before"]
            if detail["what"] in ("shard_added", "shard_rewritten"):
                written.add(detail["path"])
    total = sum(rows or 0 for rows in found.values())
    if (
        stored.thinned
        or not summary
        or (len(found), total) != (summary.count, stored.entry.fingerprint.rows or 0)
    ):
        return []

    def shard(name: str) -> Shard:
        row = known.get(name)
        if row is None or name in written or (row.modified and row.modified > moment):
            return Shard(name, found[name], None, None)
        return Shard(name, row.rows, row.bytes, row.modified)

    return _newest_first(map(shard, found))


def _newest_first(found: Iterable[Shard]) -> list[Shard]:
    return sorted(found, key=lambda shard: shard_order(shard.name), reverse=True)


def _last_of_each_period(
    scope: Scope, row_id: Column[int], time: Column[datetime], conditions: Sequence[ColumnElement[bool]]
) -> Select[Any]:
    microseconds = type_coerce(time, BigInteger)
    span = scope.db.scalar(select(func.max(microseconds) - func.min(microseconds)).where(*conditions))
    period = (span or 0) // _POINTS + 1
    return select(func.max(row_id)).where(*conditions).group_by(microseconds // period).correlate(None)
