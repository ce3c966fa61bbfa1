"""The geometry of charts. Positions are percentages, so a chart fits any width and its text stays sharp."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import accumulate
from typing import Protocol

from bqkeep.model.rhythms import Load, Rhythm

_ROUND_FACTORS = (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10)
_UNITS = (("day", 86_400_000), ("hour", 3_600_000), ("minute", 60_000), ("second", 1000), ("millisecond", 1))
_DAY = timedelta(days=1)
_FLAT = 0.9
_SHORT_SPAN = timedelta(days=2)
_LONG_SPAN = timedelta(days=300)


class Timed(Protocol):
    @property
    def time(self) -> datetime: ...


@dataclass(frozen=True)
class Step:
    """One value, from `x` for `width`."""

    x: float
    width: float
    time: datetime
    value: int


@dataclass(frozen=True)
class TimeChart:
    """A chart of sizes. `line` is an SVG path in a box of 100 by 100. The axis is `top` high, from `base`."""

    line: str
    base: int
    top: int
    steps: Sequence[Step]
    dates: Sequence[str]
    end_y: float
    start: datetime
    end: datetime

    def x_of(self, time: datetime) -> float:
        return share((time - self.start).total_seconds(), (self.end - self.start).total_seconds())


@dataclass(frozen=True)
class LoadBar:
    """A day's bar, in a `slot` from `x`. Heights are from the bottom; `low` to `high` is its usual range."""

    load: Load
    x: float
    slot: float
    height: float
    low: float
    high: float


@dataclass(frozen=True)
class LoadChart:
    """Loads by their times, up to the last scan. It has been late from `late_x` on, if that is set."""

    bars: Sequence[LoadBar]
    top: int
    dates: Sequence[str]
    late_x: float | None


def time_chart(sizes: Sequence[Timed], measure: str, close_up: bool = False) -> TimeChart | None:
    """A chart in steps, since a size holds until a scan sees another. None until there are two times.

    A `close_up` starts at the lowest value if the line would look flat from zero.
    """
    points = [(size.time, value) for size in sizes if (value := getattr(size, measure)) is not None]
    if not points or points[0][0] == points[-1][0]:
        return None
    start, span = points[0][0], points[-1][0] - points[0][0]
    low, high = min(value for _, value in points), max(value for _, value in points)
    base = low if close_up and _FLAT * high < low < high else 0
    top = round_top(high - base)
    xs = [round(100 * (time - start) / span, 2) for time, _ in points]
    ys = [round(100 - 100 * (value - base) / top, 2) for _, value in points]
    return TimeChart(
        line=f"M0 {ys[0]}" + "".join(f"H{x}V{y}" for x, y in zip(xs[1:], ys[1:], strict=True)),
        base=base,
        top=top,
        steps=[
            Step(x, round(following - x, 2), *point)
            for x, following, point in zip(xs, [*xs[1:], 100], points, strict=True)
        ],
        dates=_dates(start, span),
        end_y=ys[-1],
        start=start,
        end=start + span,
    )


def load_chart(rhythm: Rhythm) -> LoadChart | None:
    """None until two days have brought rows."""
    loads = rhythm.loads
    if sum(load.rows > 0 for load in loads) < 2 or rhythm.checked is None:
        return None
    # Each has a day's width, though the last write of a day may come just before the first of the next.
    times = [load.time for load in reversed(loads)]
    middles = list(accumulate(times, lambda later, time: min(time, later - _DAY)))[::-1]
    start = middles[0] - _DAY / 2
    span = max(rhythm.checked, middles[-1] + _DAY / 2) - start
    top = round_top(max(max(load.rows, load.most or 0) for load in loads))

    def x_of(time: datetime) -> float:
        return share((time - start) / span, 1)

    slot, bars = round(100 * _DAY / span, 2), []
    for load, middle in zip(loads, middles, strict=True):
        heights = (share(rows, top) for rows in (load.rows, load.least or load.most, load.most))
        bars.append(LoadBar(load, x_of(middle - _DAY / 2), slot, *heights))
    late = next((sign.since for sign in rhythm.signs if sign.kind == "late"), None)
    # The last bar's far half may reach into a day that has not come.
    return LoadChart(bars, top, _dates(start, rhythm.checked - start), x_of(late) if late else None)


def _dates(start: datetime, span: timedelta) -> list[str]:
    style = "%b %d %H:%M" if span < _SHORT_SPAN else "%b %d" if span < _LONG_SPAN else "%b %Y"
    return [(start + span * part).strftime(style).replace(" 0", " ", 1) for part in (0, 0.5, 1)]


def round_top(largest: int) -> int:
    """A round, even number that is at least `largest`."""
    magnitude: int = 10 ** (len(str(max(largest, 1))) - 1)
    tops = (round(factor * 10) * magnitude // 10 for factor in _ROUND_FACTORS)
    return next(top for top in tops if top >= largest and top % 2 == 0)


def share(value: float | None, high: float | None, low: float = 0) -> float:
    """Where `value` lies from `low` to `high`, as a percentage."""
    if value is None or high is None or not high > low:
        return 0
    # Halved, so that the distance between the two largest floats is still finite.
    part = (value / 2 - low / 2) / ((high / 2 - low / 2) or 1)
    return round(100 * min(max(part, 0), 1), 2) if math.isfinite(part) else 0


FILTERS = (load_chart, share, time_chart)
