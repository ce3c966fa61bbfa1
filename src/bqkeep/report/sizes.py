"""Whether a table's rows have jumped, and stayed there."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from math import log

from bqkeep.model.narration import counted
from bqkeep.model.pulses import DAY, HOUR, WEEK, Pulse, Watched
from bqkeep.report.wording import when

# By then a size that nobody has put right is taken to be meant.
ACCEPTED_AFTER = 2 * WEEK
_FALL, _FIRST_FALL, _RISE, _ROLLING_RISE = 0.8, 0.9, 1.5, 1.12
_FEWEST_ROWS = 10
_SPREADS = 4.5


@dataclass(frozen=True)
class Jump:
    """`seen` is when a scan first showed it, and `weight` the logarithm of its proportion."""

    kind: str
    written: int
    seen: int
    reason: str
    weight: float


def jumps(table: Watched) -> Iterator[Jump]:
    """Those that still stand, oldest first. A slide over some hours is one."""
    pulse = table.pulse
    rows, seen = pulse.rows, pulse.seen
    first = max(1, bisect_left(seen, table.checked - ACCEPTED_AFTER))
    recent = rows[first - 1 :]
    if min(recent) >= _FIRST_FALL * max(recent):
        return
    # Where partitions expire as fast as they come, a few days' extra rows are all that a surge shows.
    rise = _ROLLING_RISE if table.is_rolling else _RISE
    told: dict[bool, int] = {}
    for at in range(first, len(rows)):
        before, after = rows[at - 1], rows[at]
        if _FIRST_FALL * before <= after <= rise * before:
            continue
        fell = after < before
        if seen[at] - told.get(fell, 0) < DAY - HOUR or not _stands(pulse, at):
            continue
        if _is_far(table, at) and not _is_habit(pulse, at) and not _undoes(pulse, at):
            told[fell] = seen[at]
            # Shards that go leave no time of their own.
            time = pulse.written[at] if pulse.written[at] > pulse.written[at - 1] else seen[at]
            size = (
                f"{(before - after) / before:.0%} fewer" if fell else f"{after / max(before, 1):,.1f} times"
            )
            now = "" if rows[-1] == after else f"; now {rows[-1]:,}"
            reason = f"went from {counted(before, 'row')} to {after:,} ({size}) on {when(time)}{now}"
            yield Jump("shrank" if fell else "surged", time, seen[at], reason, abs(_step(pulse, at)))


def _step(pulse: Pulse, at: int) -> float:
    return log((pulse.rows[at] + 1) / (pulse.rows[at - 1] + 1))


def _stands(pulse: Pulse, at: int) -> bool:
    """Until three quarters of it are undone."""
    before, after = pulse.rows[at - 1], pulse.rows[at]
    mended = before + (after - before) / 4
    return max(pulse.rows[at:]) < mended if after < before else min(pulse.rows[at:]) > mended


def _is_far(table: Watched, at: int) -> bool:
    """In proportion, and against the spread of the steps before it."""
    pulse = table.pulse
    before, after = pulse.rows[at - 1], pulse.rows[at]
    watched = pulse.seen[at] - pulse.seen[0]
    if watched < WEEK - DAY / 2 or (abs(after - before) < _FEWEST_ROWS and (after or before < 2)):
        return False
    steps = [_step(pulse, past) for past in range(max(1, at - 60), at)]
    if len(steps) < 4:
        # Many scans that saw little or no change are history too, though not of how much a load may bring.
        is_known = (
            table.scans_between(pulse.seen[0], pulse.seen[at]) >= 6 and max(map(abs, steps), default=0) < 1
        )
        # Weeks in which it hardly moved show that a smaller fall is none of its ways.
        is_still = watched >= 2 * WEEK and max(map(abs, steps), default=0) < -log(_FALL) / _SPREADS
        fallen = before * (_FALL if is_still else 0.5)
        return is_known and (after <= fallen or (not steps and before >= 100 and after >= 1.9 * before))
    if after > before and sum(step > 0 for step in steps) >= 0.85 * len(steps):
        return False  # It grows by loads, and those are judged by the day.
    if after < before and after > _FALL * before and (table.sheds or min(steps) < 0):
        return False
    if after < before and sum(step < 0 for step in steps) < len(steps) / 5:
        return True
    # Six in ten normal values are within 0.84 deviations. A weekend's two steps are not among those.
    spread = sorted(map(abs, steps))[len(steps) * 3 // 5] / 0.84
    return abs(_step(pulse, at)) > _SPREADS * spread * (1 + 3 / len(steps))


def _is_habit(pulse: Pulse, at: int) -> bool:
    """Whether it jumps so each week or month, or often: a purge, a staging table, a smaller weekend batch."""
    step, time = _step(pulse, at), pulse.seen[at]
    ages = [time - pulse.seen[past] for past in range(1, at) if _step(pulse, past) / step > 0.5]
    weekly = sum(age > DAY and abs((age + WEEK / 2) % WEEK - WEEK / 2) < DAY / 2 for age in ages)
    monthly = sum(27 * DAY < age < 32 * DAY or 58 * DAY < age < 63 * DAY for age in ages)
    weeks = (time - pulse.seen[0] - DAY // 2) // WEEK
    # What it does only on two weekdays is no excuse on a third.
    is_frequent = len(ages) >= 4 and len({round(age / DAY) % 7 for age in ages}) > 2
    return is_frequent or weekly >= max(1, min(2, weeks)) or monthly >= 2


def _undoes(pulse: Pulse, at: int) -> bool:
    """Whether it only takes the table back to where an earlier jump found it."""
    rows = pulse.rows
    step = rows[at] - rows[at - 1]
    for past in range(at - 1, 0, -1):
        earlier = rows[past] - rows[past - 1]
        if earlier * step < 0 and abs(earlier) >= 0.25 * abs(step):
            # What it gained meanwhile is still in it.
            back = rows[at] - rows[past - 1]
            is_back = -0.25 * abs(step) <= back <= 0.25 * abs(step) + abs(rows[at - 1] - rows[past])
            if is_back or (step > 0 and rows[at] <= 1.25 * rows[past - 1]):
                return not _undoes(pulse, past)
    return False
