"""A table's versions in its copies. Field names are the public JSON keys."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from bqkeep.model.errors import Problem
from bqkeep.model.results import Paging


@dataclass(frozen=True)
class KeptVersion:
    """One state of a table's rows, or one definition of a view, with the `command` that restores it `to`.

    `retained` counts the units that BigQuery no longer had, whose rows are among `rows`. It is `dropped` if
    the object was gone by then, or for a definition since. `of_then` marks the one of the time asked for.
    There is no command for a version that `restore` would refuse.
    """

    kind: Literal["rows", "definition"]
    version: int
    time: datetime
    rows: int | None = None
    bytes: int | None = None
    complete: bool = True
    lacking: Sequence[str] = ()
    held: bool = False
    held_as: Sequence[str] = ()
    retained: int = 0
    retained_rows: int = 0
    erased: int = 0
    dropped: bool = False
    of_then: bool = False
    to: str | None = None
    command: str | None = None


@dataclass(frozen=True)
class VersionsInCopy:
    """A page of versions, newest first. It is `configured` if the connection's `exports` name it.

    `exported` is the time of the table's latest export to it from this home, which may have failed.
    `shards` are the keys of some shards that it holds as tables of their own, of `shard_count` in all.
    """

    url: str
    configured: bool
    state: Literal["read", "reading", "failed"]
    exported: datetime | None = None
    export_failed: bool = False
    versions: Sequence[KeptVersion] = ()
    paging: Paging | None = None
    shards: Sequence[str] = ()
    shard_count: int = 0
    notes: Sequence[str] = ()
    problem: Problem | None = None


@dataclass(frozen=True)
class TableVersions:
    """`key` is a table's, a family's or a shard's. `export_command` would make a first copy of it."""

    key: str
    table: str
    deleted: datetime | None
    at: datetime | None
    copies: Sequence[VersionsInCopy]
    export_command: str | None
    problems: Sequence[Problem]
