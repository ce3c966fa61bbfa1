"""Changes and counts in words, for the terminal and the web pages."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from bqkeep.model.sizes import format_bytes

if TYPE_CHECKING:
    # Every command loads this module, and few need the rest of the model.
    from bqkeep.model.changes import Detail

_NAMES_SHOWN = 3
_UNITS = {"day": 86_400_000, "hour": 3_600_000, "minute": 60_000, "second": 1000, "millisecond": 1}


def narrate(detail: "Detail") -> str:
    what, path = detail.what, detail.path
    before, after = value_in_words(what, detail.before), value_in_words(what, detail.after)
    match what:
        case "field_added":
            return f"field {path} added ({after})"
        case "field_removed":
            return f"field {path} removed ({before})"
        case "shard_added":
            return f"shard {path} added (rows: {after})"
        case "shard_removed":
            return f"shard {path} removed (rows: {before})"
        case "shard_rewritten":
            return f"shard {path} rewritten (rows: {before} -> {after})"
        case "seen":
            return f"last seen {before}, first missed {after}"
        case "rows" | "bytes" if detail.before is None or detail.after is None:
            return f"{what}: {after if detail.before is None else before}"
        case "default_table_expiration_ms" | "default_partition_expiration_ms":
            return f"default {what.split('_')[1]} expiry: {in_days(detail.before)} -> {in_days(detail.after)}"
    return f"{subject_of(detail)}: {before} -> {after}"


def subject_of(detail: "Detail") -> str:
    """What a detail is about, such as "field id description"."""
    what = detail.what.replace("_", " ")
    if what.startswith("field "):
        return f"field {detail.path} {what.removeprefix('field ')}" if detail.path else what
    return {"access": f"access of {detail.path}", "labels": f"label {detail.path}"}.get(what, what)


def value_in_words(what: str, value: object) -> str:
    match value:
        case None | []:
            return "none"
        case bool():
            return "yes" if value else "no"
        case int():
            return format_bytes(value) if what == "bytes" else f"{value:,}"
        case str():
            return value[:19] + "Z" if what in ("seen", "created", "modified", "expires") else value
        case list() if all(isinstance(item, str) for item in value):
            return ", ".join(value)
        case dict():
            return " ".join(
                f"expiry={in_days(item)}" if key == "expiration_ms" else f"{key}={item}"
                for key, item in value.items()
                if item is not None
            )
    return json.dumps(value, ensure_ascii=False)


def in_days(milliseconds: int | None) -> str:
    """Whole days, and the rest in smaller units: "30 days", "1 hour", "1 day 12 hours"."""
    parts, rest = [], milliseconds or 0
    for unit, length in _UNITS.items():
        count, rest = divmod(rest, length)
        if count:
            parts.append(counted(count, unit))
    return " ".join(parts) or "none"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some_of(names: Sequence[object]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(str, names[:_NAMES_SHOWN])) + more
