"""Column statistics, and what a run of `profile` reports. Field names are the public JSON keys."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime

from bqkeep.model.errors import Problem

# How a sample was drawn: every row; rows at random; blocks, then rows of them at random; blocks alone.
WHOLE, ROWS, BLOCKS_THEN_ROWS, BLOCKS = "whole", "rows", "blocks_then_rows", "blocks"

# Which statistics a field has. STRUCT, JSON, GEOGRAPHY, INTERVAL, RANGE and unknown types are OTHER.
NUMBER, TEXT, BYTES, TIME, BOOLEAN, OTHER = "number", "text", "bytes", "time", "boolean", "other"

# Which values a profile keeps, fewest first. Numbers and times are kept whole from CATEGORIES up.
NO_VALUES, CATEGORIES, ALL_VALUES = range(3)
LEVEL_BY_SETTING = {False: NO_VALUES, None: CATEGORIES, True: ALL_VALUES}

# A column of text is a category up to this many distinct values. Each must be in this many rows to be kept.
MOST_CATEGORIES, FEWEST_ROWS_SHARING = 20, 5

# Of a longer text, only the start is kept.
KEPT_CHARACTERS = 100

# A value as JSON has it: a decimal is exact text, and a date or time is ISO 8601.
Value = int | float | str


@dataclass(frozen=True, slots=True)
class Bin:
    """A histogram's bar. Only the last includes its `high`, except for integers and dates.

    Where a column's values come in even steps, such as days or cents, it spans so many `steps`.
    """

    low: Value
    high: Value
    count: int
    steps: int | None = None


@dataclass(frozen=True, slots=True)
class Frequent:
    value: str
    count: int


@dataclass(frozen=True, slots=True)
class Box:
    """Quartiles, and the furthest values within 1.5 times their range. `outliers` counts those beyond."""

    low_whisker: Value
    q1: float
    median: float
    q3: float
    high_whisker: Value
    outliers: int


@dataclass(frozen=True, slots=True)
class Lengths:
    min: int
    max: int
    mean: float
    empty_share: float


@dataclass(frozen=True, slots=True)
class FieldProfile:
    """One field's statistics. `count` has nulls too: one a row, or one an element in and under an array.

    `null_share` is of `count`; other shares are of the values that are not null. NaN and infinities are
    counted, and left out of the other figures. What does not apply, or has no value to go by, is None.
    """

    path: str
    native_type: str
    kind: str
    count: int
    null_share: float | None
    distinct: int
    min: Value | None = None
    max: Value | None = None
    mean: float | None = None
    stddev: float | None = None
    box: Box | None = None
    histogram: tuple[Bin, ...] = ()
    nans: int | None = None
    infinities: int | None = None
    true_share: float | None = None
    lengths: Lengths | None = None
    array_lengths: Lengths | None = None
    top: tuple[Frequent, ...] = ()

    def without_values(self) -> "FieldProfile":
        """A copy that no row's value can be read from: a mean may be of one value, and a share of all."""
        mixed = None if self.true_share in (0, 1) else self.true_share
        return replace(
            self, min=None, max=None, mean=None, stddev=None, box=None, histogram=(), top=(), true_share=mixed
        )

    def with_categories_only(self, rows_by_value: Mapping[str, int]) -> "FieldProfile":
        """A copy without the text that could single someone out."""
        if self.kind != TEXT:
            return self
        few = self.distinct <= MOST_CATEGORIES
        shared = {value for value, rows in rows_by_value.items() if few and rows >= FEWEST_ROWS_SHARING}
        return replace(
            self,
            min=self.min if self.min in shared else None,
            max=self.max if self.max in shared else None,
            top=tuple(one for one in self.top if one.value in shared),
        )


@dataclass(frozen=True, slots=True)
class Profile:
    """An entry's statistics. `table` is what was read (a family's newest shard), of `rows`, if known.

    With `partitions`, only those were read. `estimated` is false only if the sample is the whole entry.
    `sql` is None if no query was needed. `left_out` names the fields that were left out as protected.
    """

    key: str
    time: datetime
    table: str
    partitions: tuple[str, ...]
    rows: int | None
    sampled_rows: int
    method: str
    estimated: bool
    sql: str | None
    bytes_billed: int
    left_out: tuple[str, ...]
    fields: tuple[FieldProfile, ...]


@dataclass(frozen=True, slots=True)
class PlannedProfile:
    """What profiling one entry takes. The estimates are None where BigQuery gives none."""

    key: str
    table: str
    partitions: tuple[str, ...]
    rows: int | None
    method: str
    sql: str | None
    estimated_bytes: int | None
    estimated_dollars: float | None


@dataclass(frozen=True, slots=True)
class ProfileReport:
    """A dry run has `plans` and no `profiles`. `unchanged` holds the keys whose last profile still stands."""

    dry_run: bool
    profiles: tuple[Profile, ...]
    plans: tuple[PlannedProfile, ...]
    unchanged: tuple[str, ...]
    queries: int
    bytes_billed: int
    problems: tuple[Problem, ...]
    notes: tuple[str, ...]
