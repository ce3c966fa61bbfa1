"""Ranked search. Addresses and the index give the likeliest entries, whose fields are ranked here too."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from sqlalchemy import Row, func, select

from bqkeep.model.changes import DATASET_ITSELF
from bqkeep.model.fields import walk
from bqkeep.model.inventory import DELETED, HIDDEN
from bqkeep.model.older_fields import lacking_in
from bqkeep.model.refs import DatasetRef
from bqkeep.model.results import SearchResult
from bqkeep.model.tables import Dataset
from bqkeep.model.words import mentions, score, words
from bqkeep.store import documents, sqlite
from bqkeep.store.addresses import Addressed, addressed_datasets, addressed_entries, bare
from bqkeep.store.entries import StoredEntry, select_stored, stored_entry
from bqkeep.store.readership import Readership
from bqkeep.store.scope import Scope
from bqkeep.store.search_index import LostField, about, exact_term, lost_fields, place
from bqkeep.store.tables import changes, dataset_versions, datasets, entries

_MOST_WORDS = 16
_FEWEST_CANDIDATES = 30
# Of those that match equally well, a table comes first, then a dataset, then a field.
_BONUS = {"table": 2.0, "dataset": 1.0, "field": 0.0}
# What the text is to a hit, best first: its address, its name spelled otherwise, or some of its words.
_ADDRESS, _NAME, _WORDS = range(3)
# The beginning of a shard's name scores as that of any other.
_BEGUN = 10.0


@dataclass(frozen=True)
class _Hit:
    result: SearchResult
    match: int
    points: float
    dataset_id: int
    entry_id: int | None = None

    def rank(self, readership: Readership) -> tuple[Any, ...]:
        result = self.result
        dropped, reads = result.deleted is not None, readership.reads.get(self.entry_id or 0, 0)
        points = self.points + _BONUS[result.kind]
        return (
            self.match,
            dropped and self.match == _WORDS,
            -points,
            dropped,
            -reads,
            len(result.key),
            result.key,
        )


def search(scope: Scope, text: str, limit: int, readership: Readership) -> list[SearchResult]:
    text, most = bare(text), max(limit, _FEWEST_CANDIDATES)
    hits = list(_by_address(scope, text, most, readership))
    # Whoever gives the parents too means just that, and their names are the slowest words to search for.
    is_settled = any(mark in text for mark in "./:") and any(hit.match == _ADDRESS for hit in hits)
    if not is_settled and (query := words(text)[:_MOST_WORDS]):
        hits += _by_words(scope, text, query, most, readership)
    best: dict[str, _Hit] = {}
    for hit in sorted(hits, key=lambda hit: hit.rank(readership)):
        best.setdefault(hit.result.key, hit)
    return [_with_removal(scope, hit) for hit in list(best.values())[:limit]]


def _by_address(scope: Scope, text: str, most: int, readership: Readership) -> Iterator[_Hit]:
    addresses = sorted(
        addressed_entries(scope, text),
        key=lambda one: (not one.whole, one.dropped, -readership.reads.get(one.id, 0), len(one.key), one.key),
    )[:most]
    stored = _stored(scope, {one.id for one in addresses})
    lost = lost_fields(scope.db, {one.id for one in addresses if one.path})
    for one in addresses:
        yield from _addressed(one, stored[one.id], lost.get(one.id, ()))
    for row, _, result in _datasets(scope, addressed_datasets(scope, text), most):
        yield _Hit(result, _ADDRESS, 0, row.id)


def _by_words(
    scope: Scope, text: str, query: Sequence[str], most: int, readership: Readership
) -> Iterator[_Hit]:
    def favourites(by_name: bool) -> Collection[int]:
        return readership.by_name_length if by_name else readership.reads

    asked = query, exact_term(text if text.isprintable() else ""), scope.codes, most
    losses = sqlite.matching_others(scope.db, sqlite.LOSSES, *asked)
    lost = lost_fields(scope.db, losses)
    # Tables share many of their fields.
    is_mentioned = cache(partial(mentions, query))
    for stored in _stored(scope, {*sqlite.matching_entries(scope.db, *asked, favourites), *losses}).values():
        yield from _worded(text, query, is_mentioned, stored, lost.get(stored.id, ()))
    for row, dataset, result in _datasets(scope, sqlite.matching_others(scope.db, sqlite.DATASETS, *asked)):
        if _is_name(query, row.name):
            yield _Hit(result, _NAME, 0, row.id)
        elif points := score(query, row.name, about(dataset), f"{row.project} {row.connection}"):
            yield _Hit(result, _WORDS, points, row.id)


def _stored(scope: Scope, ids: Collection[int]) -> dict[int, StoredEntry]:
    rows = scope.db.execute(select_stored().where(sqlite.among(entries.c.id, ids))) if ids else ()
    return {row.id: stored_entry(row) for row in rows}


def _table(stored: StoredEntry) -> SearchResult:
    key, head = stored.entry.key, stored.entry.head
    return SearchResult(key, "table", key, head.type, head.description, deleted=stored.deleted)


def _fields(
    stored: StoredEntry, lost: Iterable[LostField], is_wanted: Callable[[str, str, str], bool]
) -> Iterator[tuple[str, str, SearchResult]]:
    """Each with its path and its name, by which and by its description it is wanted or not."""
    entry = stored.entry
    older, fields = lacking_in(entry.head.schema, entry.older_fields), dict(walk(entry.all_fields))
    for path, field in fields.items():
        if is_wanted(path, field.name, field.description or ""):
            facts = field.native_type, field.description, path.lower() in older
            # A dropped table's fields went with it.
            result = SearchResult(f"{entry.key}/{path}", "field", entry.key, *facts, deleted=stored.deleted)
            yield path, field.name, result
    present = {path.lower() for path in fields}
    for one in lost:
        name = one.path.rpartition(".")[2]
        if is_wanted(one.path, name, "") and one.path.lower() not in present:
            result = SearchResult(f"{entry.key}/{one.path}", "field", entry.key, one.type, None)
            yield one.path, name, replace(result, deleted=one.time, change=one.change)


def _addressed(address: Addressed, stored: StoredEntry, lost: Iterable[LostField]) -> Iterator[_Hit]:
    results: Iterable[SearchResult] = [_table(stored)]
    if address.path:
        named = _fields(stored, lost, lambda path, _, __: path.lower() == address.path.lower())
        results = (result for _, _, result in named)
    match, points = (_ADDRESS, 0.0) if address.whole else (_WORDS, _BEGUN)
    for result in results:
        found = replace(result, shard=address.shard, deleted=address.deleted or result.deleted)
        yield _Hit(found, match, points, stored.dataset_id, stored.id)


def _worded(
    text: str,
    query: Sequence[str],
    is_mentioned: Callable[[str, str], bool],
    stored: StoredEntry,
    lost: Iterable[LostField],
) -> Iterator[_Hit]:
    entry, where = stored.entry, place(stored.entry)

    def hit(result: SearchResult, name: str, points: float) -> _Hit:
        if not _is_name(query, name):
            return _Hit(result, _WORDS, points, stored.dataset_id, stored.id)
        # `customer_id` and `customerId` have the same words, and the one that was typed comes first.
        return _Hit(result, _NAME, 0.5 * (exact_term(name) == exact_term(text)), stored.dataset_id, stored.id)

    if stored.state == HIDDEN:
        return
    if (points := score(query, entry.name, about(entry.head), where)) or _is_name(query, entry.name):
        yield hit(_table(stored), entry.name, points)
    if stored.state == DELETED:
        return
    # A field is a hit for its own words; its table and its parents only narrow the search.
    for path, name, result in _fields(stored, lost, lambda _, name, text: is_mentioned(name, text)):
        if points := score(query, name, result.description or "", f"{entry.name} {path} {where}"):
            yield hit(result, name, points)


def _is_name(query: Sequence[str], name: str) -> bool:
    return "".join(words(name)) == "".join(query)


def _datasets(
    scope: Scope, ids: Collection[int], most: int | None = None
) -> Iterator[tuple[Row[Any], Dataset, SearchResult]]:
    if not ids:
        return
    other = dataset_versions.alias()
    latest = select(func.max(other.c.id)).where(other.c.dataset_id == datasets.c.id).scalar_subquery()
    rows = scope.db.execute(
        select(datasets, *dataset_versions.c["document", "valid_to"])
        .select_from(datasets.join(dataset_versions, dataset_versions.c.id == latest))
        .where(sqlite.among(datasets.c.id, ids))
        .order_by(datasets.c.state == DELETED, func.length(datasets.c.key), datasets.c.key)
        .limit(most)
    )
    for row in rows:
        dataset = documents.dataset_from(DatasetRef(row.project, row.name), row.document)
        deleted = row.valid_to if row.state == DELETED else None
        yield (
            row,
            dataset,
            SearchResult(row.key, "dataset", None, "DATASET", dataset.description, deleted=deleted),
        )


def _with_removal(scope: Scope, hit: _Hit) -> SearchResult:
    result = hit.result
    if result.deleted is None or result.change:
        return result
    name = result.table.rpartition("/")[2] if result.table else DATASET_ITSELF
    then = changes.c.dataset_id == hit.dataset_id, changes.c.name == name, changes.c.time == result.deleted
    # A shard's removal is a change of its family's data.
    removal = select(changes.c.id).where(*then, changes.c.kind.in_(("deleted", "data")))
    return replace(result, change=scope.db.scalar(removal))
