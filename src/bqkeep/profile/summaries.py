"""The statistics of one column.

Arrow counts and ranks text. Numbers and times are summed and cut as exact Python numbers, since Arrow's
kernels go through doubles and its decimals are a digit short of BIGNUMERIC.
"""

import math
import statistics
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from bqkeep.model import profiles
from bqkeep.model.profiles import KEPT_CHARACTERS, Box, FieldProfile, Frequent, Lengths
from bqkeep.profile.cells import Column
from bqkeep.profile.histograms import histogram
from bqkeep.profile.scales import SCALES, Scale

_MOST_FREQUENT = 10


def summarize(column: Column, level: int) -> FieldProfile:
    """A column's statistics, with no more values than `level` allows."""
    whole = _whole(column)
    if level == profiles.CATEGORIES:
        # Where two long texts begin alike, the commoner speaks for that beginning.
        rarest_first = reversed(column.rows_by_value.most_common())
        return whole.with_categories_only({text[:KEPT_CHARACTERS]: rows for text, rows in rarest_first})
    return whole if level == profiles.ALL_VALUES else whole.without_values()


def _whole(column: Column) -> FieldProfile:
    values, field = column.values(), column.field
    common = FieldProfile(
        path=column.path,
        native_type=field.native_type,
        kind=profiles.BYTES if field.type == "BYTES" else profiles.OTHER,
        count=column.count,
        null_share=_share(column.count - len(values), column.count),
        distinct=len(pc.unique(values)),
        lengths=_lengths(column.lengths),
        array_lengths=_lengths(column.array_lengths),
    )
    if field.type in SCALES:
        return _ordered(common, values, SCALES[field.type], floating=field.type == "FLOAT64")
    if field.type == "STRING":
        return _text(common, values)
    if field.type == "BOOL":
        trues = pc.sum(pc.cast(values, pa.bool_())).as_py() or 0
        return replace(common, kind=profiles.BOOLEAN, true_share=_share(trues, len(values)))
    return common


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None


def _lengths(lengths: Sequence[int]) -> Lengths | None:
    if not lengths:
        return None
    return Lengths(min(lengths), max(lengths), sum(lengths) / len(lengths), lengths.count(0) / len(lengths))


def _text(common: FieldProfile, values: pa.ChunkedArray) -> FieldProfile:
    if not len(values):
        return replace(common, kind=profiles.TEXT)
    extremes, counts = pc.min_max(values).as_py(), pc.value_counts(values)
    ranked = pa.table({"value": counts.field("values"), "count": counts.field("counts")})
    top = ranked.sort_by([("count", "descending"), ("value", "ascending")]).slice(0, _MOST_FREQUENT)
    return replace(
        common,
        kind=profiles.TEXT,
        min=extremes["min"][:KEPT_CHARACTERS],
        max=extremes["max"][:KEPT_CHARACTERS],
        top=tuple(Frequent(row["value"][:KEPT_CHARACTERS], row["count"]) for row in top.to_pylist()),
    )


def _ordered(common: FieldProfile, values: pa.ChunkedArray, scale: Scale, *, floating: bool) -> FieldProfile:
    numbers = list(map(scale.read, values.to_pylist()))
    nans = sum(map(math.isnan, numbers)) if floating else 0
    distinct = len({number for number in numbers if number == number}) + bool(nans)
    ordered = sorted(filter(math.isfinite, numbers) if floating else numbers)
    result = replace(common, kind=scale.kind, distinct=distinct)
    if floating:
        result = replace(result, nans=nans, infinities=len(numbers) - len(ordered) - nans)
    if not ordered:
        return result
    result = replace(
        result,
        min=scale.write(ordered[0]),
        max=scale.write(ordered[-1]),
        histogram=histogram(ordered, scale),
    )
    if scale.kind != profiles.NUMBER:
        return result
    return replace(
        result, mean=float(statistics.mean(ordered)), stddev=_stddev(ordered), box=_box(ordered, scale)
    )


def _stddev(ordered: Sequence[Any]) -> float | None:
    try:
        return float(statistics.stdev(ordered)) if len(ordered) > 1 else None
    except OverflowError:
        return None


def _box(ordered: Sequence[Any], scale: Scale) -> Box:
    q1, median, q3 = (_quantile(ordered, Fraction(quarter, 4)) for quarter in (1, 2, 3))
    reach = (q3 - q1) * Fraction(3, 2)
    start, end = bisect_left(ordered, q1 - reach), bisect_right(ordered, q3 + reach)
    low, high = scale.write(ordered[start]), scale.write(ordered[end - 1])
    return Box(low, float(q1), float(median), float(q3), high, outliers=len(ordered) - (end - start))


def _quantile(ordered: Sequence[Any], share: Fraction) -> Fraction:
    """Interpolated, as PERCENTILE_CONT does."""
    position = (len(ordered) - 1) * share
    below, above = Fraction(ordered[math.floor(position)]), Fraction(ordered[math.ceil(position)])
    return below + (above - below) * (position % 1)
