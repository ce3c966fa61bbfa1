"""How a long text was edited: by line, and within changed lines by word."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from itertools import groupby
from typing import Literal, NamedTuple

from bqkeep.model.changes import Detail
from bqkeep.model.narration import value_in_words

# Two values up to this long together read well as "old → new".
_SHORT = 100
_CONTEXT_LINES, _CONTEXT_LETTERS = 2, 80
# difflib takes quadratic time. Past this many items between the first edit and the last, all count as edited.
_MOST_COMPARED = 2000
_WORDS = re.compile(r"\w+|\n|[^\S\n]+|.")

Style = Literal["same", "added", "removed", "skipped"]


class Piece(NamedTuple):
    text: str
    edited: bool = False


@dataclass(frozen=True)
class DiffLine:
    """One that is `skipped` stands for a `count` of lines that are the same."""

    style: Style
    pieces: Sequence[Piece] = ()
    count: int = 1


def select_long_edits(details: Sequence[Detail]) -> list[Detail]:
    return [detail for detail in details if detail.what == "view_sql" or _is_long(*_texts(detail))]


def _is_long(before: str, after: str) -> bool:
    return "\n" in before + after or len(before + after) > _SHORT


def is_cut(lines: Sequence[DiffLine], most: int, letters: int) -> bool:
    """Whether any is lost by showing at `most` so many lines, and pieces of each, of so many `letters`."""
    return len(lines) > most or any(
        len(line.pieces) > most or any(len(piece.text) > letters for piece in line.pieces) for line in lines
    )


def edit_of(detail: Detail) -> list[DiffLine]:
    return diff_lines(*_texts(detail))


def diff_lines(before: str, after: str) -> list[DiffLine]:
    old, new = (text.split("\n") if text else [] for text in (before, after))
    lines: list[DiffLine] = []
    for same, left, right in _runs(old, new):
        if not same:
            lines += _edited(old[left], new[right])
            continue
        head = _CONTEXT_LINES if lines else 0
        tail = _CONTEXT_LINES if left.stop < len(old) or right.stop < len(new) else 0
        kept = [DiffLine("same", [Piece(_shortened(line, True, False))]) for line in old[left]]
        if (count := len(kept) - head - tail) > 1:
            kept[head : head + count] = [DiffLine("skipped", count=count)]
        lines += kept
    return lines


def _texts(detail: Detail) -> tuple[str, str]:
    before, after = (
        "" if value is None else value_in_words(detail.what, value) for value in (detail.before, detail.after)
    )
    return before, after


def _runs(old: Sequence[str], new: Sequence[str]) -> Iterator[tuple[bool, slice, slice]]:
    """Both, cut into stretches that are the same or differ."""
    start = _shared(old, new)
    end = _shared(old[start:][::-1], new[start:][::-1])
    left, right = slice(start, len(old) - end), slice(start, len(new) - end)
    if start:
        yield True, slice(0, start), slice(0, start)
    if max(len(old[left]), len(new[right])) > _MOST_COMPARED:
        yield False, left, right
    else:
        for tag, i, j, k, m in SequenceMatcher(None, old[left], new[right]).get_opcodes():
            yield tag == "equal", slice(start + i, start + j), slice(start + k, start + m)
    if end:
        yield True, slice(left.stop, len(old)), slice(right.stop, len(new))


def _shared(old: Sequence[str], new: Sequence[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((at for at, (one, other) in pairs if one != other), min(len(old), len(new)))


def _edited(old: Sequence[str], new: Sequence[str]) -> Iterator[DiffLine]:
    left, right = _WORDS.findall("\n".join(old)), _WORDS.findall("\n".join(new))
    runs = list(_runs(left, right))
    if old:
        yield from _lines("removed", [Piece(word, not same) for same, at, _ in runs for word in left[at]])
    if new:
        yield from _lines("added", [Piece(word, not same) for same, _, at in runs for word in right[at]])


def _lines(style: Style, words: Sequence[Piece]) -> Iterator[DiffLine]:
    lines: list[list[Piece]] = [[]]
    for word in words:
        if word.text == "\n":
            lines.append([])
        else:
            lines[-1].append(word)
    for line in lines:
        yield DiffLine(style, _joined(line))


def _joined(words: Sequence[Piece]) -> list[Piece]:
    runs = [("".join(one.text for one in run), edited) for edited, run in groupby(words, lambda w: w.edited)]
    if len(runs) == 1:
        # A line that is new from end to end needs no mark; in one that only lost words, all may matter.
        return [Piece(runs[0][0])]
    return [
        Piece(text, True) if edited else Piece(_shortened(text, at > 0, at < len(runs) - 1))
        for at, (text, edited) in enumerate(runs)
    ]


def _shortened(text: str, keep_start: bool, keep_end: bool) -> str:
    """Unchanged text, of which only the ends that touch an edit matter."""
    if len(text) <= 3 * _CONTEXT_LETTERS:
        return text
    return f"{text[:_CONTEXT_LETTERS] * keep_start}…{text[-_CONTEXT_LETTERS:] * keep_end}"
