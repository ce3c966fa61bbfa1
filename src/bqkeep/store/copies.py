"""What the configured exports last did with each table."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import datetime

from sqlalchemy import Connection, delete, func, insert, select

from bqkeep.store.tables import copies


@dataclass(frozen=True)
class Copy:
    """A table, by its full name, at a destination. That is blank if the table has never got as far as one.

    `whole` is the start of the last export that left nothing out. Those from `behind` on did, for a `reason`.
    """

    destination: str
    name: str
    tried: datetime
    whole: datetime | None
    behind: datetime | None
    reason: str | None


def read_copies(db: Connection, code: str) -> list[Copy]:
    columns = (column for column in copies.c if column is not copies.c.connection)
    return [Copy(**row) for row in db.execute(select(*columns).where(copies.c.connection == code)).mappings()]


@dataclass(frozen=True)
class Destination:
    """A connection's tables at one place. All were whole at `oldest`, or have been waited for since then."""

    connection: str
    url: str
    tables: int
    behind: int
    oldest: datetime | None


def read_destinations(db: Connection) -> list[Destination]:
    """`oldest` is None where no table was ever whole."""
    place = copies.c.connection, copies.c.destination
    oldest = func.min(func.coalesce(copies.c.whole, copies.c.behind))
    counts = func.count(), func.count(copies.c.behind), func.count(copies.c.whole)
    rows = db.execute(select(*place, *counts, oldest).where(copies.c.destination != "").group_by(*place))
    return [
        Destination(code, url, tables, behind, since if whole else None)
        for code, url, tables, behind, whole, since in rows
    ]


def record_outcomes(
    db: Connection, code: str, outcomes: Mapping[tuple[str, str], str | None], started: datetime
) -> None:
    """`outcomes` say why a table is behind, if it is, by destination and name. Other tables are forgotten."""
    known = {(copy.destination, copy.name): copy for copy in read_copies(db, code)}
    rows = []
    for place, reason in outcomes.items():
        old = known.get(place) or Copy(*place, started, None, None, None)
        whole, behind = (old.whole, old.behind or started) if reason else (started, None)
        rows.append(asdict(Copy(*place, started, whole, behind, reason)))
    db.execute(delete(copies).where(copies.c.connection == code))
    if rows:
        db.execute(insert(copies).values(connection=code), rows)
