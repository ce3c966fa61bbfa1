"""Questions about one key, and what to say when the catalog does not know it."""

from dataclasses import replace
from datetime import datetime

from bqkeep.model.errors import NotFoundError
from bqkeep.model.graphs import Graph
from bqkeep.model.inventory import DELETED
from bqkeep.model.results import Change, DatasetDetails, Lineage, TableDetails, table_details
from bqkeep.store import connections, entries
from bqkeep.store.column_breaks import with_breaks
from bqkeep.store.column_graph import ColumnGraph, Trace
from bqkeep.store.column_lineage import field_lineage, with_columns
from bqkeep.store.figures import with_figures, without_figures
from bqkeep.store.history import ChangeQuery, list_changes
from bqkeep.store.job_usage import usage_of
from bqkeep.store.kept_values import latest_profile
from bqkeep.store.lineage import lineage
from bqkeep.store.moments import moment_in
from bqkeep.store.neighbourhood import neighbourhood
from bqkeep.store.scope import Scope, split_table_key

_TIMELINE_LENGTH = 10


def details_of(scope: Scope, key: str, at: datetime | None, trace: Trace) -> TableDetails | DatasetDetails:
    stored = entries.find_entry(scope, key, at)
    if stored is None and (dataset := entries.find_dataset(scope, key.rstrip("/"), at)):
        own = ChangeQuery(dataset.key, until=at, limit=_TIMELINE_LENGTH, of_datasets=True)
        return replace(dataset, timeline=tuple(list_changes(scope, own)))
    stored = stored or entries.find_entry_of_field(scope, key, at)
    if stored is None:
        raise _not_found(scope, key, at)
    scope = replace(scope, as_of=at)
    timeline = list_changes(scope, ChangeQuery(stored.entry.key, until=at, limit=_TIMELINE_LENGTH))
    details = table_details(stored.entry, stored.state, stored.deleted)
    if at is None:
        details = with_figures(scope, stored, details, split_table_key(key)[1])
    else:
        details = _thinned(details) if stored.thinned else without_figures(details)
    return replace(
        details,
        timeline=tuple(with_breaks(scope, trace, timeline)),
        profile=latest_profile(scope, stored, at),
        usage=usage_of(scope, stored, at),
    )


def _thinned(details: TableDetails) -> TableDetails:
    unknown = replace(
        details, rows=None, bytes=None, long_term_bytes=None, streaming_buffer=None, shards=None
    )
    expires = None if details.shards else details.expires
    return replace(unknown, created=None, modified=None, expires=expires, thinned=True)


def changes_of(scope: Scope, query: ChangeQuery, trace: Trace) -> list[Change]:
    found = list_changes(scope, query)
    if query.prefix and not found and not entries.is_known(scope, query.prefix):
        raise _not_found(scope, query.prefix)
    return with_breaks(scope, trace, found)


def lineage_of(scope: Scope, key: str, trace: Trace, *, columns: bool) -> Lineage:
    return _lineage(ColumnGraph(scope, trace), *table_or_field(scope, key), columns=columns)


def drawn_lineage_of(
    scope: Scope, key: str, trace: Trace, most: int, *, columns: bool
) -> tuple[Lineage, Graph]:
    """With its `most` nearest relatives on each side as a graph. The SQL is followed once for both."""
    graph, (stored, path) = ColumnGraph(scope, trace), table_or_field(scope, key)
    return _lineage(graph, stored, path, columns=columns), neighbourhood(graph, stored, path, most)


def _lineage(graph: ColumnGraph, stored: entries.StoredEntry, path: str | None, *, columns: bool) -> Lineage:
    if path is not None:
        return field_lineage(graph, stored, path)
    found = lineage(graph.scope, stored)
    return with_columns(graph, stored, found) if columns else found


def table_or_field(scope: Scope, key: str) -> tuple[entries.StoredEntry, str | None]:
    """The entry of a key at the scope's moment, and the path if it is a field's."""
    if stored := entries.find_entry(scope, key, scope.as_of):
        return stored, None
    if stored := entries.find_entry_of_field(scope, key, scope.as_of):
        return stored, key.rpartition("/")[2]
    raise _not_found(scope, key, scope.as_of)


def _was_dropped(scope: Scope, key: str) -> bool:
    table, _, path = key.rpartition("/")
    changes = (
        list_changes(scope, ChangeQuery(table, breaking=True)) if entries.find_entry(scope, table) else ()
    )
    return any(
        one.what == "field_removed" and one.path == path for change in changes for one in change.details
    )


def _not_found(scope: Scope, key: str, at: datetime | None = None) -> NotFoundError:
    reason = "The catalog has nothing under this key."
    code = key.partition("/")[0]
    if code not in scope.codes and any(known.code == code for known in connections.registrations(scope.db)):
        reason = f"The connection {code} is retired: no connection file has that code."
        remedy = f"Put its file back to see its history, or erase that with `bqkeep forget {code}`."
    elif not scope.codes:
        remedy = "It is empty: run `bqkeep scan`, or check --home."
    elif at and entries.is_known(scope, key):
        stored = entries.find_entry(scope, key)
        was_dropped = stored and moment_in(replace(scope, as_of=at), stored.id).absent == DELETED
        reason = "It had been dropped by that time." if was_dropped else "No scan had seen this at that time."
        remedy = f"`bqkeep changes {key}` tells when it was there."
    elif at and entries.find_entry(scope, table := key.rpartition("/")[0], at):
        reason = "Its table had no such column at that time."
        remedy = f"`bqkeep changes {table} --kind schema` tells when its columns came and went."
    elif entries.is_known(scope, key):
        reason, remedy = "This is not the key of a table.", f"`bqkeep ls {key}` lists the tables under it."
    elif _was_dropped(scope, key):
        reason = "This column has been dropped."
        remedy = f"`bqkeep changes {key.rpartition('/')[0]} --breaking` tells who did it, and what it breaks."
    elif nearest := entries.nearest_keys(scope, key):
        remedy = f"Did you mean {' or '.join(nearest)}?"
    else:
        remedy = "Keys are case-sensitive. Look for it with `bqkeep search` or `bqkeep ls`."
    return NotFoundError(key, "not_found", reason, remedy)
