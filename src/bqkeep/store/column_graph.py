"""Which columns feed which, worked out when asked from stored SQL, schemas and jobs."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property

from sqlalchemy import select

from bqkeep.model.fields import Schema, walk
from bqkeep.model.flows import ColumnRef, Flow
from bqkeep.model.refs import DatasetRef, TableRef
from bqkeep.model.tables import VIEW_TYPES
from bqkeep.store.entries import StoredEntry
from bqkeep.store.job_flows import JobFlow, flows_from, flows_into
from bqkeep.store.lineage import entries_named, entry_of, takes_writes
from bqkeep.store.readers import direct_readers
from bqkeep.store.scope import Scope
from bqkeep.store.tables import shape_tables

# `sql.lineage.trace`, which the store may not import.
Trace = Callable[[str, DatasetRef, Callable[[TableRef], Schema | None]], Flow]
# A table's key, and a path in it.
Place = tuple[str, str]


@dataclass(frozen=True)
class Step:
    """A flow in the catalog's terms: that of a view, a snapshot, a clone or a job. `target` is a key."""

    target: str | None
    columns: Mapping[str, frozenset[Place]]
    named: frozenset[Place]
    complete: bool
    view_sql: str | None = None
    schema: Schema = ()
    people: tuple[str, ...] = ()

    def fed_by(self, key: str, paths: Iterable[str]) -> Iterator[str]:
        """The columns computed from any of these. One made of a whole struct has each field in it."""
        exact = {(key, path.lower()) for path in paths}
        or_within = exact | {(key, parent) for _, path in exact for parent in parents_of(path)}
        for path, sources in self.columns.items():
            wanted = exact if path in self._structs else or_within
            if any((table, source.lower()) in wanted for table, source in sources):
                yield path

    @cached_property
    def _structs(self) -> set[str]:
        return {parent for path in self.columns for parent in parents_of(path)}


def parents_of(path: str) -> list[str]:
    return [path[:at] for at, letter in enumerate(path) if letter == "."]


