"""Where a moment lies among an entry's versions."""

from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select

from bqkeep.store.scope import Scope
from bqkeep.store.tables import versions


@dataclass(frozen=True)
class Moment:
    """The time asked about, or null for now; and when scans first saw the version then, and those around it.

    `absent` is unseen, deleted or hidden if there was no version then, and `since` is when that began.
    """

    at: datetime | None
    since: datetime | None
    previous: datetime | None
    next: datetime | None
    absent: str | None = None


def moment_in(scope: Scope, entry_id: int) -> Moment:
    at, start = scope.as_of, versions.c.valid_from
    own = select(*versions.c["valid_from", "valid_to", "ended"]).where(versions.c.entry_id == entry_id)
    so_far = scope.db.execute((own.where(start <= at) if at else own).order_by(start.desc()).limit(2)).all()
    following = scope.db.scalar(own.where(start > at).order_by(start).limit(1)) if at else None
    if not so_far:
        return Moment(at, None, None, following, "unseen")
    last = so_far[0]
    if last.valid_to and last.valid_to <= (at or last.valid_to):
        return Moment(at, last.valid_to, last.valid_from, following, last.ended)
    return Moment(at, last.valid_from, so_far[1].valid_from if so_far[1:] else None, following)
