"""Drops and changes of type that still stand."""

from collections import Counter
from collections.abc import Sequence

from bqkeep.model.changes import Detail
from bqkeep.model.entries import Entry
from bqkeep.model.fields import Field, walk
from bqkeep.model.narration import counted
from bqkeep.model.results import Change
from bqkeep.report.lines import Line
from bqkeep.report.wording import some, when

_BREAKING = ("field_removed", "field_retyped", "field_mode")


def broke(change: Change, entry: Entry, dropped: bool, earlier: Sequence[Change]) -> Line | None:
    """`entry` is the table as it is now, or was when `dropped`. `earlier` are its breaks up to this one."""
    if change.kind == "deleted":
        rows = entry.fingerprint.rows
        what = f"dropped, with {counted(rows, 'row')}" if rows else "dropped"
        reason = f"{what}; first missed {when(change.time.timestamp())}" if dropped else None
    else:
        reason = None if dropped else _columns(change, entry, earlier)
    if reason is None:
        return None
    breaks = change.breaks
    return Line(
        change.key,
        "broke",
        change.time,
        change.time,
        reason,
        change.id,
        entry.ref,
        crowd=change.key.rpartition("/")[0],
        by=change.by.principal if change.by else None,
        hurts=(*breaks.tables, *breaks.people),
    )


def _columns(change: Change, entry: Entry, earlier: Sequence[Change]) -> str | None:
    fields = {path.lower(): field for path, field in walk(entry.head.schema)}
    # A change back is a repair, and the same change once more is none.
    made = Counter((one.path, one.before, one.after) for past in earlier for one in _harmful(past))
    standing = [
        one
        for one in _harmful(change)
        if _stands(one, fields.get((one.path or "").lower()))
        and made[one.path, one.before, one.after] > made[one.path, one.after, one.before]
    ]
    paths = {one.path for one in standing}
    # A record's fields go with it.
    told = [_in_words(one) for one in standing if (one.path or "").rpartition(".")[0] not in paths]
    return some(told) if told else None


def _harmful(change: Change) -> list[Detail]:
    return [one for one in change.details if one.breaking and one.what in _BREAKING]


def _stands(detail: Detail, field: Field | None) -> bool:
    if field is None:
        return True
    if detail.what == "field_mode":
        return field.repeated is not bool(detail.before == "REPEATED")
    return detail.what == "field_retyped" and field.native_type != detail.before


def _in_words(detail: Detail) -> str:
    if detail.what == "field_removed":
        return f"column {detail.path} was dropped"
    return f"column {detail.path} changed from {detail.before} to {detail.after}"
