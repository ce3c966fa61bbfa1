"""The connections that the catalog has entries of."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields
from itertools import filterfalse
from pathlib import PurePath
from typing import Any

from sqlalchemy import Connection, FromClause, delete, exists, func, select, update

from bqkeep.store import sqlite
from bqkeep.store.search_index import unindex_connection
from bqkeep.store.tables import (
    changes,
    connections,
    copies,
    datasets,
    entries,
    exported,
    profiles,
    runs,
    schemas,
    versions,
)

_DATASET_ID = re.compile(r"(?:[\w.-]+:(?=[\w-]+[.:]))?[\w-]+[.:]\w+")


@dataclass(frozen=True)
class Registration:
    """`file` is the name of its file in `connections/`, or None for one made by `--project`."""

    code: str
    name: str
    file: str | None
    file_digest: str | None


def register(db: Connection, registration: Registration) -> None:
    sqlite.upsert(db, connections, [asdict(registration)])


def registrations(db: Connection) -> list[Registration]:
    columns = (connections.c[field.name] for field in fields(Registration))
    return [Registration(*row) for row in db.execute(select(*columns).order_by(connections.c.code))]


def history_size(db: Connection, code: str) -> tuple[int, int, int]:
    """How many entries, changes and profiles a connection has."""

    def count(source: FromClause) -> int:
        statement = select(func.count()).select_from(source.join(datasets))
        return db.execute(statement.where(datasets.c.connection == code)).scalar_one()

    return count(entries), count(changes), count(profiles.join(entries))


def erase(db: Connection, code: str) -> int:
    """Remove all that is stored about a connection, and return how many entries that was."""
    erased = history_size(db, code)[0]
    unindex_connection(db, code)
    _erase_from_shared_runs(db, code)
    db.execute(delete(connections).where(connections.c.code == code))
    db.execute(delete(runs).where(runs.c.connection == code))
    db.execute(delete(copies).where(copies.c.connection == code))
    db.execute(delete(schemas).where(~exists().where(versions.c.schema_id == schemas.c.id)))
    sqlite.ask_for_purge(db)
    return erased


def _erase_from_shared_runs(db: Connection, code: str) -> None:
    """A run of no one connection, such as an export by several, loses the items that name this one's data."""
    places = select(datasets.c.project, datasets.c.name)
    own = set(db.execute(places.where(datasets.c.connection == code)).all())
    own -= set(db.execute(places.where(datasets.c.connection != code)).all())
    names = {f"{project}{mark}{name}" for project, name in own for mark in ".:"}
    file = db.scalar(select(connections.c.file).where(connections.c.code == code))

    def is_ours(item: Mapping[str, Any]) -> bool:
        subject = item.get("table") or item.get("object", "")
        words = _DATASET_ID.findall(json.dumps(item))
        return (
            code == subject.partition("/")[0] or PurePath(subject).name == file or not names.isdisjoint(words)
        )

    is_shared = runs.c.connection.is_(None)
    lines = db.execute(select(*exported.c["id", "to", "table"]).join(runs).where(is_shared)).mappings()
    ours = [one["id"] for one in lines if is_ours(dict(one))]
    db.execute(delete(exported).where(sqlite.among(exported.c.id, ours)))
    for run_id, problems in db.execute(select(runs.c.id, runs.c.problems).where(is_shared)).all():
        kept = list(filterfalse(is_ours, problems))
        db.execute(update(runs).where(runs.c.id == run_id).values(problems=kept))
