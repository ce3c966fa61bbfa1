"""Opening the catalog database: its format version, and transactions on it."""

import json
import shlex
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import ValidationError
from sqlalchemy import Connection, inspect, text
from sqlalchemy.exc import DatabaseError

from bqkeep.config.private import close_if_public
from bqkeep.model.errors import CatalogError
from bqkeep.store import search_index, sqlite
from bqkeep.store.tables import metadata

# The Alembic revisions, oldest first. Listed here so that opening a current catalog does not load Alembic.
FORMATS = ("0001", "0002", "0003", "0004", "0005")


class Catalog:
    """A catalog at `path`, created or upgraded as needed. With no path it is empty and lives in memory.

    One of an older format that this user may not write is read from an upgraded temporary copy.
    One that is opened `read_only` is never written, nor is anything beside it, so it must be current.
    """

    def __init__(self, path: Path | None, *, read_only: bool = False) -> None:
        self.path = path
        self._read_only = read_only
        self._engine = sqlite.open_untouched(path) if path and read_only else sqlite.open_engine(path)
        # Our own threads queue here; SQLite would have them poll.
        self._writing = threading.RLock()
        self._upgraded: _Upgraded | None = None
        if path is None:
            with self.write() as db:
                metadata.create_all(db)
                sqlite.create_search_index(db)
            return
        if read_only:
            return
        # SQLite would follow the umask. It gives the files beside a database the database's own mode.
        with suppress(OSError):
            path.resolve().touch(0o600, exist_ok=False)
        self._make_current(path)
        # One that cannot be written now is still searched, by the index that it has.
        with suppress(CatalogError):
            self._refill_search_index()

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """One consistent state, whatever a scan commits meanwhile."""
        if self._read_only and self.path:
            with self._reading_untouched(self.path) as db:
                yield db
            return
        upgraded = self._current_upgraded()
        with self._explained(), (upgraded.catalog if upgraded else self)._engine.begin() as db:
            yield db

    @contextmanager
    def write(self) -> Iterator[Connection]:
        if self._read_only or self._current_upgraded():
            code, remedy = sqlite.NOT_WRITABLE
            raise CatalogError(str(self.path), code, "The catalog is read-only.", remedy)
        with (
            self._writing,
            self._explained(),
            self._engine.connect() as db,
            db.execution_options(writing=True).begin(),
        ):
            yield db

    @property
    def writable(self) -> bool:
        return self.path is not None and not self._read_only and not sqlite.is_read_only(self.path)

    def purge(self) -> None:
        """Clear the file of whatever was erased. After a CatalogError that is still due."""
        if self.path is None or not self.writable:
            return
        with self.read() as db:
            if not sqlite.purges_due(db):
                return
        with self._writing, self._explained():
            if not sqlite.purge(self.path):
                reason = "Another program is reading the catalog as it was."
                raise CatalogError(str(self.path), "catalog_busy", reason, "Let it finish.")

    def close(self) -> None:
        self._engine.dispose()
        self._upgraded = None

    @contextmanager
    def _reading_untouched(self, path: Path) -> Iterator[Connection]:
        """The format is checked each time, since the file may have been upgraded or replaced."""
        remedy = "Run `bqkeep scan`, or check --home."
        empty = CatalogError(str(path), "no_catalog", "No scan has made this catalog yet.", remedy)
        if not path.exists():
            raise empty
        with sqlite.unless_changed(path), self._explained(), self._engine.begin() as db:
            if (found := self._format(db)) is None:
                raise empty
            if found != FORMATS[-1]:
                reason = f"The catalog has the older format {found}, and is open only for reading."
                remedy = f"Upgrade it, by running `bqkeep ls --home {shlex.quote(str(path.parent))}` once."
                raise CatalogError(str(path), "older_format", reason, remedy)
            yield db

    def _make_current(self, path: Path) -> None:
        stamp = sqlite.stamp(path)
        with self._explained(), self._engine.begin() as db:
            found = self._format(db)
        if found == FORMATS[-1]:
            self._upgraded = None
        elif sqlite.is_read_only(path):
            with self._explained():
                self._upgraded = _Upgraded(path, stamp)
        else:
            self._upgraded = None
            if found == "0001":
                # That format's release made it under the umask.
                for suffix in ("", "-wal", "-shm"):
                    close_if_public(Path(f"{path}{suffix}"))
            self._upgrade()

    def _refill_search_index(self) -> None:
        with self.read() as db:
            outdated = search_index.is_outdated(db)
        if outdated and self.writable:
            with self.write() as db:
                search_index.index_all(db)

    def _current_upgraded(self) -> "_Upgraded | None":
        """The catalog's owner may have written to it, or upgraded it, since the copy was made."""
        if self._upgraded and self.path:
            with self._writing:
                if self._upgraded and self._upgraded.stamp != sqlite.stamp(self.path):
                    self._make_current(self.path)
        return self._upgraded

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except DatabaseError as error:
            raise sqlite.explain(self.path, error.orig or error) from None
        except (sqlite.DriverError, json.JSONDecodeError, ValidationError) as error:
            raise sqlite.explain(self.path, error) from None

    def _format(self, db: Connection) -> str | None:
        names = inspect(db).get_table_names()
        if not names:
            return None
        if not {"alembic_version", "connections", "entries"} <= set(names):
            raise CatalogError(
                str(self.path),
                "not_a_catalog",
                "This database is not a bqkeep catalog.",
                "Move it aside, or use another --home.",
            )
        revision: str | None = db.scalar(text("SELECT version_num FROM alembic_version"))
        if revision not in FORMATS:
            raise CatalogError(
                str(self.path),
                "newer_format",
                f"The catalog has format {revision}, and this bqkeep reads up to {FORMATS[-1]}.",
                "Upgrade bqkeep. The catalog was left as it is.",
            )
        return revision

    def _upgrade(self) -> None:
        from alembic import command
        from alembic.config import Config

        with self._explained():
            sqlite.let_readers_work_during_writes(self._engine)
        # Alembic keeps its context in module globals.
        with _MIGRATING, self.write() as db:
            config = Config(attributes={"connection": db})
            config.set_main_option("script_location", "bqkeep.store:migrations")
            command.upgrade(config, FORMATS[-1])


class _Upgraded:
    """An upgraded copy in a private folder, which goes when nobody reads it any more."""

    def __init__(self, path: Path, stamp: object) -> None:
        self.stamp = stamp
        try:
            folder = tempfile.mkdtemp(prefix="bqkeep-catalog-")
        except OSError as error:
            reason = (
                f"The catalog is read-only and of an older format, and no copy can be made: {error.strerror}."
            )
            remedy = "Set TMPDIR to a folder with room, or have its owner run any bqkeep command on it."
            raise CatalogError(str(path), "catalog_not_writable", reason, remedy) from None
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        sqlite.back_up(path, Path(folder, path.name))
        self.catalog = Catalog(Path(folder, path.name))
        weakref.finalize(self, self.catalog.close)


_MIGRATING = threading.Lock()
