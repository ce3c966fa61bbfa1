"""Times as the pages print them, turned into what `parse_time` reads. Other text is left for it to judge."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from bqkeep.model.times import MICROSECOND, iso

_DAY, _MINUTE = timedelta(days=1), timedelta(minutes=1)
# A day's heading, a date, a table's times, and a change's own.
_FORMS = {
    "%A, %Y-%m-%d": _DAY,
    "%Y-%m-%d": _DAY,
    "%Y%m%d": _DAY,
    "%Y-%m-%d %H:%M UTC": _MINUTE,
    "%Y-%m-%d %H:%M": _MINUTE,
}
_IN_A_FINDING = "%Y %a %d %b %H:%M UTC"
_AGO = re.compile(r"([0-9]{1,6}) (minute|hour|day|month|year)s? ago", re.IGNORECASE)
_AGES = {"minute": (1, "m"), "hour": (1, "h"), "day": (1, "d"), "month": (30, "d"), "year": (365, "d")}


def first_instant(text: str, now: datetime) -> str:
    """For the start of a period."""
    span = _span(text, now)
    return iso(span[0]) if span else _age(text)


def last_instant(text: str, now: datetime) -> str:
    """For the end of a period: a date includes its day, and a printed time its minute."""
    span = _span(text, now)
    return iso(span[0] + (span[1] - MICROSECOND)) if span else _age(text)


def as_typed_end(text: str) -> str:
    """What to put back in a form for the end of a period: the reverse of `last_instant`."""
    if day := re.fullmatch(r"([0-9-]{10})T23:59:59\.999999Z", text):
        return day[1]
    minute = re.fullmatch(r"([0-9-]{10})T([0-9:]{5}):59\.999999Z", text)
    return f"{minute[1]} {minute[2]} UTC" if minute else text


def _span(text: str, now: datetime) -> tuple[datetime, timedelta] | None:
    text = text.strip()
    # strptime would read 202411 as a day of January.
    if text.isdigit() and len(text) != 8:
        return None
    for form, length in _FORMS.items():
        with suppress(ValueError):
            return datetime.strptime(text, form).replace(tzinfo=UTC), length
    # A finding gives no year, but its weekday tells which.
    for year in (now.year, now.year - 1, now.year + 1):
        with suppress(ValueError):
            start = datetime.strptime(f"{year} {text}", _IN_A_FINDING).replace(tzinfo=UTC)
            if text.lower().startswith(f"{start:%a}".lower()):
                return start, _MINUTE
    return None


def _age(text: str) -> str:
    if ago := _AGO.fullmatch(text.strip()):
        factor, unit = _AGES[ago[2].lower()]
        return f"{int(ago[1]) * factor}{unit}"
    return "0s" if text.strip().lower() == "just now" else text