class ColumnGraph:
    """The steps into and out of each entry. It remembers its answers, so it lasts one question."""

    def __init__(self, scope: Scope, trace: Trace) -> None:
        self.scope, self._trace = scope, trace
        self._entries: dict[str, StoredEntry | None] = {}
        self._named = cache(self._find_named)
        self._readers = cache(lambda ref, views_only: list(direct_readers(scope, ref, views_only)))
        self._jobs_from = cache(lambda ref, writing: flows_from(scope, ref, writing=writing))
        self._jobs_into = cache(lambda ref: flows_into(scope, ref))
        self._views: dict[tuple[str, tuple[tuple[str, Schema], ...]], Step] = {}

    def entry(self, key: str) -> StoredEntry | None:
        if key not in self._entries:
            self._entries[key] = entry_of(self.scope, key)
        return self._entries[key]

    def into(self, stored: StoredEntry) -> list[Step]:
        """What makes an entry."""
        steps = [self._definition(stored, {})] if _is_derived(stored) else []
        if stored.entry.head.type not in VIEW_TYPES:
            steps += (self._job(job, stored.entry.key, stored) for job in self._jobs_into(stored.entry.ref))
        return steps

    def out_of(
        self,
        stored: StoredEntry,
        *,
        live: bool = False,
        writing: bool = False,
        schemas: Mapping[str, Schema] | None = None,
    ) -> Iterator[Step]:
        """What reads an entry; if `live`, no snapshot or clone; if `writing`, no job that writes nothing.

        `schemas`, by key, replace today's.
        """
        for key in dict.fromkeys(key for _, key in self._readers(stored.entry.ref, live)):
            if reader := self.entry(key):
                yield self._definition(reader, schemas or {})
        for job in self._jobs_from(stored.entry.ref, writing):
            for target in self._keys(job.flow.target, stored) if job.flow.target else [None]:
                if (written := self.entry(target) if target else None) is None or takes_writes(written):
                    yield self._job(job, target, stored)

    @cached_property
    def names_in_jobs(self) -> set[str]:
        """The bare name of each table that any job has touched."""
        return set(self.scope.db.scalars(select(shape_tables.c.name).distinct()))

    def _find_named(self, ref: TableRef, connection: str) -> dict[str, StoredEntry]:
        found = entries_named(self.scope, ref, connection)
        self._entries |= found
        return found

    def _job(self, job: JobFlow, target: str | None, near: StoredEntry) -> Step:
        columns = {path: self._places(sources, near) for path, sources in job.flow.columns.items()}
        return Step(target, columns, self._places(job.flow.named, near), job.flow.complete, people=job.people)

    def _definition(self, stored: StoredEntry, schemas: Mapping[str, Schema]) -> Step:
        entry, head = stored.entry, stored.entry.head
        if head.type not in VIEW_TYPES:
            return self._copy(stored)
        if head.legacy_sql or not head.view_sql:
            return Step(entry.key, {}, frozenset(), complete=False, view_sql=head.view_sql or "")
        read = [key for ref in entry.reads for key in self._named(ref, stored.connection)]
        asked = (entry.key, tuple((key, schemas[key]) for key in read if key in schemas))
        if asked not in self._views:

            def schema_of(ref: TableRef) -> Schema | None:
                # A wildcard has the schema of its newest table.
                found = list(self._named(ref, stored.connection).values())
                if not found or ref not in entry.reads:
                    return None
                newest = max(found, key=lambda one: str(one.entry.head.fingerprint.created)).entry
                return schemas.get(newest.key, newest.head.schema)

            flow = self._trace(head.view_sql, entry.ref.parent, schema_of)
            columns = {path: self._places(refs, stored) for path, refs in _as_declared(flow, head.schema)}
            named = self._places(flow.named, stored)
            # With `lineage.view.enabled` off, a view has no `reads`.
            if flow.reads and not entry.reads:
                columns, named = {}, frozenset()
            self._views[asked] = Step(entry.key, columns, named, flow.complete, head.view_sql, flow.schema)
        return self._views[asked]

    def _copy(self, stored: StoredEntry) -> Step:
        bases = [base for ref in stored.entry.reads for base in self._named(ref, stored.connection).values()]
        held = {
            path.lower(): (base.entry.key, path) for base in bases for path, _ in walk(base.entry.head.schema)
        }
        paths = [path for path, _ in walk(stored.entry.head.schema)]
        columns = {path: frozenset({held[path.lower()]}) for path in paths if path.lower() in held}
        return Step(stored.entry.key, columns, frozenset(), complete=len(columns) == len(paths))

    def _places(self, columns: Iterable[ColumnRef], near: StoredEntry) -> frozenset[Place]:
        return frozenset((key, column.path) for column in columns for key in self._keys(column.table, near))

    def _keys(self, table: TableRef, near: StoredEntry) -> list[str]:
        """A table outside the catalog has its full name as key."""
        return list(self._named(table, near.connection)) or [str(table)]


def _is_derived(stored: StoredEntry) -> bool:
    return stored.entry.head.type in VIEW_TYPES or bool(stored.entry.head.base_table)


def _as_declared(flow: Flow, schema: Schema) -> Iterator[tuple[str, frozenset[ColumnRef]]]:
    """A view's columns under its own names: those of `CREATE VIEW v (a, b)` are not in its SQL."""
    own, made = ({field.name.lower() for field in fields} for fields in (schema, flow.schema))
    # A view's stored schema does not follow its tables, so what a `*` brings may differ from it as well.
    new = [flow.columns[field.name] for field in flow.schema if field.name.lower() not in own]
    spelled = own.isdisjoint(made) or all(sources <= flow.named for sources in new)
    by_position = bool(new) and spelled and len(schema) == len(flow.schema)
    names = {old.name: new.name for old, new in zip(flow.schema, schema, strict=True)} if by_position else {}
    for path, sources in flow.columns.items():
        top, dot, rest = path.partition(".")
        yield names.get(top, top) + dot + rest, sources
