"""The sources of an entry's columns, and the lineage of one field."""

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache

from bqkeep.model.fields import walk
from bqkeep.model.results import ColumnSources, Lineage, Relative
from bqkeep.store.column_graph import ColumnGraph, Place, Step
from bqkeep.store.entries import StoredEntry


def with_columns(graph: ColumnGraph, stored: StoredEntry, found: Lineage) -> Lineage:
    sources, complete = _sources(graph, stored)
    columns = tuple(
        ColumnSources(path, tuple(sorted(map("/".join, sources.get(path.lower(), ())))))
        for path, _ in walk(stored.entry.head.schema)
    )
    notes = () if complete else (_doubt(stored.entry.key),)
    return replace(found, columns=columns, complete=complete, notes=found.notes + notes)


def field_lineage(graph: ColumnGraph, stored: StoredEntry, path: str) -> Lineage:
    """The fields that one is computed from, and those computed from it, nearest first."""
    links, start = FieldLinks(graph), (stored.entry.key, path)
    upstream, downstream = _reach(graph, start, links.sources), _reach(graph, start, links.fed)
    own = ColumnSources(path, tuple(sorted(map("/".join, links.sources(start)))))
    return Lineage("/".join(start), upstream, downstream, links.notes(), (own,), not links.notes())


class FieldLinks:
    """The fields one step from a field, each with whether only jobs link the two."""

    def __init__(self, graph: ColumnGraph) -> None:
        self._graph = graph
        self._doubted: set[str] = set()
        self._sources_in, self._steps_from = cache(self._find_sources), cache(self._find_steps)

    def sources(self, place: Place) -> dict[Place, bool]:
        return self._sources_in(place[0]).get(place[1].lower(), {})

    def fed(self, place: Place) -> dict[Place, bool]:
        found: dict[Place, bool] = {}
        for step in self._steps_from(place[0]):
            if step.target and not step.complete:
                self._doubted.add(step.target)
            if step.target:
                for made in step.fed_by(place[0], [place[1]]):
                    found.setdefault((step.target, made), bool(step.people))
        return found

    def notes(self) -> tuple[str, ...]:
        """Why the answers so far may be short."""
        return tuple(map(_doubt, sorted(self._doubted)))

    def _find_sources(self, key: str) -> dict[str, dict[Place, bool]]:
        table = self._graph.entry(key)
        sources, complete = _sources(self._graph, table) if table else ({}, True)
        if not complete:
            self._doubted.add(key)
        return sources

    def _find_steps(self, key: str) -> list[Step]:
        table = self._graph.entry(key)
        return list(self._graph.out_of(table, writing=True)) if table else []


def _sources(graph: ColumnGraph, stored: StoredEntry) -> tuple[dict[str, dict[Place, bool]], bool]:
    """By path in lower case, and whether those are all."""
    steps = graph.into(stored)
    sources: dict[str, dict[Place, bool]] = {}
    for step in steps:
        for path, places in step.columns.items():
            sources[path.lower()] = dict.fromkeys(places, bool(step.people)) | sources.get(path.lower(), {})
    complete = all(step.complete for step in steps)
    opened = {path.rpartition(".")[0] for path in sources}
    for path, _ in walk(stored.entry.head.schema):
        # The fields of a struct that a function gave come from all that the struct does.
        if (parent := path.rpartition(".")[0].lower()) in sources and parent not in opened:
            sources[path.lower()] = sources[parent]
        if stored.entry.head.view_sql and path.lower() not in sources:
            complete = False
    return sources, complete


def _reach(
    graph: ColumnGraph, start: Place, next_to: Callable[[Place], Iterable[Place]]
) -> tuple[Relative, ...]:
    found, seen = [], {start}
    queue = deque([(start, 1)])
    while queue:
        via, depth = queue.popleft()
        for place in sorted(set(next_to(via)) - seen):
            seen.add(place)
            queue.append((place, depth + 1))
            found.append(Relative("/".join(place), depth, "/".join(via), graph.entry(place[0]) is not None))
    return tuple(found)


def _doubt(key: str) -> str:
    return f"{key}: Not all of its columns could be followed, so they may have more sources."
