"""The figures that a monitor graphs: of each job and each copy, and never of one table."""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from bqkeep.api.home import Home
from bqkeep.api.settings_stamp import settings_stamp
from bqkeep.config.connection import Connection
from bqkeep.config.hocon import read_hocon
from bqkeep.config.home import Loaded
from bqkeep.config.jobs import JOBS, jobs_of
from bqkeep.copy.destinations import normal_url
from bqkeep.model.runs import DONE, FAILED, PARTIAL, Run
from bqkeep.store import runs
from bqkeep.store.connections import registrations
from bqkeep.store.copies import read_destinations
from bqkeep.store.scope import Scope

_EXPORTS_READ = 50
# A run's end is committed a little after the time that it records.
_COMMIT_DELAY = timedelta(minutes=10)


@dataclass(frozen=True)
class JobMetrics:
    """A job on a connection. Where the files have it `configured`, one-offs are left out."""

    job: str
    connection: str
    configured: bool
    last: Run | None
    succeeded: datetime | None


@dataclass(frozen=True)
class CopyMetrics:
    """A destination, all of which was up to date at `whole`. Only of a configured one are tables counted."""

    connection: str
    destination: str
    configured: bool
    whole: datetime | None
    behind: int | None = None


@dataclass(frozen=True)
class Metrics:
    """`billed` has the bytes by job and connection, of all runs that ended since the first reading."""

    jobs: Sequence[JobMetrics]
    copies: Sequence[CopyMetrics]
    billed: Mapping[tuple[str, str], int]
    settings_problems: int


class Meter:
    """Reads the metrics again only when a run or a file has changed. Safe to share between threads."""

    def __init__(self, home: Home, load: Callable[[], Loaded]) -> None:
        self._home, self._load = home, load
        self._lock = threading.Lock()
        self._held: tuple[object, Metrics] | None = None
        # Not a sum over the catalog, which would fall when history.keep thins the runs.
        self._billed: Counter[tuple[str, str]] = Counter()
        self._counted: set[tuple[int, datetime]] = set()
        self._counted_from = home.clock()

    def read(self) -> Metrics:
        with self._lock, self._home.reading() as scope:
            loaded = self._load()
            stamp = runs.runs_stamp(scope.db), loaded, settings_stamp(self._home.path), sorted(scope.codes)
            if self._held is None or self._held[0] != stamp:
                self._held = stamp, self._measure(scope, loaded)
            return self._held[1]

    def _measure(self, scope: Scope, loaded: Loaded) -> Metrics:
        known = registrations(scope.db)
        set_up = {one.code: jobs_of(None) for one in known if one.file is None}
        set_up |= {one.code: _jobs_offline(one) for one in loaded.connections}
        # An export by hand registers no connection.
        scope = Scope(scope.db, [*{*scope.codes, *set_up}])
        jobs = list(_jobs(scope, set_up, settings_stamp(self._home.path)))
        self._count_bills(scope)
        billed = {(one.job, one.connection): 0 for one in jobs} | self._billed
        return Metrics(jobs, _copies(scope, loaded.connections), billed, len(loaded.problems))

    def _count_bills(self, scope: Scope) -> None:
        horizon = self._home.clock() - _COMMIT_DELAY
        ended = {(run.id, run.started): run for run in runs.runs_ended_since(scope.db, self._counted_from)}
        for key, run in ended.items():
            if run.connection and key not in self._counted:
                self._billed[run.job, run.connection] += run.summary.get("bytes_billed", 0)
        self._counted, self._counted_from = set(ended), max(self._counted_from, horizon)


def _jobs_offline(connection: Connection) -> tuple[str, ...]:
    """A connection that was read offline lacks the URLs to notify, which may be in a secret."""
    written = read_hocon(connection.file).written() if connection.file else ()
    notifies = any(path[:2] == ("report", "notify") for path, _ in written)
    return (*jobs_of(connection), *(["report"] if notifies else []))


def _jobs(scope: Scope, set_up: Mapping[str, Sequence[str]], stamp: str) -> Iterator[JobMetrics]:
    def by_place(found: Sequence[Run]) -> dict[tuple[str, str | None], Run]:
        return {(run.job, run.connection): run for run in found}

    successes = (DONE, PARTIAL)
    regular = (
        by_place(runs.regular_runs(scope, settings=stamp)),
        by_place(runs.regular_runs(scope, successes)),
    )
    of_any_kind = by_place(runs.latest_of_each(scope)), by_place(runs.latest_of_each(scope, successes))
    for code in sorted(scope.codes):
        for job in JOBS:
            configured = job in set_up.get(code, ())
            last, good = (found.get((job, code)) for found in (regular if configured else of_any_kind))
            if configured:
                # A run that crashed could not say on which connection.
                last = regular[0].get((job, None), last)
            if last or configured:
                yield JobMetrics(job, code, configured, last, good.finished if good else None)


def _copies(scope: Scope, connections: Sequence[Connection]) -> list[CopyMetrics]:
    recorded = {(one.connection, one.url): one for one in read_destinations(scope.db)}
    found = {}
    for connection in connections:
        for url in (normal_url(item.to or "") for item in connection.exports if not item.dry_run):
            known = recorded.get(place := (connection.code, url))
            found[place] = CopyMetrics(
                *place, True, known.oldest if known else None, known.behind if known else 0
            )
    for run in runs.ended_runs(scope, "export", _EXPORTS_READ):
        if run.connection and run.is_one_off and run.outcome != FAILED:
            for place in ((run.connection, url) for url in run.summary.get("destinations", ())):
                if place not in found or not (found[place].configured or found[place].whole):
                    found[place] = CopyMetrics(*place, False, run.started if run.outcome == DONE else None)
    return list(found.values())
