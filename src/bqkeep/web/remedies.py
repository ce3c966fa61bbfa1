"""Problems as the pages tell them: by the names of a form's fields, and with what they suggest as links."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Literal, NamedTuple

from bqkeep.model.errors import Problem, SettingsError
from bqkeep.model.times import parse_time

_SUGGESTION = re.compile(r"Did you mean (.+)\?", re.DOTALL)
# A table's name may hold " or ", but no slash.
_BETWEEN_KEYS = re.compile(r" or (?=[^/ ]+/)")
_COMMAND = re.compile(r"bqkeep (changes|ls|search)(?: (.+?))?( --breaking)?", re.DOTALL)


class Part(NamedTuple):
    """A stretch of a remedy. A `command` is one that a page can stand in for, given its `key`."""

    kind: Literal["text", "code", "key", "changes", "ls", "search"]
    text: str
    breaking: bool = False


def remedy_parts(problem: Problem) -> list[Part]:
    if problem.code == "not_found" and (meant := _SUGGESTION.fullmatch(problem.remedy)):
        keys = _BETWEEN_KEYS.split(meant[1])
        linked = [part for key in keys for part in (Part("text", " or "), Part("key", key))]
        return [Part("text", "Did you mean "), *linked[1:], Part("text", "?")]
    # Commands stand between backticks.
    texts = problem.remedy.split("`") if problem.remedy.count("`") % 2 == 0 else [problem.remedy]
    return [_command(text, problem) if at % 2 else Part("text", text) for at, text in enumerate(texts)]


def _command(text: str, problem: Problem) -> Part:
    match _COMMAND.fullmatch(text) if problem.code == "not_found" else None:
        case None:
            return Part("code", text)
        case found if found[1] == "changes":
            return Part("changes", found[2] or "", bool(found[3]))
        case found if found[1] == "ls":
            return Part("ls", found[2] or "")
    return Part("search", re.split(r"[/.]", problem.object.rstrip("/"))[-1])


@contextmanager
def naming_fields(fields: Mapping[str, str]) -> Iterator[None]:
    """Errors inside call each of these flags by its field's name."""
    try:
        yield
    except SettingsError as error:
        flags = re.compile("|".join(map(re.escape, fields)))
        texts = (error.object, error.reason, error.remedy)
        named, reason, remedy = (flags.sub(lambda flag: fields[flag[0]], text) for text in texts)
        raise SettingsError(named, error.code, reason, remedy) from None


def check_time(field: str, text: str, now: datetime) -> None:
    """With several times on a form, the error must say which."""
    try:
        if text.strip():
            parse_time(text, now)
    except SettingsError as error:
        remedy = "Give a date (2024-03-01), a time (2024-03-01 09:30 UTC) or an age (30m, 12h, 7d, 2w)."
        raise SettingsError(field, error.code, f"“{text.strip()}” is not a time.", remedy) from None
