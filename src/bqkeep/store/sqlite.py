"""All that only SQLite has: how it is opened and locked, its errors, upserts and full-text search."""

import json
import os
import sqlite3
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

from sqlalchemy import (
    JSON,
    ColumnElement,
    Connection,
    Engine,
    Select,
    Table,
    bindparam,
    create_engine,
    event,
    func,
    literal_column,
    select,
    text,
)
from sqlalchemy.dialects.sqlite import Insert, insert
from sqlalchemy.pool import NullPool, QueuePool, StaticPool

from bqkeep.model.errors import CatalogError

_BUSY_SECONDS = 60
_PURGE_SECONDS = 10
# No one search of the index gives more candidates than this.
_MANY_MATCHES = 2000

SEARCH_COLUMNS = ("whole_name", "name", "place", "about", "field_names", "field_texts")
# An entry's row has its id. The rows of what it has lost, and of a dataset, have an id past these.
_SECTION = 2**40
LOSSES, DATASETS = _SECTION, 2 * _SECTION
# Their terms begin with a sign, so that seeking them does not merge the long lists of entries' terms.
_SIGNS = {LOSSES: "\u00a7", DATASETS: "\u00b6"}
_DATASET_OF_LOSS = "(SELECT dataset_id FROM entries WHERE entries.id = search.rowid - :start)"
_IN_USE = "datasets.connection IN (SELECT value FROM json_each(:codes))"
_MATCHES = (
    "FROM search CROSS JOIN entries ON entries.id = search.rowid "
    "CROSS JOIN datasets ON datasets.id = entries.dataset_id "
    f"WHERE search MATCH :search AND {_IN_USE}"
)
_EVERY_MATCH = "SELECT rowid AS id FROM search WHERE search MATCH :search"
_BY_RELEVANCE = "bm25(search, 20, 10, 1, 3, 4, 1)"
# Among names that match, bm25 would favour narrow tables, and it reads the index twice.
_SHORTEST_NAME = "length(entries.name)"
_SHORTEST_KEY = "length(datasets.key) + length(entries.name)"

_DAMAGED = (
    "catalog_damaged",
    "Restore it from a backup, or move it aside and scan again, which starts a new history.",
)
NOT_WRITABLE = (
    "catalog_not_writable",
    "Give this user write access to it and its folder, or use another --home.",
)
DISK_FULL = ("disk_full", "Free some space and run again; nothing already stored is lost.")
_FAULTS = {
    sqlite3.SQLITE_FULL: DISK_FULL,
    sqlite3.SQLITE_IOERR: ("disk_error", "Check that the disk has room and works, then run again."),
    sqlite3.SQLITE_BUSY: ("catalog_busy", "Another program is holding it. Run again when that has finished."),
    sqlite3.SQLITE_READONLY: NOT_WRITABLE,
    sqlite3.SQLITE_CANTOPEN: NOT_WRITABLE,
    sqlite3.SQLITE_PERM: NOT_WRITABLE,
}


def open_engine(path: Path | None) -> Engine:
    """An engine on the database at `path`; with none, on an empty one in memory."""
    pooling: dict[str, Any] = {"poolclass": QueuePool, "max_overflow": -1}
    if path is None:
        pooling = {"poolclass": StaticPool}
    elif is_read_only(path):
        # An immutable connection never notices a later scan by the catalog's owner, so none is kept.
        pooling = {"poolclass": NullPool}
    engine = create_engine("sqlite://", creator=lambda: _connect(path), **pooling)
    event.listen(engine, "begin", _begin)
    return engine


def open_untouched(path: Path) -> Engine:
    """An engine that changes no byte of the database or its log, and makes no file. See `unless_changed`."""

    def connect() -> sqlite3.Connection:
        options = "immutable=1"
        if _has_log(path):
            # A log that was copied without its index cannot be read until SQLite has made one.
            options = f"mode=ro&readonly_shm={int(Path(f'{path.resolve()}-shm').exists())}"
        uri = f"{path.resolve().as_uri()}?{options}"
        return sqlite3.connect(uri, _BUSY_SECONDS, uri=True, isolation_level=None, check_same_thread=False)

    engine = create_engine("sqlite://", creator=connect, poolclass=NullPool)
    event.listen(engine, "begin", _begin)
    return engine


