"""The protection that a view's or a family's fields inherit, as far as the catalog tells."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bqkeep.model.fields import walk
from bqkeep.model.refs import TableRef
from bqkeep.model.tables import VIEW_TYPES, Table
from bqkeep.model.upstream import Routine
from bqkeep.sql.protection import Protection
from bqkeep.store.entries import StoredEntry
from bqkeep.store.lineage import entries_named
from bqkeep.store.scope import Scope
from bqkeep.store.upstream import cataloged_tables


@dataclass(frozen=True)
class Inherited:
    """By each field's path, the protected column behind it. With a `doubt`, any field may have one."""

    fields: Mapping[str, str]
    doubt: str | None = None


@dataclass(frozen=True)
class _Cataloged:
    scope: Scope
    code: str

    def tables(self, ref: TableRef) -> Sequence[Table] | None:
        found = next(iter(entries_named(self.scope, ref, self.code).values()), None)
        return cataloged_tables(self.scope, found.connection, ref) if found else None

    def routine(self, ref: TableRef) -> Routine | None:
        return None


def inherited_protection(scope: Scope, stored: StoredEntry) -> Inherited:
    entry = stored.entry
    if not (entry.tagged_shards or _has_tags_behind(scope, stored)):
        return Inherited({})
    verdict = Protection(_Cataloged(scope, stored.connection)).of(entry.head, entry.tagged_shards)
    if verdict.doubt:
        return Inherited({}, verdict.doubt)
    return Inherited({path: field.protected_by for path, field in walk(verdict.schema) if field.protected_by})


def protected_through(scope: Scope, stored: StoredEntry) -> Mapping[str, str]:
    """By path. A field in doubt counts as protected, as it does for an export."""
    found = inherited_protection(scope, stored)
    if not found.doubt:
        return found.fields
    return {path: f"unknown: {found.doubt}" for path, _ in walk(stored.entry.all_fields)}


def _has_tags_behind(scope: Scope, start: StoredEntry) -> bool:
    """Most views have none, and then no SQL need be parsed."""
    waiting, seen = [start], set[TableRef]()
    while waiting:
        view = waiting.pop()
        for ref in set(view.entry.reads if view.entry.head.type in VIEW_TYPES else ()) - seen:
            seen.add(ref)
            for source in entries_named(scope, ref, view.connection).values():
                tables = (source.entry.head, *source.entry.tagged_shards)
                if any(field.protected for table in tables for _, field in walk(table.schema)):
                    return True
                waiting.append(source)
    return False
