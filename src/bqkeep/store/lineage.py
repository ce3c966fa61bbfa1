"""Following what reads what. Names are matched to entries when asked, so the order of scans is no matter."""

from collections import deque
from collections.abc import Collection, Iterator

from sqlalchemy import ColumnElement, Row, func, select

from bqkeep.model.inventory import HIDDEN, OK
from bqkeep.model.refs import TableRef
from bqkeep.model.results import Lineage, Relative
from bqkeep.model.tables import VIEW_TYPES
from bqkeep.store.entries import StoredEntry, find_entry, select_stored, stored_entry
from bqkeep.store.job_flows import tables_fed, tables_feeding
from bqkeep.store.readers import datasets_named, direct_readers, is_read
from bqkeep.store.scope import Scope
from bqkeep.store.sqlite import among
from bqkeep.store.tables import datasets, entries, members, versions

_NAMED = 10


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
    doubted = entries_where(scope, scope.in_use(), entries.c.reads_in_doubt.is_(True), entries.c.state == OK)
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
    statement = select(members.c.name, members.c.entry, members.c.deleted).where(
        members.c.dataset_id == dataset.id, members.c.entry.is_not(None)
    )
    if not dataset.case_insensitive:
        statement = statement.where(
            (func.substr(members.c.name, 1, len(stem)) if wild else members.c.name) == stem
        )
    elif not wild:
        statement = statement.where(func.length(members.c.name) == len(stem))
    found = [row for row in scope.db.execute(statement) if is_read(read, row.name, dataset.case_insensitive)]
    living = [row for row in found if row.deleted is None or (scope.as_of and row.deleted > scope.as_of)]
    return {row.entry for row in (living if living or wild else found)}


def entries_where(scope: Scope, *conditions: ColumnElement[bool]) -> Iterator[StoredEntry]:
    """Each as it was last seen by the scope's moment, so dropped ones too."""
    if (moment := scope.as_of) is None:
        return map(stored_entry, scope.db.execute(select_stored().where(*conditions)))
    own = versions.alias()
    seen = select(own.c.id).where(own.c.entry_id == entries.c.id, own.c.valid_from <= moment)
    last = seen.order_by(own.c.valid_from.desc(), own.c.id.desc()).limit(1).scalar_subquery()
    rows = scope.db.execute(select_stored(any_version=True).where(*conditions, versions.c.id == last))
    return (stored_entry(row, None if row.valid_to and row.valid_to <= moment else moment) for row in rows)


def entry_of(scope: Scope, key: str) -> StoredEntry | None:
    """As it was last seen by the scope's moment."""
    stored = find_entry(scope, key, scope.as_of)
    if stored is None and scope.as_of and (later := find_entry(scope, key)):
        return next(entries_where(scope, entries.c.id == later.id), None)
    return stored


def entries_named(scope: Scope, ref: TableRef, connection: str) -> dict[str, StoredEntry]:
    """The entries that hold the table, or the tables, that `ref` names."""
    found: list[StoredEntry] = []
    for dataset in datasets_named(scope, ref.parent):
        held = among(entries.c.name, _holders(scope, dataset, ref.table))
        found += (
            one for one in entries_where(scope, datasets.c.id == dataset.id, held) if one.state != HIDDEN
        )
    found.sort(key=lambda source: source.entry.key)
    # Where two connections cover one project, stay in the reader's own.
    own = [source for source in found if source.connection == connection]
    return {source.entry.key: source for source in own or found}