@contextmanager
def unless_changed(path: Path) -> Iterator[None]:
    """Refuses what `open_untouched` read with no lock, if a writer has come and changed the file under it."""
    had_log, before = _has_log(path), stamp(path)
    reason = "A job wrote to the catalog while it was being read."
    changed = CatalogError(str(path), "catalog_changed", reason, "Ask again.")
    try:
        yield
    except CatalogError:
        # Opening a log fails while its writer makes or removes it.
        if stamp(path) != before:
            raise changed from None
        raise
    finally:
        # A log that is there keeps a reader safe, and stays for as long as it reads.
        if not (had_log and _has_log(path)) and stamp(path)[:1] != before[:1]:
            raise changed


def _has_log(path: Path) -> bool:
    """Whether the log has writes, or a program that may write has it open."""
    file = path.resolve()
    with suppress(FileNotFoundError):
        return Path(f"{file}-wal").stat().st_size > 0 or Path(f"{file}-shm").exists()
    return False


def is_read_only(path: Path) -> bool:
    return not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK))


def _connect(path: Path | None) -> sqlite3.Connection:
    uri = path.resolve().as_uri() if path else "file::memory:"
    if path and is_read_only(path) and not Path(f"{path}-wal").exists():
        # Even a reader of a WAL database makes files beside it, unless told that nobody is writing.
        # One who cannot write would leave them behind, and they would lock out the catalog's owner.
        uri += "?immutable=1"
    database = sqlite3.connect(uri, _BUSY_SECONDS, uri=True, isolation_level=None, check_same_thread=False)
    database.execute("PRAGMA foreign_keys = ON")
    # Under WAL, a power cut can then lose the last commits but cannot damage the file.
    database.execute("PRAGMA synchronous = NORMAL")
    # Values erased from profiles must not linger in free pages.
    database.execute("PRAGMA secure_delete = ON")
    return database


def back_up(path: Path, target: Path) -> None:
    """Write one consistent state to `target`, even while another program writes."""
    with closing(_connect(path)) as original, closing(sqlite3.connect(target)) as duplicate:
        original.backup(duplicate)


def stamp(path: Path) -> list[tuple[int, int]]:
    """What differs once the database has been written to."""
    found = []
    for file in (path, Path(f"{path}-wal")):
        with suppress(FileNotFoundError):
            status = file.stat()
            found.append((status.st_size, status.st_mtime_ns))
    return found


def _begin(db: Connection) -> None:
    # A writer takes its lock at once: upgrading a read lock fails without waiting.
    db.exec_driver_sql("BEGIN IMMEDIATE" if db.get_execution_options().get("writing") else "BEGIN")


def let_readers_work_during_writes(engine: Engine) -> None:
    with closing(engine.raw_connection()) as database:
        database.execute("PRAGMA journal_mode = WAL")


def ask_for_purge(db: Connection) -> None:
    """The request commits with the erasure, so a process that is killed leaves it for the next."""
    db.exec_driver_sql(f"PRAGMA user_version = {purges_due(db) + 1}")


def purges_due(db: Connection) -> int:
    return int(db.exec_driver_sql("PRAGMA user_version").scalar_one())


def purge(path: Path) -> bool:
    """Clear the file and its log of erased rows. False if a reader of an older state is in the way."""
    with closing(_connect(path)) as database:
        database.execute(f"PRAGMA busy_timeout = {_PURGE_SECONDS * 1000}")
        due = database.execute("PRAGMA user_version").fetchone()
        # secure_delete misses the copies that rows leave behind when they move between pages.
        database.execute("VACUUM")
        if database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            return False
        database.execute("BEGIN IMMEDIATE")
        if database.execute("PRAGMA user_version").fetchone() == due:
            database.execute("PRAGMA user_version = 0")
        database.execute("COMMIT")
    return True


def explain(path: Path | None, error: BaseException) -> CatalogError:
    code, remedy = _FAULTS.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, _DAMAGED)
    if path and os.access(path, os.F_OK) and not os.access(path, os.R_OK):
        code, remedy = "catalog_not_readable", "It is private until its owner shares it, as with chmod g+r."
    return CatalogError(str(path), code, f"The catalog cannot be used: {error}.", remedy)


DriverError = sqlite3.DatabaseError


