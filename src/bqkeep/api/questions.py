"""The half of Keep that asks the catalog. It calls nothing, and the store loads on first use."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Self

from bqkeep.api.home import Home
from bqkeep.model.changes import KINDS
from bqkeep.model.errors import Problem, SettingsError
from bqkeep.model.results import Change, DatasetDetails, Lineage, SearchResult, TableDetails, TableSummary
from bqkeep.model.times import Clock, parse_time, utc_now
from bqkeep.sql.lineage import trace

Time = str | datetime

_MOST_GLOBS = 500


class Questions:
    """An open home, and what can be asked of its catalog."""

    def __init__(self, home: Path | str | None = None, *, clock: Clock = utc_now) -> None:
        self._home = Home(home, clock)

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

    def ls(
        self, prefix: str | None = None, *, at: Time | None = None, deleted: bool = False
    ) -> list[TableSummary]:
        """Entries in key order; with `deleted`, the dropped ones instead."""
        from bqkeep.store.entries import list_entries

        with self._home.reading() as scope:
            return list_entries(scope, prefix, self._time(at), deleted)

    def show(self, key: str, *, at: Time | None = None) -> TableDetails | DatasetDetails:
        """An entry or a dataset. A shard's or a field's key gives its entry."""
        from bqkeep.store.answers import details_of

        with self._home.reading() as scope:
            return details_of(scope, key, self._time(at), trace)

    def search(self, words: str, *, limit: int = 20) -> list[SearchResult]:
        """Tables and fields, best first."""
        from bqkeep.store.search import search

        with self._home.reading() as scope:
            return search(scope, words, limit)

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
    ) -> list[Change]:
        """Changes, newest first. A prefix that was never cataloged is an error, lest a typo pass for calm.

        With `after`, those recorded after the change of that id, oldest first. `exclude` takes globs.
        """
        from bqkeep.store.answers import changes_of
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
        query = ChangeQuery(prefix, *period, kinds, breaking, limit, offset, after, exclude)
        if query.since and query.until and query.since > query.until:
            raise SettingsError("--since", "bad_time", "It is later than --until.", "Swap them.")
        with self._home.reading() as scope:
            return changes_of(scope, query, trace)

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
