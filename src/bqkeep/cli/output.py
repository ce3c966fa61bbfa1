"""What every command prints the same way: JSON, tables, problems and progress."""

import json
import logging
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import Any, TextIO

import typer

from bqkeep.model.errors import Problem
from bqkeep.model.jsonable import jsonable
from bqkeep.model.narration import counted
from bqkeep.model.progress import OnProgress, ignore_progress
from bqkeep.model.sizes import format_bytes

EXIT_FAILED, EXIT_SETTINGS, EXIT_PARTIAL, EXIT_INTERRUPTED = 1, 2, 3, 130

_PROBLEMS_SHOWN = 20
_STYLES: dict[str, dict[str, Any]] = {
    "bold": {"bold": True},
    "dim": {"dim": True},
    **{color: {"fg": color} for color in ("cyan", "red", "yellow")},
}
# Control characters and bidirectional overrides: a description could repaint the terminal with them.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def safe(text: object) -> str:
    """Text from BigQuery or a file, made harmless to a terminal."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text).replace("\r\n", "\n"))


def say(text: str = "", style: str | None = None) -> None:
    """A line of the result."""
    _print_line(sys.stdout, text, style)


def tell(text: str, style: str | None = None) -> None:
    """A message that is not the result. It comes after what was said before, even in one file."""
    sys.stdout.flush()
    _print_line(sys.stderr, text, style)


def _print_line(stream: TextIO, text: str, style: str | None = None) -> None:
    line = safe(text)
    if style and stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb":
        line = typer.style(line, **_STYLES[style])
    stream.write(line + "\n")


def number(value: int | None) -> str:
    return "" if value is None else f"{value:,}"


def shortened(text: str | None, length: int) -> str:
    """The text on one line, cut to a length."""
    line = " ".join((text or "").split())
    return line if len(line) <= length else line[: length - 3] + "..."


def size(value: int | None) -> str:
    return "" if value is None else format_bytes(value)


def moment(value: datetime | None) -> str:
    return "" if value is None else value.strftime("%Y-%m-%dT%H:%M:%SZ")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], right: Sequence[str] = ()) -> None:
    """Aligned columns; those named in `right` hold numbers. A cell is never cut, so keys can be copied."""
    from rich.cells import cell_len

    cells = [list(headings), *([" ".join(safe(cell).split("\n")) for cell in row] for row in rows)]
    widths = [max(cell_len(row[column]) for row in cells) for column in range(len(headings))]

    def line(row: list[str]) -> str:
        padding = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        columns = zip(headings, row, padding, strict=True)
        return "  ".join(pad + cell if name in right else cell + pad for name, cell, pad in columns).rstrip()

    say(line(cells[0]), "bold")
    # Laid out by hand: rich.Table takes about a millisecond a row.
    sys.stdout.writelines(line(row) + "\n" for row in cells[1:])


def print_json(value: object) -> None:
    """A result as one object, which always has `problems`."""
    document = jsonable(value)
    document.setdefault("problems", [])
    sys.stdout.write(json.dumps(document, indent=2, allow_nan=False) + "\n")


def print_problems(problems: Sequence[Problem]) -> None:
    """It flushes nothing, since a failure of standard output may be the problem."""
    report = partial(_print_line, sys.stderr)
    for problem in problems[:_PROBLEMS_SHOWN]:
        report(f"{problem.object}: {problem.reason}", "red")
        report(f"  {problem.remedy}")
    if len(problems) > _PROBLEMS_SHOWN:
        report(f"... and {counted(len(problems) - _PROBLEMS_SHOWN, 'more problem')}; --json lists them all.")


@contextmanager
def progress_bar() -> Iterator[OnProgress]:
    """A bar for each task, on standard error and only in a terminal."""
    if not sys.stderr.isatty():
        yield ignore_progress
        return
    from bqkeep.cli.bars import Bars

    with Bars() as bars:
        yield bars.show


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time, since a progress bar redirects the stream.
        print(safe(record.getMessage()), file=sys.stderr)


def log_to_stderr(level: int) -> None:
    """Print our own loggers' messages only: those of Google's and Amazon's libraries can print tokens."""
    logger = logging.getLogger("bqkeep")
    logger.handlers = [_StderrHandler()]
    logger.setLevel(level)
    logger.propagate = False
