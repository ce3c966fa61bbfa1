"""One entry as the report watches it, now or at a past moment."""

from bisect import bisect_right
from datetime import timedelta

from sqlalchemy import func, select

from bqkeep.model.families import is_family
from bqkeep.model.pulses import Pulse, Watched, pack, seconds
from bqkeep.store.entries import StoredEntry
from bqkeep.store.pulses import from_versions, whole_scans
from bqkeep.store.scope import Scope
from bqkeep.store.tables import datasets, members, pulses, versions
from bqkeep.store.watched import scan_starts

_MAKING = timedelta(hours=1)


def watched_table(scope: Scope, stored: StoredEntry) -> Watched | None:
    """None if its pulse does not reach back to the scope's moment."""
    db, entry = scope.db, stored.entry
    packed = db.scalar(select(pulses.c.points).where(pulses.c.entry_id == stored.id))
    pulse = Pulse(packed or from_versions(db, stored.id, whole_scans(db, stored.connection)))
    scans = scan_starts(scope, stored.connection)
    # A table that could not be read is known only as of before.
    behind = select(func.min(members.c.as_of)).where(
        members.c.dataset_id == stored.dataset_id, members.c.entry == entry.name, members.c.deleted.is_(None)
    )
    listed = db.scalar(behind) or db.scalar(
        select(datasets.c.listed).where(datasets.c.id == stored.dataset_id)
    )
    if listed is None or not pulse.seen:
        return None
    checked = seconds(listed)
    if scope.as_of and scope.as_of < listed:
        # By its version, since points are timed only to the second.
        own = versions.c.entry_id == stored.id, versions.c.valid_from <= scope.as_of
        begun = db.execute(select(func.max(versions.c.valid_from)).where(*own)).scalar_one()
        at, kept = seconds(scope.as_of), bisect_right(pulse.seen, seconds(begun))
        if not kept:
            return None
        scans = scans[: bisect_right(scans, at)]
        # The last scan by then may have missed it. The next point tells until when it was seen to be quiet.
        quiet = pulse.quiet[kept] if kept < len(pulse.seen) else checked
        checked = max(pulse.seen[kept - 1], quiet if quiet <= at else scans[-1] if scans else 0)
        pulse = Pulse(pack(pulse.points()[:kept]))
    head, made, written = entry.head, entry.fingerprint.created, entry.fingerprint.modified
    return Watched(
        entry.key,
        entry.ref,
        pulse,
        checked,
        scans,
        sheds=bool(head.partitioning and head.partitioning.expiration_ms) or is_family(entry.name),
        streaming=bool(head.streaming),
        rebuilt=bool(made and written and written < made + _MAKING),
    )


def has_forgotten(scope: Scope, stored: StoredEntry, table: Watched) -> bool:
    """Whether scans saw the entry before the oldest point that its pulse keeps."""
    first = scope.db.scalar(select(func.min(versions.c.valid_from)).where(versions.c.entry_id == stored.id))
    return first is not None and seconds(first) < table.pulse.seen[0]
