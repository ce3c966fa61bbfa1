"""How names and descriptions are split into words for search, and how well they match a query."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

_RUN = re.compile(r"[^\W_]+")
_CAMEL_BOUNDARY = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")


def _without_accents(text: str) -> str:
    if text.isascii():
        return text
    return "".join(
        c for c in unicodedata.normalize("NFKD", text) if not unicodedata.category(c).startswith("M")
    )


@lru_cache(maxsize=8192)
def words(text: str) -> tuple[str, ...]:
    """The words of a text: `orderLine_ID` gives order, line and id."""
    return tuple(run.casefold() for run in _RUN.findall(_CAMEL_BOUNDARY.sub(" ", _without_accents(text))))


@lru_cache(maxsize=8192)
def name_terms(name: str) -> tuple[str, ...]:
    """A name's words, then all of them run together, so that `orderline` finds `order_line`."""
    return tuple(dict.fromkeys((*words(name), "".join(words(name)), *prose_terms(name))))


def prose_terms(text: str) -> tuple[str, ...]:
    """The words, then each camelCase run whole, so that `bigquery` finds `BigQuery`."""
    return tuple(dict.fromkeys((*words(text), *_RUN.findall(_without_accents(text).casefold()))))


def mentions(query: Sequence[str], name: str, text: str) -> bool:
    """Whether any word of the query begins a word of the name or the text."""
    # Most fields fail this cheap test, and are never split into words.
    letters = ("".join(_RUN.findall(_without_accents(name))) + _without_accents(text)).casefold()
    present = [word for word in query if word in letters]
    return any(term.startswith(word) for word in present for term in (*name_terms(name), *prose_terms(text)))


def _fit(word: str, terms: Sequence[str]) -> float:
    return 1.0 if word in terms else 0.6 if any(term.startswith(word) for term in terms) else 0.0


def score(query: Sequence[str], name: str, text: str, context: str) -> float:
    """How well a query matches: 0 unless each word begins a word of the name, text or context.

    The name counts most, above all when the query covers the whole of it.
    """
    total = 0.0
    for word in query:
        # A beginning in one place outweighs a whole word in the next, which then need not be split.
        best = (
            10 * _fit(word, name_terms(name))
            or 3 * _fit(word, prose_terms(text))
            or _fit(word, name_terms(context))
        )
        if not best:
            return 0.0
        total += best
    own = words(name)
    covered = sum(term.startswith(tuple(query)) for term in own) / max(len(own), 1)
    return total / len(query) + 4 * covered + (10 if "".join(own) == "".join(query) else 0)
