"""Cutting a column's values into bins.

Most values come in steps: ones, cents, days, months. Bins that cut across those would hold now one step and
now two, and show a pattern that the data does not have. So bins are whole steps, and say how many.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from itertools import groupby, pairwise
from typing import Any

from bqkeep.model.profiles import Bin
from bqkeep.profile.scales import Scale

_MOST_BINS = 20
# Down to so few, bins of one width are preferred to more that differ by a step.
_FEWEST_EQUAL_BINS = 7
# Past so many, one step more in a bin does not show.
_MOST_STEPS = 100_000
# Months differ by this much. Days do by less when the clocks change, and so do doubles that were summed.
_UNEVENNESS = Fraction(31, 28)

# How many steps there are, and the value of each by its number.
_Steps = tuple[int, Callable[[int], Any]]


def histogram(ordered: Sequence[Any], scale: Scale) -> tuple[Bin, ...]:
    distinct = [value for value, _ in groupby(ordered)]
    spans: Sequence[int | None]
    if steps := _even_steps(distinct) or _common_steps(distinct, scale):
        total, value_of = steps
        count = _bin_count(total)
        cuts = [total * place // count for place in range(count + 1)]
        starts, spans = list(map(value_of, cuts[:-1])), [end - start for start, end in pairwise(cuts)]
        ends = [value_of(cut - 1) for cut in cuts[1:-1]] if scale.discrete else starts[1:]
    else:
        low, high = _as_written(ordered[0]), _as_written(ordered[-1])
        starts = sorted({scale.nearest(low + (high - low) * i / _MOST_BINS) for i in range(_MOST_BINS)})
        ends, spans = starts[1:], [None] * len(starts)
    positions = pairwise([*(bisect_left(ordered, start) for start in starts), len(ordered)])
    return tuple(
        Bin(scale.write(start), scale.write(end), after - before, span)
        for start, end, (before, after), span in zip(
            starts, [*ends, ordered[-1]], positions, spans, strict=True
        )
    )


def _even_steps(distinct: Sequence[Any]) -> _Steps | None:
    """The values themselves, if they are about evenly spaced."""
    seen: set[Fraction] = set()
    for gap in _gaps(distinct):
        seen = {min([gap, *seen]), max([gap, *seen])}
        if max(seen) > min(seen) * _UNEVENNESS:
            return None
    return len(distinct), distinct.__getitem__


def _common_steps(distinct: Sequence[Any], scale: Scale) -> _Steps | None:
    """The longest step that reaches every value, unless it is a fraction too small to matter."""
    low, step = _as_written(distinct[0]), Fraction()
    extent = _as_written(distinct[-1]) - low
    # Times are whole microseconds. Their bins then start on a second, if all the values do.
    is_whole = isinstance(distinct[0], int)
    for gap in _gaps(distinct):
        step = Fraction(math.gcd(step.numerator, gap.numerator), math.lcm(step.denominator, gap.denominator))
        if not is_whole and extent > step * _MOST_STEPS:
            return None
        if is_whole and step == 1:
            break
    return extent // step + 1, lambda number: scale.nearest(low + step * number)


def _bin_count(steps: int) -> int:
    equal = (count for count in range(_MOST_BINS, _FEWEST_EQUAL_BINS - 1, -1) if steps % count == 0)
    # The wider the bins, the less it matters that some have a step more.
    return next(equal, min(steps, _MOST_BINS)) if steps <= _MOST_BINS**2 else _MOST_BINS


def _gaps(distinct: Sequence[Any]) -> Iterator[Fraction]:
    return (after - before for before, after in pairwise(map(_as_written, distinct)))


def _as_written(number: Any) -> Fraction:
    """The double 0.1 is a tenth here."""
    return Fraction(repr(number) if isinstance(number, float) else number)
