"""What the detectors have learned of one table, told whether or not anything is wrong."""

from dataclasses import replace
from itertools import pairwise
from statistics import median_high

from bqkeep.model.pulses import DAY, HOUR, Watched, moment_of
from bqkeep.model.rhythms import LEARNED, LEARNING, Rhythm
from bqkeep.report.lateness import lateness
from bqkeep.report.loads import daily_loads
from bqkeep.report.tables import is_learning, pulse_lines

_USUAL_OF = 14


def rhythm_of(table: Watched, now: int) -> Rhythm:
    since = min([now - DAY, *table.scans[-1:]])
    signs = tuple(line.finding(moment_of(since)) for line in pulse_lines(table, since))
    loads = daily_loads(table)
    ordinary = [load.rows for load in loads if load.whole and load.rows > 0 and not load.odd]
    known = Rhythm(LEARNING, moment_of(table.checked), moment_of(table.pulse.written[-1]), signs=signs)
    if is_learning(table) and not signs:
        return replace(known, loads=tuple(replace(one, least=None, most=None, odd=None) for one in loads))
    late = lateness(table) or lateness(_left_alone(table))
    # One that rests as it does each week is past its time, and yet not late.
    is_due = late and (late.due > table.checked or any(sign.kind == "late" for sign in signs))
    return replace(
        known,
        state=LEARNED,
        schedule=late.reason.partition("; ")[0] if late else None,
        due=moment_of(late.due) if late and is_due else None,
        usual_rows=median_high(ordinary[-_USUAL_OF:]) if len(ordinary) > 2 else None,
        loads=tuple(loads),
    )


def _left_alone(table: Watched) -> Watched:
    """As it would be after years of scans that saw no write, which makes `lateness` say what it waits for."""
    gaps = [later - scan for scan, later in pairwise(table.scans[-30:])]
    pause = max(median_high(gaps or [DAY]), HOUR // 4)
    last = table.scans[-1] if table.scans else table.checked
    scans = [*table.scans, *range(last + pause, last + 3 * DAY, pause)]
    return replace(table, checked=table.checked + 1500 * DAY, scans=scans)
