"""Times are UTC everywhere: how they are read from users and from BigQuery, and how they are written."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from bqkeep.model.errors import SettingsError

Clock = Callable[[], datetime]

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
_AGE = re.compile(r"([0-9]+)\s*([smhdw])")
_IN_UTC = re.compile(r"(:[0-9.]+) UTC$")
_AGE_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_LAST_MILLISECOND = 253_402_300_799_999


def utc_now() -> datetime:
    return datetime.now(UTC)


def from_millis(millis: str | int | None) -> datetime | None:
    if millis is None:
        return None
    # An expiry can be set past the year 9999, which Python cannot hold.
    return EPOCH + timedelta(milliseconds=min(int(millis), _LAST_MILLISECOND))


def as_utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def iso(moment: datetime) -> str:
    """ISO 8601 with nothing rounded off, so that a printed time can be given back to `--at`."""
    return as_utc(moment).isoformat().replace("+00:00", "Z")


def parse_time(value: str | datetime, now: datetime) -> datetime:
    """A date (its first instant), an ISO time (UTC unless it has an offset) or an age such as `7d`."""
    if isinstance(value, datetime):
        return as_utc(value)
    text = value.strip()
    try:
        if age := _AGE.fullmatch(text):
            return now - timedelta(**{_AGE_UNITS[age[2]]: int(age[1])})
        return as_utc(datetime.fromisoformat(_IN_UTC.sub(r"\1Z", text)))
    except (ValueError, OverflowError):
        raise SettingsError(
            repr(value),
            "bad_time",
            "This is not a time.",
            "Give a date (2024-03-01), an ISO time (2024-03-01T09:30:00Z) or an age (30m, 12h, 7d, 2w).",
        ) from None
