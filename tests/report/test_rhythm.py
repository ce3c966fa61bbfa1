"""The time by which a table is said to be due is when the report begins to call it late."""

import pytest

from bqkeep.model.pulses import DAY, HOUR, Pulse, Watched, extended, moment_of
from bqkeep.model.refs import TableRef
from bqkeep.report.rhythm import rhythm_of

MONDAY = 20_003 * DAY


def watched(writes, scan_pause, until):
    scans = list(range(MONDAY + 7 * HOUR + 600, until, scan_pause))
    packed, known = b"", 0
    for scan in scans:
        if len(done := [time for time in writes if time <= scan]) > known:
            packed, known = extended(packed, scan - scan_pause, scan, done[-1], 100 * len(done)), len(done)
    return Watched("c/d/t", TableRef("p", "d", "t"), Pulse(packed), scans[-1], scans)


@pytest.mark.parametrize(
    ("hours", "scan_pause", "words"),
    [
        ([24 * day + 3 for day in range(30)], DAY, "03:00 UTC every day"),
        ([24 * day + 3 for day in range(33) if day % 7 < 5], DAY, "on weekdays"),
        ([24 * day + 3 for day in range(0, 57, 7)], DAY, "on Mondays"),
        (range(24 * 20), HOUR, "quiet for at most"),
    ],
)
def test_what_is_foretold_comes_true(hours, scan_pause, words):
    writes = [MONDAY + hour * HOUR for hour in hours]
    table = watched(writes, scan_pause, writes[-1] + scan_pause)
    told = rhythm_of(table, table.checked)
    assert words in told.schedule and told.signs == ()
    assert told.due > moment_of(table.checked)
    silent = watched(writes, scan_pause, int(told.due.timestamp()) + 2 * scan_pause)
    (late,) = rhythm_of(silent, silent.checked).signs
    assert (late.kind, late.since) == ("late", told.due)


def test_a_table_that_never_changes_has_no_schedule():
    table = watched([MONDAY], DAY, MONDAY + 30 * DAY)
    told = rhythm_of(table, table.checked)
    assert (told.state, told.schedule, told.due, told.loads) == ("learned", None, None, ())
