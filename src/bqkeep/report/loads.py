"""Whether a day's new rows are far from those of a table's other days."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import pairwise
from math import log1p, sqrt
from statistics import fmean, median
from typing import NamedTuple

from bqkeep.model.pulses import DAY, HOUR, WEEK, Pulse, Watched, moment_of
from bqkeep.model.rhythms import Load
from bqkeep.report.days import day_start
from bqkeep.report.sizes import ACCEPTED_AFTER, Jump
from bqkeep.report.wording import span, when

_FEWEST_DAYS = 5
_MORE, _FEWER = 1.75, 1.8
_ORDINARY = 1.45
_SPREADS = 4.2
_FEWEST_ROWS = 30


class _Load(NamedTuple):
    """The rows that came in one of a table's days, over the `length` since the write before."""

    written: int
    seen: int
    length: int
    rows: int
    # False while its day may bring more.
    whole: bool


def odd_loads(table: Watched, since: int) -> Jump | None:
    """The last run of odd days, if it goes on, or if a scan showed one of them `since`."""
    pulse = table.pulse
    if len(pulse.seen) <= _FEWEST_DAYS + 1 or pulse.seen[-1] - pulse.seen[0] < WEEK - DAY / 2:
        return None
    if pulse.seen[-1] < min(since, table.checked - ACCEPTED_AFTER):
        return None
    if _looks_ordinary(pulse, since) or not _grows(pulse):
        return None
    start = day_start(pulse.written)
    # A day of a table that never rests can begin anywhere, and one of these has just ended.
    for offset in (0, 6 * HOUR, 12 * HOUR, 18 * HOUR) if start is None else (start,):
        if found := _last_run(table, _loads(table, offset), since):
            return found
    return None


def daily_loads(table: Watched) -> list[Load]:
    """Each of its days against the ordinary ones before it, oldest first. None unless it grows by loads."""
    if not _grows(table.pulse):
        return []
    days, found = _Days(slips=table.rebuilt), []
    for load in _loads(table, day_start(table.pulse.written) or 0):
        past = days.ordinary[-42:]
        is_known = len(past) >= _FEWEST_DAYS and load.rows >= 0
        least, most = map(round, _usual_range(load, past)) if is_known else (None, None)
        days.add(load, judged=True)
        odd = days.run[-1].kind if days.run and days.run[-1].load is load else None
        if odd == "shrank" and table.is_rolling:
            odd = None
        found.append(Load(moment_of(load.written), load.rows, least, most, odd, load.whole))
    return found


