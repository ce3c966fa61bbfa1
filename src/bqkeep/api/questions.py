"""The half of Keep that asks the catalog. It calls nothing, and the store loads on first use."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self, overload

from bqkeep.api.home import Home
from bqkeep.model.changes import KINDS
from bqkeep.model.errors import Problem, SettingsError
from bqkeep.model.results import (
    Change,
    DatasetDetails,
    FieldSummary,
    Lineage,
    SearchResult,
    TableDetails,
    TableSummary,
)
from bqkeep.model.times import Clock, parse_time, utc_now
from bqkeep.sql.lineage import trace

if TYPE_CHECKING:
    from bqkeep.store.history import ChangeQuery
    from bqkeep.store.readership import ReadershipCache

Time = str | datetime

_MOST_GLOBS = 500


class Questions:
    """An open home, and what can be asked of its catalog."""

    def __init__(
        self, home: Path | str | None = None, *, clock: Clock = utc_now, read_only: bool = False
    ) -> None:
        """One that is `read_only` never writes to the catalog, even to upgrade it."""
        self._home = Home(home, clock, read_only=read_only)

    @property
    def home(self) -> Path:
        return self._home.path

    def now(self) -> datetime:
        return self._home.clock()

    def close(self) -> None:
        self._home.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @overload
    def ls(
        self,
        prefix: str | None = None,
        *,
        at: Time | None = None,
        deleted: bool = False,
        fields: Literal[False] = False,
    ) -> list[TableSummary]: ...

    @overload
    def ls(
        self,
        prefix: str | None = None,
        *,
        at: Time | None = None,
        deleted: bool = False,
        fields: Literal[True],
        undocumented: bool = False,
        protected: bool = False,
    ) -> Iterator[FieldSummary]: ...

    @overload
    def ls(
        self,
        prefix: str | None = None,
        *,
        at: Time | None = None,
        deleted: bool = False,
        fields: bool,
        undocumented: bool = False,
        protected: bool = False,
    ) -> list[TableSummary] | Iterator[FieldSummary]: ...

    def ls(
        self,
        prefix: str | None = None,
        *,
        at: Time | None = None,
        deleted: bool = False,
        fields: bool = False,
        undocumented: bool = False,
        protected: bool = False,
    ) -> list[TableSummary] | Iterator[FieldSummary]:
        """Entries in key order; with `deleted`, the dropped ones instead.

        With `fields`, an iterator over their fields, which reads one state of the catalog as it goes.
        """
        from bqkeep.store.entries import list_entries

        if fields:
            return (
                field
                for field in self._fields(prefix, self._time(at), deleted)
                if (field.protected or not protected)
                and not (undocumented and (field.description or "").strip())
            )
        if undocumented or protected:
            flag = "--undocumented" if undocumented else "--protected"
            raise SettingsError(flag, "bad_arguments", "It chooses among fields.", "Add --fields.")
        with self._home.reading() as scope:
            return list_entries(scope, prefix, self._time(at), deleted)

    def _fields(self, prefix: str | None, at: datetime | None, deleted: bool) -> Iterator[FieldSummary]:
        from bqkeep.api.table_protection import protected_through
        from bqkeep.store.dictionary import list_fields

        with self._home.reading() as scope:
            yield from list_fields(scope, prefix, at, deleted, protected_through)

    def show(self, key: str, *, at: Time | None = None) -> TableDetails | DatasetDetails:
        """An entry or a dataset. A shard's or a field's key gives its entry."""
        from bqkeep.store.answers import details_of

        with self._home.reading() as scope:
            return details_of(scope, key, self._time(at), trace)

    def search(self, words: str, *, limit: int = 20) -> list[SearchResult]:
        """Tables, fields and datasets, best first. `words` may be a key, or a name as SQL writes it."""
        from bqkeep.store.search import search

        with self._home.reading() as scope:
            return search(scope, words, limit, self._readership.read(scope))

    @cached_property
    def _readership(self) -> "ReadershipCache":
        from bqkeep.store.readership import ReadershipCache

        return ReadershipCache()

    def changes(
        self,
        prefix: str | None = None,
        *,
        since: Time | None = None,
        until: Time | None = None,
        kinds: Sequence[str] = (),
        breaking: bool = False,
        limit: int | None = None,
        offset: int = 0,
        after: int | None = None,
        exclude: Sequence[str] = (),
        ids: Collection[int] | None = None,
    ) -> list[Change]:
        """Changes, newest first. A prefix that was never cataloged is an error, lest a typo pass for calm.

        With `after`, those recorded after the change of that id, oldest first. `exclude` takes globs.
        """
        from bqkeep.store.answers import changes_of

        query = self._change_query(prefix, since, until, kinds, breaking, after, exclude)
        with self._home.reading() as scope:
            return changes_of(scope, replace(query, limit=limit, offset=offset, ids=ids), trace)

    def change_ids(
        self,
        prefix: str | None = None,
        *,
        since: Time | None = None,
        until: Time | None = None,
        kinds: Sequence[str] = (),
        breaking: bool = False,
        after: int | None = None,
        exclude: Sequence[str] = (),
    ) -> list[int]:
        """Those of `changes`, in its order and at little cost. `changes(ids=)` then gives any of them."""
        from bqkeep.store.answers import changes_of
        from bqkeep.store.history import change_ids

        query = self._change_query(prefix, since, until, kinds, breaking, after, exclude)
        with self._home.reading() as scope:
            # With none, it is for `changes_of` to refuse an unknown prefix.
            return change_ids(scope, query) or [change.id for change in changes_of(scope, query, trace)]

    def _change_query(
        self,
        prefix: str | None,
        since: Time | None,
        until: Time | None,
        kinds: Sequence[str],
        breaking: bool,
        after: int | None,
        exclude: Sequence[str],
    ) -> "ChangeQuery":
        from bqkeep.store.history import ChangeQuery

        kinds = [kinds] if isinstance(kinds, str) else kinds
        for kind in kinds:
            if kind not in KINDS:
                raise SettingsError(
                    kind, "bad_kind", "This is no kind of change.", f"Use: {', '.join(KINDS)}."
                )
        if after is not None and (type(after) is not int or after < 0):
            remedy = "Give the highest `id` that you have seen, or 0 to start from the first."
            raise SettingsError(f"--after {after!r}", "bad_id", "This is no id of a change.", remedy)
        exclude = [exclude] if isinstance(exclude, str) else exclude
        if len(exclude) > _MOST_GLOBS or not all(glob.isprintable() and len(glob) < 2000 for glob in exclude):
            reason = f"It takes up to {_MOST_GLOBS} globs, each of under 2,000 printable characters."
            raise SettingsError("--exclude", "bad_arguments", reason, "Use wider globs, such as 'tmp_*'.")
        period = self._time(since), self._time(until)
        query = ChangeQuery(prefix, *period, kinds, breaking, after=after, exclude=exclude)
        if query.since and query.until and query.since > query.until:
            raise SettingsError("--since", "bad_time", "It is later than --until.", "Swap them.")
        return query

    def scan_gaps(self, prefix: str | None = None, *, until: Time | None = None) -> list[Problem]:
        """Why `changes` may be short: a last scan that failed, or missed something under the prefix."""
        from bqkeep.store.coverage import scan_gaps

        expected = () if prefix else self._home.expected_codes()
        with self._home.reading() as scope:
            return scan_gaps(scope, expected, prefix, self._time(until))

    def lineage(self, key: str, *, columns: bool = False) -> Lineage:
        """What an entry or a field reads, and what reads it. With `columns`, each column's sources too."""
        from bqkeep.store.answers import lineage_of

        with self._home.reading() as scope:
            return lineage_of(scope, key, trace, columns=columns)

    def _time(self, value: Time | None) -> datetime | None:
        return None if value is None else parse_time(value, self.now())
