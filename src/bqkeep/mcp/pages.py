"""Cutting an answer into pages that an assistant can take. Whatever is cut is named, with a cursor.

A list, a text or a large object is cut at the end; an item of a list only if no page could hold it whole.
"""

import json
import math
import secrets
from bisect import bisect_right
from collections import OrderedDict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from bqkeep.mcp.batches import Batches
from bqkeep.model.errors import SettingsError

# In characters on the wire, where the text is escaped a second time.
ROOM = 28_000
_ANSWERS_KEPT = 20
# With less, a page would show too little of an item to be of use.
_LEAST_OF_AN_ITEM = 4000

Json = dict[str, Any]


def as_text(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    # Half a surrogate pair has no UTF-8, and this is JSON's own escape for it.
    return text.encode(errors="backslashreplace").decode()


@dataclass(frozen=True)
class _Rest:
    """The value at `path`, of which all before `start` has been given."""

    path: str
    value: Any
    start: int

    def note(self, cursor: str) -> Json:
        return {"of": self.path, "given": self.start, "total": len(self.value), "cursor": cursor}


@dataclass
class _Answer:
    question: Json
    rests: dict[str, _Rest] = field(default_factory=dict)


class Pages:
    """The answers that have more to give. Each stays as it was when asked, whatever is scanned meanwhile."""

    def __init__(self) -> None:
        self._answers: OrderedDict[str, _Answer] = OrderedDict()

    def first(self, question: Json, answer: Json) -> Json:
        page = _Page()
        shown, _ = page.fit("", answer, ROOM)
        if not page.rests:
            return dict(shown)
        name = secrets.token_hex(4)
        self._answers[name] = _Answer(question)
        if len(self._answers) > _ANSWERS_KEPT:
            self._answers.popitem(last=False)
        return self._with_cursors(name, shown, page)

    def following(self, question: Json, cursor: str) -> Json:
        """`question` may leave out any of the arguments, but change none."""
        name = cursor.partition("-")[0]
        answer = self._answers.get(name)
        if answer is None or cursor not in answer.rests:
            reason = (
                f"It is mistyped, or of another session, or not of the last {_ANSWERS_KEPT} long answers."
            )
            raise SettingsError("cursor", "bad_cursor", reason, "Ask again with no cursor.")
        if any(answer.question.get(key) != value for key, value in question.items()):
            remedy = "Give it with the tool and the arguments that it came from, or ask with no cursor."
            raise SettingsError("cursor", "bad_cursor", "It continues another question.", remedy)
        self._answers.move_to_end(name)
        rest, page = answer.rests[cursor], _Page()
        shown, _ = page.fit_from(rest, ROOM - _size(rest.path))
        return self._with_cursors(
            name, {rest.path: shown, "from": rest.start, "total": len(rest.value)}, page
        )

    def _with_cursors(self, name: str, shown: Json, page: "_Page") -> Json:
        known, notes = self._answers[name].rests, []
        for rest in page.rests:
            known[cursor := f"{name}-{len(known)}"] = rest
            notes.append(rest.note(cursor))
        how = (
            "This answer is cut. For the rest of each part in `more`, call this tool again with its `cursor`."
        )
        return {"cut": how, "more": notes} | shown if notes else shown


class _Page:
    """Each method gives what is shown, and its cost with its notes. That is within the room, or one note."""

    def __init__(self) -> None:
        self.rests: list[_Rest] = []

    def fit(self, path: str, value: Any, room: float) -> tuple[Any, float]:
        if (size := _size(value)) <= max(room, _note_size(path)):
            return value, size
        if isinstance(value, dict):
            paths = {key: f"{path}.{key}".lstrip(".") for key in value}
            sizes = {key: _size(item) for key, item in value.items()}
            floors = {key: min(sizes[key], _note_size(paths[key])) for key in value}
            if (cost := sum(_size(key) + 2 + floors[key] for key in value)) <= room:
                shown = dict(value)
                # The small take what they need, and the large share the rest.
                for done, key in enumerate(sorted(value, key=sizes.__getitem__)):
                    share = floors[key] + (room - cost) // (len(value) - done)
                    shown[key], spent = self.fit(paths[key], value[key], share)
                    cost += spent - floors[key]
                return shown, cost
        return self.fit_from(_Rest(path, value, 0), room)

    def fit_from(self, rest: _Rest, room: float) -> tuple[Any, float]:
        path, value, start = rest.path, rest.value, rest.start
        cost: float = _note_size(path)
        shown: Any
        if isinstance(value, str):
            left = value[start : start + ROOM]
            length = bisect_right(range(1, len(left) + 1), room - cost, key=lambda end: _size(left[:end]))
            shown, cost = left[:length], cost + _size(left[:length]) - _size("")
        else:
            shown = {}
            for key, item in _items(rest):
                is_keyed = isinstance(value, dict)
                inner, label = (f"{path}.{key}", _size(key) + 2) if is_keyed else (f"{path}[{key}]", 1)
                size, free = _size(item), room - cost - label
                if size > free:
                    # The next page would hold it whole, unless this is such a page.
                    is_whole_page = not shown and room > ROOM - _LEAST_OF_AN_ITEM
                    if not is_whole_page and (size < ROOM - _LEAST_OF_AN_ITEM or free < _LEAST_OF_AN_ITEM):
                        break
                    item, size = self.fit(inner, item, min(free, ROOM / 3))
                shown[key], cost = item, cost + size + label
            shown = shown if isinstance(value, dict) else list(shown.values())
        if start + len(shown) < len(value):
            self.rests.append(_Rest(path, value, start + len(shown)))
        return shown, cost


def _items(rest: _Rest) -> Iterator[tuple[Any, Any]]:
    value, start = rest.value, rest.start
    if isinstance(value, Batches):
        return enumerate(value.items_from(start), start)
    return islice(value.items() if isinstance(value, dict) else enumerate(value), start, None)


def _size(value: Any) -> float:
    """Batches stand only at the top of an answer, and are never measured."""
    if any(isinstance(one, Batches) for one in (value.values() if isinstance(value, dict) else [value])):
        return math.inf
    return len(json.dumps(as_text(value), ensure_ascii=False)) - 2


def _note_size(path: str) -> float:
    """Of an empty value, with its note."""
    return _size(path) + 100
