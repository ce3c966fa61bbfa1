"""Following what reads what. Names are matched to entries when asked, so the order of scans is no matter."""

from collections import deque
from collections.abc import Collection, Iterator
from functools import cache
from typing import Any

from sqlalchemy import ColumnElement, Row, Select, Text, bindparam, func, select

from bqkeep.model.inventory import HIDDEN, OK
from bqkeep.model.refs import TableRef
from bqkeep.model.results import Lineage, Relative
from bqkeep.model.tables import VIEW_TYPES
from bqkeep.store.entries import StoredEntry, find_entry, select_stored, stored_entry
from bqkeep.store.job_flows import tables_fed, tables_feeding
from bqkeep.store.readers import datasets_named, direct_readers, is_read
from bqkeep.store.scope import Scope
from bqkeep.store.sqlite import among_bound
from bqkeep.store.tables import datasets, entries, members, versions

_NAMED = 10
# A walk asks for each table, and building a statement takes longer than running it.
_HELD = (datasets.c.id == bindparam("dataset")) & among_bound(entries.c.name, "names")
_BY_ID = entries.c.id == bindparam("id")
_IN_DOUBT = entries.c.reads_in_doubt.is_(True) & (entries.c.state == OK)


def lineage(scope: Scope, start: StoredEntry) -> Lineage:
    """What an entry reads and what reads it, nearest first. A table is once on a side, so cycles end."""
    upstream: list[Relative] = []
    notes: list[str] = []
    seen = {start.entry.key}
    queue: deque[tuple[TableRef, str, StoredEntry | None, int]] = deque(
        [(start.entry.ref, start.entry.key, start, 1)]
    )
    while queue:
        table, via, reader, depth = queue.popleft()
        if reader and reader.entry.lineage_error:
            notes.append(f"{via}: {reader.entry.lineage_error}")
        for ref in made_from(scope, table, reader):
            sources = entries_named(scope, ref, (reader or start).connection)
            for key, source in sources.items() if sources else [(str(ref), None)]:
                if key not in seen:
                    seen.add(key)
                    upstream.append(Relative(key, depth, via, cataloged=source is not None))
                    queue.append((source.entry.ref if source else ref, key, source, depth + 1))
    readers = tuple(downstream(scope, start.entry.ref, start.entry.key))
    notes += doubted_readers(scope, [start.entry.key, *(reader.key for reader in readers)], told=seen)
    return Lineage(start.entry.key, tuple(upstream), readers, tuple(notes))


def downstream(scope: Scope, ref: TableRef, key: str, *, views_only: bool = False) -> Iterator[Relative]:
    """What reads an entry. With `views_only`, nothing that holds rows of its own."""
    seen = {key}
    queue = deque([(ref, key, 1)])
    while queue:
        source, via, depth = queue.popleft()
        readers = [(*reader, True) for reader in direct_readers(scope, source, views_only)]
        if not views_only:
            readers += written_from(scope, source, key.partition("/")[0])
        for reader, reader_key, cataloged in readers:
            if reader_key not in seen:
                seen.add(reader_key)
                queue.append((reader, reader_key, depth + 1))
                yield Relative(reader_key, depth, via, cataloged)


def made_from(scope: Scope, ref: TableRef, stored: StoredEntry | None) -> list[TableRef]:
    """What an entry's definition reads, then what the jobs that write it do."""
    if stored and stored.entry.head.type in VIEW_TYPES:
        return list(stored.entry.reads)
    return [*(stored.entry.reads if stored else ()), *tables_feeding(scope, ref)]


def written_from(scope: Scope, ref: TableRef, connection: str) -> Iterator[tuple[TableRef, str, bool]]:
    """The tables that jobs write from one, with their keys, and whether they are cataloged."""
    for target in tables_fed(scope, ref):
        found = entries_named(scope, target, connection)
        yield from ((one.entry.ref, key, True) for key, one in found.items() if takes_writes(one))
        if not found:
            yield target, str(target), False


def takes_writes(stored: StoredEntry) -> bool:
    """Whether jobs that wrote to its name still count: it may have been dropped since, or made a view."""
    return stored.deleted is None and stored.entry.head.type not in VIEW_TYPES


