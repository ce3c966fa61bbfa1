"""Numbers, times and changes as the pages write them."""

import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from itertools import groupby
from urllib.parse import urlencode

from bqkeep.model.changes import Detail
from bqkeep.model.narration import counted, in_days, narrate, subject_of
from bqkeep.model.results import Change
from bqkeep.model.sizes import format_bytes
from bqkeep.model.times import MICROSECOND, iso
from bqkeep.web.printed_times import as_typed_end
from bqkeep.web.remedies import remedy_parts
from bqkeep.web.text_diff import edit_of, is_cut, select_long_edits

NOTHING = "–"

_SHORT_NAME = 18
_TIMES = ("seen", "created", "modified", "expires")
_ISO = re.compile(r"([0-9-]{10})T([0-9:]{5}):[0-9]{2}Z")
_SPANS = (("year", 365 * 86400), ("month", 30 * 86400), ("day", 86400), ("hour", 3600), ("minute", 60))


def number(value: int | None) -> str:
    return NOTHING if value is None else f"{value:,}"


def compact(value: float | None) -> str:
    """A short number, such as 1,234 or 12.3k."""
    if value is None or abs(value) < 10_000:
        return number(None if value is None else round(value))
    power = next((p for p in range(1, 5) if abs(value) < 999.95 * 1000**p), 5)
    return f"{value / 1000**power:,.1f}".removesuffix(".0") + "kMBTQ"[power - 1]


def size(value: int | None) -> str:
    return NOTHING if value is None else format_bytes(value).replace(".0 ", " ")


def dollars(amount: Decimal | None) -> str:
    """Only nothing at all is written as $0.00."""
    if amount is None:
        return NOTHING
    return "<$0.01" if 0 < amount < Decimal("0.005") else f"${amount:,.2f}"


def percent(part: float | None) -> str:
    """A share as a percentage. Only none and all are written as 0% and 100%."""
    if part is None:
        return NOTHING
    if 0 < part < 0.001 or 0.999 < part < 1:
        return "<0.1%" if part < 0.5 else ">99.9%"
    return f"{100 * part:.1f}".removesuffix(".0") + "%"


def moment(value: datetime) -> str:
    return f"{value:%Y-%m-%d %H:%M} UTC"


def exact(value: datetime) -> str:
    """For an address."""
    return iso(value)


def just_before(value: datetime) -> datetime:
    return value - MICROSECOND


def before_it_was_made(change: Change) -> datetime:
    """By BigQuery's time where it has one: an export between that and the scan already has the change."""
    return min(change.source_time or change.time, change.time) - MICROSECOND


def as_query(choices: Mapping[str, object]) -> str:
    return f"?{urlencode(choices, doseq=True)}" if choices else ""


def relative(value: datetime, now: datetime) -> str:
    seconds = (now - value).total_seconds()
    for unit, length in _SPANS:
        # "36 hours" and "45 days" say more than "1 day" and "1 month".
        if abs(seconds) >= (length if unit == "minute" else 2 * length):
            span = counted(int(abs(seconds) // length), unit)
            return f"{span} ago" if seconds > 0 else f"in {span}"
    return "just now" if seconds > -1 else "within a minute"


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def told(detail: Detail) -> str:
    """As the terminal tells it, with an arrow, and with times to the minute."""
    text = narrate(detail).replace(" -> ", " → ")
    return _ISO.sub(r"\1 \2", text) if detail.what in _TIMES else text


def with_plain_times(text: str) -> str:
    return _ISO.sub(r"\1 \2 UTC", text)


def by_day(changes: Sequence[Change]) -> list[tuple[date, list[Change]]]:
    return [(day, list(group)) for day, group in groupby(changes, lambda change: change.time.date())]


def unbroken_views(change: Change) -> list[str]:
    broken = set(change.breaks.tables)
    return [key for key in change.downstream if key not in broken]


def tables_among(hurts: Sequence[str]) -> list[str]:
    """A finding's `hurts` has keys and principals. A federated principal is a URL."""
    return [one for one in hurts if "/" in one and "://" not in one]


def people_among(hurts: Sequence[str]) -> list[str]:
    tables = set(tables_among(hurts))
    return [one for one in hurts if one not in tables]


def pieces(name: str) -> list[str]:
    """A long name, cut where a line may break."""
    return re.split(r"(?<=[_/.])(?=[^_/.])", name) if len(name) > _SHORT_NAME else [name]


def type_name(table_type: str) -> str:
    return table_type.replace("_", " ").capitalize()


FILTERS = (
    as_query,
    as_typed_end,
    before_it_was_made,
    by_day,
    compact,
    dollars,
    duration,
    edit_of,
    exact,
    in_days,
    is_cut,
    just_before,
    moment,
    number,
    people_among,
    percent,
    pieces,
    relative,
    remedy_parts,
    select_long_edits,
    size,
    subject_of,
    tables_among,
    told,
    type_name,
    unbroken_views,
    with_plain_times,
)