def _looks_ordinary(pulse: Pulse, since: int) -> bool:
    """Whether its last days are like those of one to three weeks before. This clears most tables."""
    written, gained = pulse.written, pulse.gained

    def day_to(time: int) -> int:
        end = max(0, bisect_right(written, time) - 1)
        return gained[end] - gained[max(0, bisect_right(written, written[end] - 22 * HOUR) - 1)]

    oldest = written[min(bisect_left(pulse.seen, since), len(written) - 1)]
    for time in range(written[-1], oldest - DAY // 2, -DAY):
        rows, near = day_to(time + 3 * HOUR), time + 3 * HOUR
        usual = sorted([day_to(near - WEEK), day_to(near - 2 * WEEK), day_to(near - 3 * WEEK)])[1]
        if not usual / _ORDINARY <= rows <= usual * _ORDINARY or not usual:
            return False
    return True


def _grows(pulse: Pulse) -> bool:
    steps = list(pairwise(pulse.gained[-30:]))
    return sum([later < gained for gained, later in steps]) <= 1 + len(steps) // 5


def _loads(table: Watched, offset: int) -> list[_Load]:
    pulse = table.pulse
    written = pulse.written
    ends = list({(time - offset) // DAY: at for at, time in enumerate(written)}.values())
    is_daily = len(set(written)) < 1.3 * len(ends)
    loads = []
    # The first day was seen only in part.
    for before, at in pairwise(ends):
        day_end = (written[at] - offset) // DAY * DAY + offset + DAY
        whole = is_daily or day_end <= table.checked
        seen = pulse.seen[bisect_left(written, written[at])]
        rows = pulse.gained[at] - pulse.gained[before]
        loads.append(
            _Load(
                written[at],
                seen if is_daily or not whole else max(seen, day_end),
                written[at] - written[before],
                rows,
                whole,
            )
        )
    return loads


class _Odd(NamedTuple):
    load: _Load
    usual: float

    @property
    def kind(self) -> str:
        return "surged" if self.load.rows > self.usual else "shrank"


class _Days:
    """A table's days in turn, each held against the ordinary ones before it. Odd ones do not become the norm.

    It `slips` if a day's rows may come a day early or late, as when it is built while its source loads.
    """

    def __init__(self, slips: bool) -> None:
        self.ordinary: list[_Load] = []
        # The last odd days that were alike, and whether an ordinary one has followed.
        self.run: list[_Odd] = []
        self.ended = True
        self._slips, self._was_short = slips, False
        self._earlier: list[_Load] = []
        # The rows that were lately lost or short, less those that came too many. They may be made good.
        self._owed, self._owed_at = 0.0, 0

    def add(self, load: _Load, *, judged: bool) -> None:
        if load.seen - self._owed_at > ACCEPTED_AFTER:
            self._owed = 0
        if load.rows < 0:
            self._owed, self._owed_at = self._owed - load.rows, load.seen
            return
        usual = _usual_if_odd(load, self.ordinary[-42:]) if judged else None
        if usual is not None:
            self._add_odd(_Odd(load, usual))
        elif load.whole:
            self.ordinary.append(load)
            self.ended, self._was_short = True, False
        self._earlier.append(load)

    def _add_odd(self, odd: _Odd) -> None:
        is_excused = self._is_excused(odd)
        self._owed, self._owed_at = self._owed + odd.usual - odd.load.rows, odd.load.seen
        self._was_short = odd.kind == "shrank"
        if is_excused:
            self.ended = True
            return
        if self.ended or odd.kind != self.run[0].kind:
            self.run, self.ended = [], False
        self.run.append(odd)
        if len(self.run) >= 3 and odd.load.seen - self.run[0].load.seen >= ACCEPTED_AFTER:
            self.ordinary, self.run, self.ended, self._owed = [one.load for one in self.run], [], True, 0

    def _is_excused(self, odd: _Odd) -> bool:
        load, before = odd.load, self._earlier[: len(self._earlier) - (0 if self.ended else len(self.run))]
        if _is_monthly(load, before):
            return True
        self._slips = self._slips or _has_slipped(before)
        if odd.kind == "surged":
            busy = sorted(one.rows for one in self.ordinary[-14:])[-2]
            is_slip = self._slips and load.rows < (1 + _MORE) * max(busy, odd.usual)
            return is_slip or (
                self._owed > 0 and load.rows < 1.25 * self._owed + _MORE * max(busy, odd.usual)
            )
        came_early = self._earlier[-1].rows + load.rows > 1.6 * odd.usual
        # In a short history, a slip may just not have shown yet.
        may_slip = self._slips or (not load.rows and len(self.ordinary) < 12)
        return (may_slip and not self._was_short) or (came_early and -1.5 * odd.usual < self._owed < 0)


def _last_run(table: Watched, loads: Sequence[_Load], since: int) -> Jump | None:
    if sum(load.rows < 0 for load in loads) > 1 + len(loads) // 8:
        return None
    if not _may_be_odd(loads, since):
        return None
    days = _Days(slips=table.rebuilt)
    judged_from = min(since, table.checked - ACCEPTED_AFTER) - ACCEPTED_AFTER
    for load in loads:
        days.add(load, judged=load.seen > judged_from)
    if not days.run or (days.ended and days.run[-1].load.seen < since):
        return None
    if sum(load.rows > 0 for load in days.ordinary) < 0.6 * len(days.ordinary):
        return None
    first, (load, usual), kind = days.run[0].load, days.run[-1], days.run[-1].kind
    if kind == "shrank" and table.is_rolling:
        return None  # Its oldest partitions may have begun to expire.
    if kind == "surged" and _is_recovery(load, loads):
        return None
    period = "a day" if load.length < 1.5 * DAY else span(load.length)
    reason = f"gained {load.rows:,} rows in {period} to {when(load.written)}"
    reason += f", where about {_round(usual):,} are usual"
    if len(days.run) > 1:
        reason += f"; it has been so since {when(first.written)}"
    # Less than a jump of the whole table in the same proportion.
    return Jump(kind, first.written, first.seen, reason, abs(log1p(load.rows) - log1p(usual)) / 10)


def _is_recovery(load: _Load, loads: Sequence[_Load]) -> bool:
    """Whether it only brings what its first days did, after thin loads that came to look usual."""
    rows = [one.rows for one in loads]
    former = median(rows[:7])
    fortnights = (rows[end - 14 : end] for end in range(max(14, len(rows) - 28), len(rows)))
    return load.rows < _MORE * former and any(median(one) * _FEWER < former for one in fortnights)


def _may_be_odd(loads: Sequence[_Load], since: int) -> bool:
    """Whether a last day is odd beside the days just before it, or those before any run that it is in."""
    sound = [load for load in loads if load.rows >= 0]
    for at in range(len(sound) - 1, 0, -1):
        load = sound[at]
        older = sound[: bisect_left(sound, (load.written - ACCEPTED_AFTER,))]
        if len(older) < 2 * _FEWEST_DAYS or any(
            _usual_if_odd(load, past[-42:]) is not None for past in (sound[:at], older)
        ):
            return True
        if load.whole and sound[at - 1].seen < since:
            break
    return False


def _usual_if_odd(load: _Load, past: Sequence[_Load]) -> float | None:
    """What it should have brought, if it is far from that."""
    if len(past) < _FEWEST_DAYS or load.written - past[0].written < 5.5 * DAY:
        return None
    least, most = _usual_range(load, past)
    if load.rows > _MORE * most:
        usual = most
    elif load.rows * _FEWER < least:
        usual = least
    else:
        return None
    gap = abs(load.rows - usual)
    if gap < _FEWEST_ROWS or gap < 6 * sqrt(usual):
        return None
    # Loads vary in proportion, but a rebuilt table's growth by some rows either way. It must be far in both.
    distance = abs(log1p(load.rows) - log1p(usual))
    spreads = _SPREADS * (1 + 3 / len(past))
    is_far = distance > spreads * _spread(past, log1p) and gap > spreads / 2 * _spread(past, float)
    return usual if is_far else None


def _usual_range(load: _Load, past: Sequence[_Load]) -> tuple[float, float]:
    """The fewest and the most rows that can be called usual for its weekday and its length."""
    pace = median([one.length for one in past[-14:]])
    level = median([one.rows for one in past[-7:]])
    eve = load.written + DAY // 2
    peers = [one for one in past if (eve - one.written) % WEEK < DAY][-4:]
    length = min(median([one.length for one in peers] or [pace]), max(pace, load.length))
    sizes = [one.rows for one in peers if abs(one.length - length) < pace / 4]
    # A few of its own weekday cannot outvote the other days, nor they it.
    usual: list[float] = [*sizes, level]
    if len(sizes) >= 3:
        own = median(sizes)
        then = median([one.rows for one in past[-21:-14] or past[:7]])
        grown = own * min(1.5, max(0.7, level / then)) if then else own
        usual = (
            [(own + level) / 2, (grown + level) / 2] if 0.75 < grown / (level or 1) < 1.33 else [own, grown]
        )
    # After a gap it may bring all that it missed, or only one load.
    missed = (load.length - length) / pace
    most = max(usual) + (missed * max(level, *usual) if missed > 0.25 else 0)
    # A write out of turn need bring nothing.
    is_due = load.whole and load.length > 0.75 * length and bool(peers or pace > WEEK)
    return min(usual) * min(1, load.length / length) if is_due else 0, most


def _has_slipped(loads: Sequence[_Load]) -> bool:
    """Whether a write has brought nothing, or a day has made up for the one next to it."""
    level = median([one.rows for one in loads])
    pairs = (sorted((one.rows, later.rows)) for one, later in pairwise(loads))
    return any(not low or (low < 0.6 * level and 1.4 * level < high < 2.2 * level) for low, high in pairs)


def _spread(past: Sequence[_Load], scale: Callable[[int], float]) -> float:
    """The standard deviation on a `scale`, from day to day or week to week, whichever is steadier."""
    sizes = [scale(one.rows) for one in past]
    daily = [abs(later - one) for one, later in pairwise(sizes)]
    by_weekday: dict[int, list[float]] = {}
    for one, value in zip(past, sizes, strict=True):
        by_weekday.setdefault(round((one.written - past[-1].written) / DAY) % 7, []).append(value)
    weekly = [abs(later - one) for values in by_weekday.values() for one, later in pairwise(values)]
    # The smallest 70% of the differences of normal values have a mean of 0.67 deviations.
    return min(
        fmean(sorted(gaps)[: round(len(gaps) * 0.7)]) / 0.67 for gaps in (daily, weekly) if len(gaps) >= 4
    )


def _is_monthly(load: _Load, earlier: Sequence[_Load]) -> bool:
    """Whether the same day of the month before was alike, and stood out as this one does."""
    month_ago = [one for one in earlier if 27.5 * DAY < load.written - one.written < 31.5 * DAY]
    alike = [one for one in month_ago if 0.75 * load.rows <= one.rows <= 1.33 * load.rows]
    return len(month_ago) > 2 and len(alike) == 1


def _round(value: float) -> int:
    return int(float(f"{value:.2g}"))
