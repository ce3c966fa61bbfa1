"""The part of Keep that `serve` needs: connections, runs and health, and running a job unattended."""

import time
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, lru_cache
from inspect import signature
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

from bqkeep.api.questions import Questions
from bqkeep.api.runner import Runner
from bqkeep.api.settings_stamp import settings_stamp
from bqkeep.config.home import Loaded, load_connections
from bqkeep.config.jobs import JOBS, jobs_of
from bqkeep.model.errors import BqkeepError, CatalogError, Problem, SettingsError
from bqkeep.model.incidents import SendReport
from bqkeep.model.progress import OnProgress, ignore_progress
from bqkeep.model.results import TableDetails
from bqkeep.model.runs import DONE, FAILED, PARTIAL, UNLOADED, Run
from bqkeep.model.sizes import format_bytes

if TYPE_CHECKING:
    from bqkeep.api.estimates import ProfileEstimate
    from bqkeep.api.held import HeldSettings
    from bqkeep.api.keep import Keep
    from bqkeep.api.metrics import Meter, Metrics

_REMEMBERED_SECONDS = 60
_BEST_FIRST = (DONE, PARTIAL, FAILED)


@dataclass(frozen=True)
class ConnectionStatus:
    """A connection. An organization has no `project`; one disabled, broken or retired has no `jobs`."""

    code: str
    name: str
    project: str | None
    file: str | None
    jobs: Sequence[str]


@dataclass(frozen=True)
class JobHealth:
    """A job's last runs over all connections: the worst outcome, and the oldest end."""

    job: str
    outcome: str
    finished: datetime
    age_seconds: int


@dataclass(frozen=True)
class Health:
    """`ok` means that the settings are valid, and that no job which is set up failed its last run."""

    ok: bool
    runs: Sequence[JobHealth]


