"""Where the recorded exports have put tables, whether they were configured or run by hand."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, delete, exists, func, insert, select, tuple_

from bqkeep.model.refs import TableRef
from bqkeep.store.tables import exported, runs

_RUNS_READ = 10
_LINES = select(exported, runs.c.started).join(runs).order_by(exported.c.run_id.desc(), exported.c.id)


@dataclass(frozen=True)
class LatestExport:
    """Of the tables asked about, those that it `left` at its destination, and those that `failed`."""

    time: datetime
    left: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class TableExport:
    """What one run did with one table. The counts are of units, and `rows` are those that it copied."""

    to: str
    time: datetime
    copied: int
    unchanged: int
    failed: int
    rows: int


def record_tables(
    db: Connection, run_id: int, connection: str | None, tables: Sequence[Mapping[str, Any]]
) -> None:
    """Only the latest export keeps the tables that it left alone, or each would add a line for them all."""
    db.execute(insert(exported).values(run_id=run_id), list(tables))
    own = runs.c.job == "export", runs.c.connection == connection, runs.c.id < run_id
    earlier = select(runs.c.id).where(*own).order_by(runs.c.id.desc()).limit(_RUNS_READ)
    newer = exported.alias()
    again = exists().where(
        newer.c.table == exported.c.table, newer.c.run_id == run_id, newer.c.to == exported.c.to
    )
    idle = exported.c.copied + exported.c.removed + exported.c.failed == 0
    db.execute(delete(exported).where(exported.c.run_id.in_(earlier), idle, again))


def latest_exports(db: Connection, ref: TableRef) -> list[TableExport]:
    """The latest to each destination, newest first."""
    own = exported.c.table == str(ref)
    latest = select(exported.c.run_id).where(own).distinct().order_by(exported.c.run_id.desc())
    found: dict[str, TableExport] = {}
    for one in db.execute(_LINES.where(own, exported.c.run_id.in_(latest.limit(_RUNS_READ)))):
        export = TableExport(one.to, one.started, one.copied, one.unchanged, one.failed, one.rows)
        found.setdefault(one.to, export)
    return list(found.values())


def destinations_of(db: Connection, name: str, *, is_prefix: bool = False) -> dict[str, LatestExport]:
    """Each destination of the table of this full name, or of those whose names start so, the latest first."""
    is_meant = exported.c.table.between(name, name + "\U0010ffff") if is_prefix else exported.c.table == name
    latest = select(exported.c.to, func.max(exported.c.run_id)).where(is_meant).group_by(exported.c.to)
    places = [tuple(row) for row in db.execute(latest)]
    found: dict[str, LatestExport] = {}
    for one in db.execute(_LINES.where(is_meant, tuple_(exported.c.to, exported.c.run_id).in_(places))):
        export = found.setdefault(one.to, LatestExport(one.started))
        if one.copied or one.unchanged:
            export.left.append(one.table)
        if one.failed:
            export.failed.append(one.table)
    return found