def doubted_readers(scope: Scope, keys: Collection[str], told: Collection[str]) -> Iterator[str]:
    """One note on the views whose lineage may be short, and which may read one of `keys` for all we know."""
    names = {key.rpartition("/")[2].partition("*")[0].lower() for key in keys}
    doubted = (one for one in _entries_where(scope, _IN_DOUBT) if one.connection in scope.codes)
    views = []
    for view in sorted((one.entry for one in doubted if one.entry.lineage_error), key=lambda one: one.key):
        sql = (view.head.view_sql or "").lower()
        if view.key not in told and (
            view.reads_unnamed or not view.reads or any(name in sql for name in names)
        ):
            views.append(view.key)
    if views:
        more = f" and {len(views) - _NAMED:,} more" if len(views) > _NAMED else ""
        yield (
            "Its readers may be more than are shown: not all is known of what these views read: "
            f"{', '.join(views[:_NAMED])}{more}."
        )


def _holders(scope: Scope, dataset: Row[int, bool], read: str) -> set[str]:
    """The names of the entries with a table that `read` names. A dropped one counts if there is no other."""
    stem, wild = read.removesuffix("*"), read.endswith("*")
    rows = scope.db.execute(_members(wild, dataset.case_insensitive), {"dataset": dataset.id, "stem": stem})
    found = [row for row in rows if is_read(read, row.name, dataset.case_insensitive)]
    living = [row for row in found if row.deleted is None or (scope.as_of and row.deleted > scope.as_of)]
    return {row.entry for row in (living if living or wild else found)}


@cache
def _members(wild: bool, case_insensitive: bool) -> Select[Any]:
    """Those of a `dataset` that a `stem` may name."""
    stem = bindparam("stem", type_=Text)
    statement = select(members.c.name, members.c.entry, members.c.deleted).where(
        members.c.dataset_id == bindparam("dataset"), members.c.entry.is_not(None)
    )
    if not case_insensitive:
        return statement.where(
            (func.substr(members.c.name, 1, func.length(stem)) if wild else members.c.name) == stem
        )
    return statement if wild else statement.where(func.length(members.c.name) == func.length(stem))


def _entries_where(scope: Scope, condition: ColumnElement[bool], **bound: object) -> Iterator[StoredEntry]:
    """Each as it was last seen by the scope's moment, so dropped ones too."""
    then = scope.as_of
    for row in scope.db.execute(_last_seen(condition, past=bool(then)), bound | {"then": then}).all():
        yield stored_entry(row, None if then and row.valid_to and row.valid_to <= then else then)


@cache
def _last_seen(condition: ColumnElement[bool], *, past: bool) -> Select[Any]:
    if not past:
        return select_stored().where(condition)
    own = versions.alias()
    seen = select(own.c.id).where(own.c.entry_id == entries.c.id, own.c.valid_from <= bindparam("then"))
    last = seen.order_by(own.c.valid_from.desc(), own.c.id.desc()).limit(1).scalar_subquery()
    return select_stored(any_version=True).where(condition, versions.c.id == last)


def entry_of(scope: Scope, key: str) -> StoredEntry | None:
    """As it was last seen by the scope's moment."""
    stored = find_entry(scope, key, scope.as_of)
    if stored is None and scope.as_of and (later := find_entry(scope, key)):
        return next(_entries_where(scope, _BY_ID, id=later.id), None)
    return stored


def entries_named(scope: Scope, ref: TableRef, connection: str) -> dict[str, StoredEntry]:
    """The entries that hold the table, or the tables, that `ref` names."""
    found: list[StoredEntry] = []
    for dataset in datasets_named(scope, ref.parent):
        held = _entries_where(
            scope, _HELD, dataset=dataset.id, names=list(_holders(scope, dataset, ref.table))
        )
        found += (one for one in held if one.state != HIDDEN)
    found.sort(key=lambda source: source.entry.key)
    # Where two connections cover one project, stay in the reader's own.
    own = [source for source in found if source.connection == connection]
    return {source.entry.key: source for source in own or found}
