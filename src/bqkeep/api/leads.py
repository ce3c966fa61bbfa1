"""Where a finding leads: to the change behind it, and to the table as it was before."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from bqkeep.model.findings import Finding
from bqkeep.model.results import Change
from bqkeep.model.times import MICROSECOND
from bqkeep.report.writes import WRITES, write_at
from bqkeep.sql.lineage import trace
from bqkeep.store.column_breaks import with_breaks
from bqkeep.store.comebacks import changed_comebacks
from bqkeep.store.entries import find_entry
from bqkeep.store.history import ChangeQuery, list_changes
from bqkeep.store.scope import Scope

_CHANGES_READ = 20


@dataclass(frozen=True)
class Lead(Finding):
    """A finding with its `change`: the break or the grant, the odd write, the last one, or the expiry's edit.

    `before` is the last moment at which the table was without that change.
    """

    change: Change | None = None
    before: datetime | None = None


def leads_of(scope: Scope, findings: Sequence[Finding]) -> list[Lead]:
    leads = [_lead(scope, finding) for finding in findings]
    changes = iter(with_breaks(scope, trace, [lead.change for lead in leads if lead.change]))
    return [replace(lead, change=next(changes)) if lead.change else lead for lead in leads]


def _lead(scope: Scope, finding: Finding) -> Lead:
    change, before = _change(scope, finding), None
    if change and change.subject == "table":
        if change.kind != "created":
            before = change.time - MICROSECOND
        elif finding.kind in ("broke", "exposed"):
            change, before = _comeback(scope, change)
    return Lead(**vars(finding), change=change, before=before)


def _change(scope: Scope, finding: Finding) -> Change | None:
    key, since = finding.key, finding.since
    if finding.kind in ("broke", "exposed"):
        id = int(finding.id.rpartition("@")[2])
        return next(
            (one for one in list_changes(scope, ChangeQuery(after=id - 1, limit=1)) if one.id == id), None
        )
    # A copy's table may be one that no scan covers.
    if finding.kind == "job_failed" or "/" not in key or find_entry(scope, key) is None:
        return None
    if finding.kind in ("shrank", "surged"):
        return write_at(scope, key, since)
    if finding.kind == "expiring":
        edits = list_changes(scope, ChangeQuery(key, kinds=["metadata", "created"], limit=_CHANGES_READ))
        return next((one for one in edits if one.kind == "created" or _sets_expiry(one)), None)
    return next(iter(list_changes(scope, ChangeQuery(key, kinds=WRITES, limit=1))), None)


def _sets_expiry(change: Change) -> bool:
    return any(detail.what == "expires" for detail in change.details)


def _comeback(scope: Scope, creation: Change) -> tuple[Change, datetime | None]:
    """A table that one scan missed is held against what it was before that scan."""
    drops = list_changes(scope, ChangeQuery(creation.key, until=creation.time, kinds=["deleted"], limit=1))
    changed = (one for one in changed_comebacks(scope, creation.time) if one.id == creation.id)
    return replace(next(changed, creation), by=creation.by), drops[0].time - MICROSECOND if drops else None
