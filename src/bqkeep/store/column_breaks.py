"""What a breaking change breaks, of all that is downstream of it today."""

import re
from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from datetime import timedelta
from weakref import WeakKeyDictionary

from sqlalchemy import Engine

from bqkeep.model.fields import Schema, walk
from bqkeep.model.results import Breaks, Change
from bqkeep.store.column_graph import ColumnGraph, Step, Trace
from bqkeep.store.entries import StoredEntry, find_entry
from bqkeep.store.scope import Scope
from bqkeep.store.states import state_of

_MOST_KNOWN = 5000
# For each open catalog, its state and what changes break in that state.
_KNOWN = WeakKeyDictionary[Engine, tuple[Hashable, dict[Hashable, Breaks]]]()


@dataclass
class _Harm:
    """What a change does to one table.

    `changed` are the paths that are gone or different, so that SQL which names one fails; `fed` are those
    that come from such a path. If it is `unreadable`, every query of it fails.
    """

    changed: set[str] = field(default_factory=set)
    fed: set[str] = field(default_factory=set)
    unreadable: bool = False

    def add(self, more: "_Harm") -> bool:
        """Returns whether any of it was new."""
        new = more.unreadable > self.unreadable or not (more.changed <= self.changed and more.fed <= self.fed)
        self.changed |= more.changed
        self.fed |= more.fed
        self.unreadable |= more.unreadable
        return new


def with_breaks(scope: Scope, trace: Trace, changes: list[Change]) -> list[Change]:
    if not any(change.breaking for change in changes):
        return changes
    graph, known = ColumnGraph(scope, trace), _known_breaks(scope)

    def with_own(change: Change) -> Change:
        # A table that came back has two changes of one id: its creation, and how its schema differs.
        asked = change.id, change.kind, frozenset(scope.codes), scope.as_of
        if asked not in known:
            known[asked] = _breaks(graph, change)
        return replace(change, breaks=known[asked])

    return [with_own(change) if change.breaking else change for change in changes]


def _known_breaks(scope: Scope) -> dict[Hashable, Breaks]:
    """Following a change takes tens of milliseconds, and a page lists many. They stand until a job writes."""
    state = state_of(scope, ("scan", "usage"))
    then, known = _KNOWN.get(scope.db.engine, (None, {}))
    if then != state or len(known) > _MOST_KNOWN:
        known = {}
        _KNOWN[scope.db.engine] = state, known
    return known


def _breaks(graph: ColumnGraph, change: Change) -> Breaks:
    is_read = change.downstream or change.key.rpartition("/")[2] in graph.names_in_jobs
    start = graph.entry(change.key) if is_read else None
    if start is None:
        return Breaks()
    schemas = {change.key: _schema_before(graph.scope, start, change)}
    paths = {detail.path for detail in change.details if detail.breaking and detail.path}
    if change.kind == "deleted":
        paths = {path for path, _ in walk(schemas[change.key])}
    harms = {change.key: _Harm(paths, set(paths), unreadable=change.kind == "deleted")}
    needs_filter = any(
        detail.breaking and detail.what == "require_partition_filter" for detail in change.details
    )
    tables: set[str] = set()
    # An UPDATE or a MERGE names its target's columns without reading it as a source.
    writers = (step for step in graph.into(start) if step.people and step.named)
    changed = _Harm(paths)
    people = {person for step in writers if _fails(step, change.key, changed) for person in step.people}
    queue = deque([change.key])
    while queue:
        key = queue.popleft()
        source = graph.entry(key)
        for step in graph.out_of(source, live=True, schemas=schemas) if source else ():
            fails = _fails(step, key, harms[key]) or (
                needs_filter and key == change.key and _unfiltered(step, start)
            )
            if fails:
                people.update(step.people)
            if step.target is None or step.target == change.key:
                continue
            if fails:
                tables.add(step.target)
            more = _passed_on(step, key, harms[key], fails)
            if step.view_sql and step.complete and more.fed:
                schemas[step.target] = _with_columns_of(step, graph.entry(step.target))
            if harms.setdefault(step.target, _Harm()).add(more):
                queue.append(step.target)
    columns = (f"{key}/{path}" for key, harm in harms.items() if key != change.key for path in harm.fed)
    return Breaks(tuple(sorted(columns)), tuple(sorted(tables)), tuple(sorted(people)))


def _schema_before(scope: Scope, stored: StoredEntry, change: Change) -> Schema:
    """Today's schema no longer has a dropped column, and SQL written since may name newer ones."""
    earlier = find_entry(scope, change.key, change.time - timedelta(microseconds=1))
    return _joined((earlier or stored).entry.head.schema, stored.entry.head.schema)


def _with_columns_of(step: Step, view: StoredEntry | None) -> Schema:
    """The stored schema of a view that selects `*` may have lost the column as well."""
    declared = view.entry.head.schema if view else ()
    renamed = any(made.name not in step.columns for made in step.schema)
    return declared if renamed else _joined(step.schema, declared)


def _joined(old: Schema, new: Schema) -> Schema:
    added = {field.name.lower(): field for field in new}
    kept = tuple(
        replace(field, fields=_joined(field.fields, added.pop(field.name.lower(), field).fields))
        for field in old
    )
    return (*kept, *added.values())


def _fails(step: Step, key: str, harm: _Harm) -> bool:
    changed = {path.lower() for path in harm.changed}
    if harm.unreadable or any(table == key and path.lower() in changed for table, path in step.named):
        return True
    if step.complete:
        return False
    # Where the SQL was not all followed, its words decide.
    words = set(re.findall(r"\w+", (step.view_sql or "").lower()))
    return any(set(re.findall(r"\w+", path.rpartition(".")[2])) <= words for path in changed)


def _unfiltered(step: Step, table: StoredEntry) -> bool:
    """Whether it cannot be filtering on the column that splits the table."""
    partitioning = table.entry.head.partitioning
    if partitioning and partitioning.field:
        return (table.entry.key, partitioning.field) not in step.named
    return step.view_sql is not None and "_partition" not in step.view_sql.lower()


def _passed_on(step: Step, key: str, harm: _Harm, fails: bool) -> _Harm:
    """A view that fails cannot be read at all. A table whose job fails can, but what was fed goes stale.

    What selects `*` changes as its source does.
    """
    fed = set(step.fed_by(key, harm.fed))
    if fails:
        return _Harm(set(fed), fed, unreadable=step.view_sql is not None)
    changed = {path.lower() for path in harm.changed}
    same = {
        path
        for path in fed
        for table, source in step.columns[path]
        if table == key and source.lower() in changed and _last(source) == _last(path)
    }
    return _Harm(same, fed)


def _last(path: str) -> str:
    return path.rpartition(".")[2].lower()
