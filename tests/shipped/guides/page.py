"""A guide's blocks, and whether the output that one shows is what was printed."""

import re
from pathlib import Path
from typing import NamedTuple

GUIDES = Path(__file__).parents[3] / "docs/guides"

# What differs from one run to the next. The shown and the printed text must both have one there.
_VARYING = {
    "TIME": r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?Z",
    "SINCE": r"(?<=since )\d{4}-\d\d-\d\d",
    "DAY": r"\b(Mon|Tue|Wed|Thu|Fri|Sat|Sun) \d\d? [A-Z][a-z]{2}\b",
    "HOUR": r"\b\d\d:\d\d UTC",
    "JOB": r"\bjob_[0-9a-f]{32}",
    "NAME": r"(?<=_old_)[0-9a-f]{24}",
    "SECONDS": r"\b\d+(\.\d+)? s\b",
}


class Block(NamedTuple):
    lead: str  # The prose since the block before.
    language: str
    text: str


class Command(NamedTuple):
    line: str
    shown: str | None


def blocks(markdown):
    parts = re.findall(r"(.*?)^ *```(\w*)\n(.*?)^ *```\n", markdown, re.S | re.M)
    return [Block(*part) for part in parts]


def commands(block):
    """A `console` block shows each command's output, and an `sh` block none."""
    if block.language == "sh":
        return [Command(found, None) for found in re.findall(r"(.+(?:\n(?: .*|done))*)\n", block.text)]
    assert block.language == "console" and block.text.startswith("$ "), block
    return [Command(*found) for found in re.findall(r"\$ (.+)\n((?:(?!\$ ).*\n)*)", block.text)]


def is_true(shown, printed):
    """`…` stands for any part of a line, or alone for any lines. The width of a space does not count."""
    pattern = "".join(
        r"(?:.*\n)*" if line == "…" else re.escape(line).replace("…", ".*") + "\n" for line in _lines(shown)
    )
    return re.fullmatch(pattern, "".join(line + "\n" for line in _lines(printed))) is not None


def _lines(text):
    # Alerts put a space of no width into an address.
    text = text.replace("\u200b", "")
    for name, pattern in _VARYING.items():
        text = re.sub(pattern, f"<{name}>", text)
    return [" ".join(line.split()) for line in text.splitlines() if line.strip()]
