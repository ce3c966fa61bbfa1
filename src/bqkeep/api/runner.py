"""The one way to run a job: for each connection apart, take the lock, do the task, record the outcome."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from bqkeep.api.home import Home
from bqkeep.api.settings_stamp import settings_stamp
from bqkeep.config.home import Loaded
from bqkeep.config.jobs import Job
from bqkeep.model.errors import BqkeepError, CatalogError, Problem
from bqkeep.model.runs import UNLOADED, Report, Result, Task, Work


@dataclass
class Runner:
    """One call of a job. If `unattended`, nobody reads its report, so every failure is recorded."""

    home: Home
    job: Job
    unattended: bool
    # Known before there are tasks, so that it holds for a run that could not start.
    one_off: bool = False
    loaded: Loaded = field(default_factory=lambda: Loaded((), ()))
    _begun: bool = False
    _notes: list[str] = field(default_factory=list)

    @contextmanager
    def loading(
        self, codes: Sequence[str], project: str | None, *, with_fileless: bool = False, sending: bool = False
    ) -> Iterator[Loaded]:
        """The connections to run on, for a block that plans the work and calls `run`."""
        picked = [project] if project else [codes] if isinstance(codes, str) else codes
        try:
            self.loaded = self.home.connections(codes, project, with_fileless=with_fileless, sending=sending)
        except BqkeepError as error:
            self.record_unloaded(picked, Loaded((), (error.problem, *error.others)))
            raise
        self.record_unloaded(picked, self.loaded)
        try:
            yield self.loaded
        except BqkeepError as error:
            if self.unattended and not self._begun:
                for connection in self.loaded.connections:
                    self.record_failure(connection.code, (error.problem, *error.others))
            raise

    def run(self, work: Work[Report]) -> Report:
        """Runs the tasks in turn. One's failure stops no other. Only the catalog's faults raise."""
        self._begun = True
        failures = {}
        for task in work.tasks:
            self.one_off = task.one_off
            try:
                if task.dry_run or not (self.job.needs_catalog or self.home.has_catalog):
                    task.perform()
                else:
                    self._perform(task)
            except CatalogError:
                raise
            except BqkeepError as error:
                failures[task.connection] = error
        report: Any = work.report(failures)
        notes = (*report.notes, *dict.fromkeys(self._notes))
        whole: Report = replace(report, problems=(*self.loaded.problems, *report.problems), notes=notes)
        return whole

    def record_unloaded(self, picked: Sequence[str], loaded: Loaded) -> None:
        """Records a mistake in the settings, lest the catalog look current on a connection that it stops."""
        if not loaded.problems:
            return
        # Of a job that needs setting up, a broken file cannot say whether it was.
        stopped: Sequence[str | None] = () if self.job.needs else self.home.left_out(picked, loaded)
        for code in stopped or ([None] if self.unattended else []):
            with suppress(CatalogError):
                self.record_failure(code, loaded.problems, unloaded=True)

    def record_failure(
        self, code: str | None, problems: Sequence[Problem], *, unloaded: bool = False
    ) -> None:
        """Records a run that could not start."""
        from bqkeep.store.runs import recorded

        with recorded(self.home.catalog(), self.job.name, code, self.home.clock, one_off=self.one_off) as run:
            run.result = Result(
                {UNLOADED: settings_stamp(self.home.path)} if unloaded else {}, problems, failed=True
            )

    def _perform(self, task: Task) -> None:
        from bqkeep.store.runs import OpenRun, recorded

        with self._locked(task):
            record, run = ExitStack(), OpenRun()
            with self._noting_catalog_fault():
                catalog = self.home.catalog()
                run = record.enter_context(
                    recorded(catalog, self.job.name, task.connection, self.home.clock, one_off=self.one_off)
                )
            try:
                run.result = task.perform()
            except Exception as error:
                problems = (error.problem, *error.others) if isinstance(error, BqkeepError) else ()
                run.result = Result({}, problems, failed=True)
                raise
            finally:
                with self._noting_catalog_fault():
                    record.close()

    def _locked(self, task: Task) -> ExitStack:
        from bqkeep.store.locks import job_lock

        held, job = ExitStack(), self.job
        try:
            if task.lock:
                held.enter_context(job_lock(self.home.catalog(), job.name, task.lock, job.wait_seconds))
        except BqkeepError as error:
            # If the lock is the connection's own, its holder does the same work, and stays its last run.
            if task.lock != task.connection:
                self.record_failure(task.connection, [error.problem])
            elif self.unattended:
                self.record_failure(None, [error.problem])
            raise
        return held

    @contextmanager
    def _noting_catalog_fault(self) -> Iterator[None]:
        try:
            yield
        except CatalogError as error:
            if self.job.needs_catalog:
                raise
            self._notes.append(f"{error.object}: this run is not recorded in the catalog. {error.reason}")
