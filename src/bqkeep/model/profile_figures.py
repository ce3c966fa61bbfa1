"""A profile's values and bars as people read them, on a page or in a terminal."""

import re
from dataclasses import dataclass
from datetime import date
from decimal import Context, Decimal
from fractions import Fraction

from bqkeep.model.profiles import Bin, FieldProfile, Value

_DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_DIGITS_SHOWN, _DIGITS_LEFT_ALONE, _DIGITS_OF_A_DOUBLE = 6, 10, 15


@dataclass(frozen=True)
class Bar:
    """A bin. `start` and `width` are shares of the chart's width, and `height` of its height.

    `high` is None if it is of one value.
    """

    low: Value
    high: Value | None
    includes_high: bool
    count: int
    start: Fraction
    width: Fraction
    height: Fraction


def exact(value: Value) -> str:
    """Nothing is rounded, and digits are not grouped: a number may be a year or an id."""
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def computed(value: float, field: FieldProfile | None = None) -> str:
    """A mean or a quartile of `field`, or with none a deviation. If it is rounded, it starts with ≈."""
    ends = [end for end in (field.min, field.max) if end is not None] if field else []
    if ends and ends[0] == ends[-1]:
        return exact(ends[0])
    number, shown = Decimal(repr(value)), value
    if _digits(number) > _DIGITS_LEFT_ALONE:
        # Enough for its cents, and to place it between ends that are close together.
        size = number.adjusted()
        spread = (Decimal(str(ends[-1])) - Decimal(str(ends[0]))).adjusted() if ends else size
        digits = max(_DIGITS_SHOWN, size - spread + 4, size + 3 if size < _DIGITS_OF_A_DOUBLE else 0)
        shown = float(Context(prec=digits).plus(number))
    # It is stored as a double, which may have rounded it already.
    is_coarse = any(
        not isinstance(end, float) and _digits(Decimal(end)) > _DIGITS_OF_A_DOUBLE for end in ends
    ) or (_digits(number) > _DIGITS_OF_A_DOUBLE and not any(isinstance(end, float) for end in ends))
    return ("≈" if shown != value or is_coarse else "") + exact(shown)


def bars(field: FieldProfile) -> list[Bar]:
    """A bar's height is its count for each step that it spans, so that flat data is flat in any bins."""
    bins = field.histogram
    widths = [one.steps or _ones(one) or 1 for one in bins]
    heights = [Fraction(one.count, width) for one, width in zip(bins, widths, strict=True)]
    total, tallest = sum(widths), max(heights, default=0) or 1
    return [
        Bar(
            low=one.low,
            high=None if one.steps == 1 or one.low == one.high else one.high,
            includes_high=one is bins[-1] or _ones(one) is not None,
            count=one.count,
            start=Fraction(sum(widths[:place]), total),
            width=Fraction(widths[place], total),
            height=heights[place] / tallest,
        )
        for place, one in enumerate(bins)
    ]


def _ones(one: Bin) -> int | None:
    """How many integers or days a bin of those spans. Older profiles have no `steps`."""
    if isinstance(one.low, int) and isinstance(one.high, int):
        return one.high - one.low + 1
    if _DAY.fullmatch(low := str(one.low)):
        return (date.fromisoformat(str(one.high)) - date.fromisoformat(low)).days + 1
    return None


def _digits(number: Decimal) -> int:
    return len("".join(map(str, number.as_tuple().digits)).rstrip("0"))
