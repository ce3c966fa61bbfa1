"""An open home: its catalog, its connections, and which of those are retired."""

import hashlib
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from bqkeep.config.connection import Connection
from bqkeep.config.home import (
    Loaded,
    connection_files,
    is_disabled,
    load_connections,
    locate_home,
    project_connection,
    read_code,
)
from bqkeep.config.private import make_private_folder
from bqkeep.model.errors import CatalogError, SettingsError
from bqkeep.model.times import Clock

# SQLAlchemy takes a quarter of a second to load, and an export has no use for it.
if TYPE_CHECKING:
    from bqkeep.config.kept_values.rules import ValuePolicy
    from bqkeep.store.catalog import Catalog
    from bqkeep.store.connections import Registration
    from bqkeep.store.scope import Scope


class Home:
    """Safe to share between threads. Settings are read afresh each time they are asked for."""

    def __init__(self, path: Path | str | None, clock: Clock, *, read_only: bool = False) -> None:
        self.path = locate_home(path)
        self.clock = clock
        self._read_only = read_only
        self._chosen = bool(path or os.environ.get("BQKEEP_HOME"))
        self._catalog: Catalog | None = None
        self._opening = threading.Lock()
        self._codes_by_digest: dict[str | None, str | None] = {}
        if self.path.exists() and not self.path.is_dir():
            raise SettingsError(
                str(self.path), "bad_home", "A home is a folder, and this is a file.", "Check --home."
            )

    @property
    def has_catalog(self) -> bool:
        return (self.path / "catalog.db").exists()

    def catalog(self) -> "Catalog":
        """Creates it if need be. Its profiles are first held to the settings as they are now."""
        catalog = self._open()
        self._review(catalog)
        return catalog

    @contextmanager
    def working(self, connections: Sequence[Connection]) -> Iterator["Catalog"]:
        """The catalog, for a job that may erase values. A job also knows the settings that are secrets."""
        from bqkeep.store.review import review_known

        catalog = self.catalog()
        review_known(catalog, connections)
        try:
            yield catalog
        finally:
            self._review(catalog)

    def _review(self, catalog: "Catalog") -> "dict[str, ValuePolicy]":
        from bqkeep.store.review import review_changed

        return review_changed(catalog, self.path)

    def _open(self) -> "Catalog":
        from bqkeep.store.catalog import Catalog

        with self._opening:
            if self._catalog is None and self._read_only:
                self._catalog = Catalog(self.path / "catalog.db", read_only=True)
            elif self._catalog is None:
                try:
                    make_private_folder(self.path)
                except OSError as error:
                    reason = f"The home cannot be created: {error.strerror}."
                    raise CatalogError(
                        str(self.path), "catalog_not_writable", reason, "Use another --home."
                    ) from None
                self._catalog = Catalog(self.path / "catalog.db")
            return self._catalog

    @contextmanager
    def reading(self) -> Iterator["Scope"]:
        """The catalog less its retired connections. Reading creates nothing: with no catalog, it is empty."""
        from bqkeep.store.catalog import Catalog
        from bqkeep.store.connections import registrations
        from bqkeep.store.scope import Scope

        if self._chosen and not self.path.exists():
            # "No changes" from a mistyped path would pass for good news.
            raise SettingsError(
                str(self.path), "bad_home", "There is no such folder.", "Check --home or BQKEEP_HOME."
            )
        catalog = self._open() if self.has_catalog or self._read_only else Catalog(None)
        unapplied = self._review(catalog)
        with catalog.read() as db:
            yield Scope(db, self._codes_in_use(registrations(db)), unapplied)

    def connections(
        self,
        codes: Sequence[str] = (),
        project: str | None = None,
        *,
        with_fileless: bool = False,
        sending: bool = False,
    ) -> Loaded:
        """Those that a job should run on. Raises SettingsError if that leaves none.

        `with_fileless` adds, unless some were picked, those that `--project` has put in the catalog.
        Only for `sending` is `report.notify` read, so that no other job needs its secrets.
        """
        if isinstance(codes, str):
            codes = [codes]
        if project is not None:
            if codes:
                raise SettingsError(
                    "--project", "bad_arguments", "It stands in place of -c.", "Give only one of them."
                )
            return self._project(project, sending)
        loaded = load_connections(self.path, codes, sending=sending)
        if with_fileless and not codes:
            extra = sorted(self._fileless_codes() - {connection.code for connection in loaded.connections})
            loaded = replace(loaded, connections=(*loaded.connections, *map(project_connection, extra)))
        if loaded.connections:
            return loaded
        if not loaded.problems:
            remedy = "Write one with `bqkeep init --project ID`, or give --project ID to this command."
            raise SettingsError(
                str(self.path), "no_connections", "This home has no enabled connection.", remedy
            )
        first = loaded.problems[0]
        error = SettingsError(first.object, first.code, first.reason, first.remedy)
        error.others = loaded.problems[1:]
        raise error

    def register(self, connection: Connection) -> None:
        """Note in the catalog where a connection comes from, so that its going can be noticed."""
        from bqkeep.store.connections import Registration, register

        file = connection.file
        name, digest = (file.name, _digest(file)) if file else (None, None)
        with self.catalog().write() as db:
            register(db, Registration(connection.code, connection.name, name, digest))

    def expected_codes(self) -> set[str]:
        """Those that `scan` should cover. A file whose code cannot be told goes by its own name."""
        known = self.registrations()
        by_file = {one.file: one.code for one in known}
        files = (file for file in connection_files(self.path) if not is_disabled(file))
        return {read_code(file) or by_file.get(file.name, file.name) for file in files} | {
            one.code for one in known if one.file is None
        }

    def left_out(self, picked: Sequence[str], loaded: Loaded) -> list[str]:
        """The cataloged connections, of those `picked` or of all, whose files did not load."""
        if not self.has_catalog:
            return []
        codes = self.expected_codes() - self._fileless_codes() - {one.code for one in loaded.connections}
        with self.reading() as scope:
            return sorted(codes & set(picked or scope.codes) & set(scope.codes))

    def registrations(self) -> "list[Registration]":
        from bqkeep.store.connections import registrations

        if not self.has_catalog:
            return []
        with self.reading() as scope:
            return registrations(scope.db)

    def close(self) -> None:
        with self._opening:
            if self._catalog:
                self._catalog.close()
            self._catalog = None

    def _project(self, project: str, sending: bool) -> Loaded:
        adhoc = project_connection(project)
        codes = {file: read_code(file) for file in connection_files(self.path)}
        if adhoc.code not in codes.values():
            for file, code in codes.items():
                if code is None and (file.stem == adhoc.code or file.name == self._file_of(adhoc.code)):
                    reason = f"This file may limit what is read of {project}, and its code cannot be read."
                    raise SettingsError(str(file), "bad_settings", reason, "Run `bqkeep check`.")
            return Loaded((adhoc,), ())
        # One code is one history, so the file that has this code decides what it means.
        loaded = self.connections([adhoc.code], sending=sending)
        if loaded.connections[0].project != project:
            reason = f"{loaded.connections[0].file} uses this code for something else."
            raise SettingsError(
                project, "duplicate_code", reason, "Write a connection file with another code."
            )
        return loaded

    def _file_of(self, code: str) -> str | None:
        """The name of the file that had this code at its last scan."""
        known = self.registrations()
        return next((one.file for one in known if one.code == code), None)

    def _fileless_codes(self) -> set[str]:
        return {known.code for known in self.registrations() if known.file is None}

    def _codes_in_use(self, known: Sequence["Registration"]) -> list[str]:
        """A connection retires when no file has its code. A file that cannot be read retires nothing."""
        files = {file: _digest(file) for file in connection_files(self.path)}
        unchanged = {(file.name, digest) for file, digest in files.items()}

        def in_use(connection: "Registration") -> bool:
            if connection.file is None or (connection.file, connection.file_digest) in unchanged:
                return True
            codes = {file.name: self._code_of(file, digest) for file, digest in files.items()}
            return connection.code in codes.values() or codes.get(connection.file, "") is None

        return [connection.code for connection in known if in_use(connection)]

    def _code_of(self, file: Path, digest: str | None) -> str | None:
        if digest not in self._codes_by_digest:
            self._codes_by_digest[digest] = read_code(file)
        return self._codes_by_digest[digest]


def _digest(file: Path) -> str | None:
    """Of the file's name, size and time, not its text: that may hold a password worth guessing at."""
    try:
        status = file.stat()
    except OSError:
        return None
    return hashlib.sha256(repr((file.name, status.st_size, status.st_mtime_ns)).encode()).hexdigest()
