"""The nearest relatives of a table or a field. The walk stops at a number, so a hub costs little."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from bqkeep.model.fields import walk
from bqkeep.model.graphs import Edge, Graph, Node
from bqkeep.model.refs import TableRef
from bqkeep.store.column_graph import ColumnGraph, Place
from bqkeep.store.column_lineage import FieldLinks
from bqkeep.store.entries import StoredEntry
from bqkeep.store.lineage import doubted_readers, entries_named, made_from, written_from
from bqkeep.store.readers import direct_readers

# What is one step from a place, each with whether a job makes that step. A table's place has an empty path.
_Step = Callable[[Place], Iterable[tuple[Place, bool]]]


def neighbourhood(catalog: ColumnGraph, stored: StoredEntry, path: str | None, most: int) -> Graph:
    """With up to `most` relatives on each side."""
    start = stored.entry.key, path or ""
    if path is None:
        tables = _TableLinks(catalog, stored)
        nodes, edges = _walk(start, (tables.sources, tables.readers, tables.sources_met), tables.entry, most)
        return Graph(nodes, edges, tuple(tables.notes(nodes)))
    fields = FieldLinks(catalog)

    def sources(place: Place) -> list[tuple[Place, bool]]:
        return sorted(fields.sources(place).items())

    def fed(place: Place) -> list[tuple[Place, bool]]:
        return sorted(fields.fed(place).items())

    nodes, edges = _walk(start, (sources, fed, sources), catalog.entry, most)
    return Graph(nodes, edges, fields.notes())


def _walk(
    start: Place, steps: tuple[_Step, _Step, _Step], entry: Callable[[str], StoredEntry | None], most: int
) -> tuple[tuple[Node, ...], tuple[Edge, ...]]:
    """The `steps` go up, down, and up again to no more than what was met."""
    sources, readers, sources_met = steps
    depths, cut_short = {start: 0}, set()
    links: dict[tuple[Place, Place], bool] = {}
    for direction, step in ((-1, sources), (1, readers)):
        room, seen, queue = most, {start}, deque([(start, direction)])
        while queue:
            place, depth = queue.popleft()
            for other, by_job in step(place):
                if other not in depths and not room:
                    cut_short.add(place)
                    break
                links.setdefault((place, other) if direction > 0 else (other, place), by_job)
                if other not in seen:
                    room -= other not in depths
                    seen.add(other)
                    depths.setdefault(other, depth)
                    queue.append((other, depth + direction))
    # The walk misses an edge that passes the subject by, and those after a cut.
    for place in depths:
        links |= {
            (other, place): by_job for other, by_job in reversed([*sources_met(place)]) if other in depths
        }
    nodes = {place: _node(place, entry(place[0]), depths[place], place in cut_short) for place in depths}
    edges = (Edge(nodes[source].key, nodes[target].key, by_job) for (source, target), by_job in links.items())
    return tuple(nodes.values()), tuple(sorted(edges))


def _node(place: Place, stored: StoredEntry | None, depth: int, more: bool) -> Node:
    table, path = place
    key = f"{table}/{path}" if path else table
    if stored is None:
        return Node(key, table, path or None, None, False, False, depth, more)
    entry = stored.entry
    lost = bool(path) and all(path.lower() != own.lower() for own, _ in walk(entry.all_fields))
    dropped = lost or stored.deleted is not None
    return Node(key, table, path or None, entry.head.type, bool(entry.shards), dropped, depth, more)


class _TableLinks:
    """The steps of `lineage`, one at a time."""

    def __init__(self, catalog: ColumnGraph, start: StoredEntry) -> None:
        self._catalog, self._scope, self._start = catalog, catalog.scope, start
        self._refs = {start.entry.key: start.entry.ref}
        self._entries: dict[str, StoredEntry | None] = {start.entry.key: start}
        self._named = cache(lambda ref, connection: entries_named(catalog.scope, ref, connection))
        self._made_from = cache(lambda key: made_from(catalog.scope, self._refs[key], self.entry(key)))

    def entry(self, key: str) -> StoredEntry | None:
        if key not in self._entries:
            named = self._named(self._refs[key], key.partition("/")[0])
            self._entries[key] = named.get(key) or self._catalog.entry(key)
        return self._entries[key]

    def sources(self, place: Place) -> Iterator[tuple[Place, bool]]:
        return self._resolved(place, self._made_from(place[0]))

    def sources_met(self, place: Place) -> Iterator[tuple[Place, bool]]:
        """Less those that cannot be a table met so far, which saves looking each one up."""
        met = {ref.table.lower() for ref in self._refs.values()}
        stems = tuple(name.partition("*")[0] for name in met if "*" in name)
        names = ((ref, ref.table.lower()) for ref in self._made_from(place[0]))
        return self._resolved(
            place, [ref for ref, name in names if name in met or "*" in name or name.startswith(stems)]
        )

    def _resolved(self, place: Place, refs: Iterable[TableRef]) -> Iterator[tuple[Place, bool]]:
        reader = self.entry(place[0])
        for ref in refs:
            by_job = not (reader and ref in reader.entry.reads)
            found = self._named(ref, (reader or self._start).connection)
            for key, source in found.items() if found else [(str(ref), None)]:
                self._entries[key] = source
                yield self._place(source.entry.ref if source else ref, key), by_job

    def readers(self, place: Place) -> Iterator[tuple[Place, bool]]:
        source = self._refs[place[0]]
        for ref, key in direct_readers(self._scope, source, views_only=False):
            yield self._place(ref, key), False
        for ref, key, cataloged in written_from(self._scope, source, place[0].partition("/")[0]):
            if not cataloged:
                self._entries[key] = None
            yield self._place(ref, key), True

    def notes(self, nodes: Iterable[Node]) -> Iterator[str]:
        depths = {node.key: node.depth for node in nodes}
        above = [key for key, depth in depths.items() if depth <= 0]
        for key in above:
            if (stored := self.entry(key)) and stored.entry.lineage_error:
                yield f"{key}: {stored.entry.lineage_error}"
        yield from doubted_readers(self._scope, [key for key in depths if depths[key] >= 0], told=above)

    def _place(self, ref: TableRef, key: str) -> Place:
        self._refs[key] = ref
        return key, ""