def upsert(db: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Insert, or replace the given columns of the row with the same primary key."""
    if rows:
        db.execute(_upsert(table, tuple(rows[0])), list(rows))


@cache
def _upsert(table: Table, names: tuple[str, ...]) -> Insert:
    statement = insert(table)
    keys = [column.name for column in table.primary_key]
    changed = {name: statement.excluded[name] for name in names if name not in keys}
    return statement.on_conflict_do_update(index_elements=keys, set_=changed)


def insert_rows(db: Connection, table: Table, rows: Sequence[tuple[Any, ...]], *, replace: bool) -> int:
    """Takes the driver's own values, for speed. Returns how many rows were written."""
    values = ", ".join("?" * len(table.columns))
    statement = f"INSERT OR {'REPLACE' if replace else 'IGNORE'} INTO {table.name} VALUES ({values})"
    return db.exec_driver_sql(statement, list(rows)).rowcount if rows else 0


def among(column: ColumnElement[Any], values: Iterable[str | int]) -> ColumnElement[bool]:
    """`column IN (...)` for any number of values; bound one by one, values run out at 32,766."""
    return column.in_(_each(json.dumps(list(values))))


def among_bound(column: ColumnElement[Any], name: str) -> ColumnElement[bool]:
    """`among`, for a statement that is built once. The parameter `name` is a list."""
    return column.in_(_each(bindparam(name, type_=JSON)))


def _each(array: object) -> Select[Any]:
    return select(literal_column("value")).select_from(func.json_each(array))


def fits_glob(column: ColumnElement[str], glob: str) -> ColumnElement[bool]:
    return column.bool_op("GLOB")(glob)


def last_id(db: Connection, table: Table) -> int:
    """The highest id that an AUTOINCREMENT table ever had."""
    return db.scalar(text("SELECT seq FROM sqlite_sequence WHERE name = :name"), {"name": table.name}) or 0


def create_search_index(db: Connection) -> None:
    # The text arrives already split and folded, so the plainest tokenizer will do.
    db.execute(
        text(f"CREATE VIRTUAL TABLE search USING fts5({', '.join(SEARCH_COLUMNS)}, tokenize = 'ascii')")
    )


def index_rows(db: Connection, rows: Sequence[Mapping[str, Any]]) -> None:
    """Add to the search index. Each row has an `id` and the SEARCH_COLUMNS."""
    if rows:
        values = ", ".join(f":{column}" for column in SEARCH_COLUMNS)
        statement = (
            f"INSERT OR REPLACE INTO search (rowid, {', '.join(SEARCH_COLUMNS)}) VALUES (:id, {values})"
        )
        db.execute(text(statement), [row if row["id"] < _SECTION else _signed(row) for row in rows])


def _signed(row: Mapping[str, Any]) -> dict[str, Any]:
    sign = _SIGNS[row["id"] - row["id"] % _SECTION]
    terms = {column: " ".join(sign + term for term in row[column].split()) for column in SEARCH_COLUMNS}
    return {**row, **terms}


def unindex_rows(db: Connection, ids: Sequence[int]) -> None:
    if ids:
        db.execute(text("DELETE FROM search WHERE rowid = :id"), [{"id": row_id} for row_id in ids])


def rebuild_search_index(db: Connection) -> None:
    """Rebuild the index, whose segments keep the words of deleted rows until they are merged."""
    db.execute(text("INSERT INTO search (search) VALUES ('rebuild')"))


def has_rows(db: Connection, start: int) -> bool:
    """Whether the index has any of the LOSSES, or of the DATASETS."""
    statement = text("SELECT 1 FROM search WHERE rowid > :start AND rowid < :end LIMIT 1")
    return bool(db.scalar(statement, {"start": start, "end": start + _SECTION}))


def matching_entries(
    db: Connection,
    words: Sequence[str],
    exact_field: str,
    codes: Iterable[str],
    limit: int,
    favourites: Callable[[bool], Collection[int]],
) -> list[int]:
    """Ids of up to `limit` entries from each of several searches, and as many of the favourites that match.

    `words` hold only letters and digits, and `exact_field` is one term; `codes` are the connections to
    search. `favourites` gives ids, best first, and is told whether names are being matched.
    """
    search = _Search(db, words, json.dumps(list(codes)), limit, favourites)
    search.take(f'whole_name : "{"".join(words)}"', _SHORTEST_NAME)
    search.take(f'whole_name : "{exact_field}"', _SHORTEST_KEY)
    # Nothing outranks a whole name.
    if len(search.found) >= limit:
        return list(search.found)
    if len(words) > 1:
        # Several words usually match few entries, and then none need be ranked to choose among them.
        if (few := search.all_if_few()) is not None:
            return list(search.found.union(few))
        search.take(f'field_names : "{"".join(words)}"', _SHORTEST_KEY)
    whole = search.take(f"name : ({search.every_word})", _SHORTEST_NAME)
    # Of several words, one may only begin a word of a name that is the better match for being short.
    begun = (
        search.take(f"name : ({search.every_prefix})", _SHORTEST_NAME) if whole < limit or words[1:] else 0
    )
    # The rest is slow to find, and ranks below whole words in a table's name.
    if whole < limit:
        search.take(f'field_names : "{" ".join(words)}"')
        if search.has_room:
            search.take(search.every_word)
        if search.has_room and begun < limit:
            search.take(search.every_prefix)
    return list(search.found)


def matching_others(
    db: Connection, start: int, words: Sequence[str], exact_field: str, codes: Iterable[str], limit: int
) -> list[int]:
    """As `matching_entries`, among the LOSSES or the DATASETS. The newest in live datasets first."""
    parent = "search.rowid - :start" if start == DATASETS else _DATASET_OF_LOSS
    statement = text(
        "SELECT id FROM (SELECT search.rowid - :start AS id, datasets.state FROM search "
        f"CROSS JOIN datasets ON datasets.id = {parent} WHERE search MATCH :search "
        f"AND {_IN_USE} AND datasets.state != 'hidden' ORDER BY search.rowid DESC LIMIT {_MANY_MATCHES}) "
        "ORDER BY state = 'deleted', id DESC LIMIT :limit"
    )
    values, sign = {"start": start, "codes": json.dumps(list(codes)), "limit": limit}, _SIGNS[start]
    begun = " AND ".join(f'"{sign}{word}"*' for word in words)
    found = db.scalars(statement, values | {"search": begun}).all()
    if len(found) == limit:
        whole = f'whole_name : ("{sign}{"".join(words)}" OR "{sign}{exact_field}")'
        for closer in (whole, f"{{name field_names}} : ({begun})"):
            found = [*found, *db.scalars(statement, values | {"search": closer})]
    return list(dict.fromkeys(found))


@dataclass
class _Search:
    db: Connection
    words: Sequence[str]
    codes: str
    limit: int
    favourites: Callable[[bool], Collection[int]]
    found: set[int] = field(default_factory=set)
    # Looser searches cost the most, and add little once a stricter one has many matches.
    has_room: bool = True

    @property
    def every_word(self) -> str:
        return " AND ".join(f'"{word}"' for word in self.words)

    @property
    def every_prefix(self) -> str:
        """One letter begins too many words to seek beside others. The caller judges each match."""
        telling = [word for word in self.words if len(word) > 1 or not word.isascii() or word.isdigit()]
        return " AND ".join(f'"{word}"*' for word in telling or self.words)

    def all_if_few(self) -> list[int] | None:
        """Every match, unless there are more than the ranked searches could give between them."""
        most = 4 * self.limit
        first = partial(self._ids, f"SELECT entries.id {_MATCHES} LIMIT {most + 1}")
        # Prefixes cost ten times what whole words do, so those show first whether there are too many.
        # If a word is only begun, the columns that are not of fields show it, at a fifth of the cost.
        if len(first(self.every_word) or first(f"{{name place about}} : ({self.every_prefix})")) > most:
            return None
        ids = first(self.every_prefix)
        return None if len(ids) > most else ids

    def take(self, search: str, rank: str = _BY_RELEVANCE) -> int:
        """Adds the best matches to those found, and returns how many there are, up to a bound."""
        # Seeking a prefix costs more than sorting all its matches, so it is not sought a second time.
        most = -1 if "*" in search else _MANY_MATCHES
        ids = self._ids(f"SELECT entries.id {_MATCHES} ORDER BY {rank}, entries.id LIMIT {most}", search)
        count = min(len(ids), _MANY_MATCHES)
        self.found.update(ids[: min(self.limit, count)])
        self.has_room &= count < _MANY_MATCHES
        if count > min(self.limit, _MANY_MATCHES - 1) and (
            favourites := self.favourites(rank == _SHORTEST_NAME)
        ):
            matching = set(self._ids(_EVERY_MATCH, search) if len(ids) == most else ids)
            self.found.update(islice(filter(matching.__contains__, favourites), self.limit))
        return count

    def _ids(self, query: str, search: str) -> list[int]:
        """Read as one value, since there may be 100,000."""
        statement = text(f"SELECT json_group_array(id) FROM ({query})")
        return list(json.loads(self.db.scalar(statement, {"search": search, "codes": self.codes})))
