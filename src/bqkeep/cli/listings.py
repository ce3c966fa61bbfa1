"""Printing a list as it is read, so that millions of items need no more memory than a few."""

import csv
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from typing import Any

from bqkeep.cli.output import safe
from bqkeep.model.jsonable import jsonable

_FORMULA_STARTS = ("=", "+", "-", "@")


def print_json_list(name: str, kind: type, items: Iterable[object]) -> None:
    """A result with one list of dataclasses, an item to a line."""
    names = _names(kind)
    sys.stdout.write(f'{{\n  "{name}": [')
    for at, values in enumerate(_values(names, items)):
        document = json.dumps(dict(zip(names, values, strict=True)), default=jsonable)
        sys.stdout.write(f"{',' if at else ''}\n    {document}")
    sys.stdout.write('\n  ],\n  "problems": []\n}\n')


def print_csv(kind: type, items: Iterable[object]) -> None:
    """The columns are the dataclass's fields."""
    names = _names(kind)
    writer = csv.writer(_Lines())
    writer.writerow(names)
    writer.writerows(map(_cell, values) for values in _values(names, items))


class _Lines:
    """Ends each row with a line feed. If csv itself were told to, it would not quote a carriage return."""

    def __init__(self) -> None:
        self._is_terminal = sys.stdout.isatty()

    def write(self, row: str) -> None:
        line = row.removesuffix("\r\n") + "\n"
        sys.stdout.write(safe(line) if self._is_terminal else line)


def _names(kind: type) -> list[str]:
    return [field.name for field in fields(kind)]


def _values(names: Sequence[str], items: Iterable[object]) -> Iterator[list[Any]]:
    return ([getattr(item, name) for name in names] for item in items)


def _cell(value: object) -> object:
    if isinstance(value, tuple):
        value = "; ".join(value)
    if isinstance(value, str):
        # A spreadsheet would run a cell that starts like a formula.
        is_risky = value.startswith(("\t", "\r")) or value.lstrip().startswith(_FORMULA_STARTS)
        return "'" + value if is_risky else value
    if isinstance(value, bool):
        return "true" if value else "false"
    return value and jsonable(value)