class Admin(Questions):
    """An open home, as a server sees it."""

    _unattended = _one_off = False

    def connections(self) -> tuple[list[ConnectionStatus], Sequence[Problem]]:
        """Those in the files or in the catalog, by code, and the mistakes in the files."""
        loaded = _load(self.home, False, (self._files_state(), _period()))
        return sorted(self._statuses(loaded).values(), key=lambda one: one.code), loaded.problems

    def runs(self, limit: int, *, offset: int = 0) -> list[Run]:
        """Newest first."""
        from bqkeep.store.runs import recent_runs

        with self._home.reading() as scope:
            return recent_runs(scope.db, limit, offset=offset)

    def health(self) -> Health:
        from bqkeep.store.runs import last_runs, regular_runs

        loaded = self._loaded()
        with self._home.reading() as scope:
            latest, regular = last_runs(scope), regular_runs(scope, settings=settings_stamp(self.home))
        # What nothing will repeat does not count: a disabled connection, or an export done once by hand.
        set_up = self._set_up(loaded)
        if loaded.problems:
            watched = [run for run in latest if not run.is_one_off]
        else:
            latest = [run for run in latest if run.connection and UNLOADED not in run.summary]
            watched = [
                run
                for run in regular
                if (run.job, run.connection) in set_up or (not run.connection and run.job in dict(set_up))
            ]
        jobs = []
        for job in JOBS:
            if own := [run for run in watched if run.job == job] or [run for run in latest if run.job == job]:
                worst = max((run.outcome for run in own), key=_BEST_FIRST.index)
                oldest = min(run.finished or run.started for run in own)
                jobs.append(JobHealth(job, worst, oldest, int((self._home.clock() - oldest).total_seconds())))
        return Health(not loaded.problems and all(run.outcome != FAILED for run in watched), jobs)

    def metrics(self) -> "Metrics":
        """What a monitor graphs, from the catalog and the files alone."""
        return self._meter.read()

    def is_misconfigured(self) -> bool:
        """Whether a connection file has a mistake. It is cheap to ask often."""
        return bool(self._loaded().problems)

    def last_starts(self) -> dict[str, dict[str, datetime | None]]:
        """By job and by each connection that is set up for it, the start of the last such run that ended."""
        from bqkeep.store.runs import regular_runs

        with self._home.reading() as scope:
            started = {(run.job, run.connection): run.started for run in regular_runs(scope)}
        found: dict[str, dict[str, datetime | None]] = {}
        for job, code in self._set_up(self._loaded()):
            found.setdefault(job, {})[code] = started.get((job, code))
        return found

    def run(self, job: str, code: str | None = None, *, progress: OnProgress = ignore_progress) -> None:
        """Run a job as the files set it up, on one connection or on all. Failures are only recorded."""
        with self._taking_turns() as keep:
            method = getattr(keep, job)
            wanted = signature(method).parameters
            options = {
                name: value for name, value in (("progress", progress), ("send", True)) if name in wanted
            }
            loaded = load_connections(self.home)
            statuses = self._statuses(loaded)
            for one in [code] if code else [one.code for one in statuses.values() if job in one.jobs]:
                with keep._recording_failure(job):
                    method(**_picking(one, one in statuses and statuses[one].file is None), **options)
            if not code:
                keep._runner(job).record_unloaded((), loaded)

    def profile_estimate(self, key: str, *, full: bool = False) -> "ProfileEstimate":
        """A dry run of one table's profile, for `run_profile` to follow."""
        from bqkeep.api.estimates import estimate_of

        table = self._one_table(key)
        picked = self._picked_for(table.key)
        dry_run = cast("Keep", self).profile(table.key, dry_run=True, full=full, **picked)
        return estimate_of(table, full, self._home.connections(**picked).connections[0], dry_run)

    def profilable(self, key: str, max_bytes_billed: int) -> str:
        """The key of the one table that is meant. Raises if its connection's budget is below this cap."""
        key = self._one_table(key).key
        budget = self._home.connections(**self._picked_for(key)).connections[0].profile.max_bytes_billed
        if max_bytes_billed > budget:
            reason = f"The cap is above the connection's budget of {format_bytes(budget)}."
            remedy = "Ask for the estimate again, or raise profile.max_bytes_billed."
            raise SettingsError(key, "over_budget", reason, remedy)
        return key

    def run_profile(self, key: str, max_bytes_billed: int, full: bool, progress: OnProgress) -> None:
        """As `run`, for one table."""
        with self._taking_turns(one_off=True) as keep, keep._recording_failure("profile"):
            cast("Keep", keep).profile(
                key, full=full, max_bytes_billed=max_bytes_billed, progress=progress, **self._picked_for(key)
            )

    def record_failure(self, job: str, problem: Problem, *, one_off: bool = False) -> None:
        """Record a run that could not record itself, as when its process crashed."""
        replace(self._runner(job), one_off=one_off).record_failure(None, [problem])

    @contextmanager
    def _taking_turns(self, *, one_off: bool = False) -> Iterator[Self]:
        """This home, unattended. Two servers may share it, and their runs still go one at a time."""
        from bqkeep.store.locks import job_lock

        keep = copy(self)
        keep._unattended, keep._one_off = True, one_off
        with job_lock(self._home.catalog(), "run", "a server", wait_seconds=-1):
            yield keep

    @contextmanager
    def _recording_failure(self, job: str) -> Iterator[None]:
        try:
            yield
        except CatalogError as error:
            self.record_failure(job, error.problem, one_off=self._one_off)
        except BqkeepError:
            pass  # The runner has recorded it.

    def _one_table(self, key: str) -> TableDetails:
        """A field's key gives its table, so that no protected column is ever asked for by name."""
        details = self.show(key)
        if not isinstance(details, TableDetails):
            remedy = "Open one of its tables, or run `bqkeep profile` on the dataset."
            raise SettingsError(key, "bad_arguments", "This is a dataset, and not one table.", remedy)
        return details

    def _picked_for(self, key: str) -> dict[str, Any]:
        code = key.partition("/")[0]
        return _picking(code, any(one.code == code and not one.file for one in self._home.registrations()))

    def _send(self, codes: Sequence[str]) -> SendReport:
        """Deliver the incidents that have begun or ended since the last time."""
        from bqkeep.report.sending.job import send, senders

        home, runner = self._home, self._runner("report")
        with runner.loading(codes, None, sending=True) as loaded:
            connections = senders(loaded.connections)
            for connection in connections:
                home.register(connection)
            return runner.run(send(home.catalog(), connections, home.clock))

    def _runner(self, job: str) -> Runner:
        return Runner(self._home, JOBS[job], self._unattended, self._one_off)

    @cached_property
    def _meter(self) -> "Meter":
        from bqkeep.api.metrics import Meter

        return Meter(self._home, lambda: self._loaded(offline=True))

    def _loaded(self, *, offline: bool = False) -> Loaded:
        """Only what failed is read again as time passes, so a probe seldom waits for a secret manager."""
        loaded = _load(self.home, offline, state := self._files_state())
        return _load(self.home, offline, (state, _period())) if loaded.problems else loaded

    def _files_state(self) -> Hashable:
        return settings_stamp(self.home), self._files.state()

    @cached_property
    def _files(self) -> "HeldSettings":
        """It knows the files that others include."""
        from bqkeep.api.held import HeldSettings

        return HeldSettings(self.home, self._home.clock)

    def _statuses(self, loaded: Loaded) -> dict[str, ConnectionStatus]:
        """By code: the files' connections, then the others that the catalog has."""
        found = {
            one.code: ConnectionStatus(
                one.code, one.name, one.project, one.file.name if one.file else None, jobs_of(one)
            )
            for one in loaded.connections
        }
        for known in self._home.registrations():
            project, jobs = (None, ()) if known.file else (known.code, jobs_of(None))
            found.setdefault(known.code, ConnectionStatus(known.code, known.name, project, known.file, jobs))
        return found

    def _set_up(self, loaded: Loaded) -> set[tuple[str, str]]:
        return {(job, one.code) for one in self._statuses(loaded).values() for job in one.jobs}


def _picking(code: str, is_fileless: bool) -> dict[str, Any]:
    """The keywords that make a job run on one connection."""
    return {"project": code} if is_fileless else {"codes": [code]}


def _period() -> float:
    return time.monotonic() // _REMEMBERED_SECONDS


@lru_cache(maxsize=8)
def _load(home: Path, offline: bool, _: Hashable) -> Loaded:
    """The connections, as loaded when the last argument changed. Loading may call a secret manager."""
    return load_connections(home, offline=offline)
