"""What the report has learned of one table. Field names are JSON keys."""

from dataclasses import dataclass
from datetime import datetime

from bqkeep.model.findings import Finding

# Too little history yet; too old a time, whose history is no longer kept; or enough.
LEARNING, FORGOTTEN, LEARNED = "learning", "forgotten", "learned"


@dataclass(frozen=True)
class Load:
    """The rows that one of a table's days brought, by its last write, and the range that was usual for it.

    `odd` is shrank or surged. A day that is not `whole` may bring more.
    """

    time: datetime
    rows: int
    least: int | None
    most: int | None
    odd: str | None
    whole: bool


@dataclass(frozen=True)
class Rhythm:
    """As of the scan at `checked`. With no write by `due` the table is late, and `schedule` says why.

    `signs` are what its own writes show: late, shrank or surged. `loads` are oldest first.
    """

    state: str
    checked: datetime | None = None
    written: datetime | None = None
    schedule: str | None = None
    due: datetime | None = None
    usual_rows: int | None = None
    loads: tuple[Load, ...] = ()
    signs: tuple[Finding, ...] = ()
