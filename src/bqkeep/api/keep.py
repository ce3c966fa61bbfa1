"""Keep: opens a home, and hands each job what it needs. Jobs and the store load on first use."""

import os
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING

from bqkeep.api.admin import Admin
from bqkeep.api.questions import Time
from bqkeep.api.table_page import TablePage
from bqkeep.api.versions_page import VersionsPage
from bqkeep.check.report import CheckReport
from bqkeep.config.export_options import OPTIONS
from bqkeep.config.home import load_connections
from bqkeep.config.jobs import JOBS
from bqkeep.model.errors import CatalogError, NotFoundError, SettingsError
from bqkeep.model.progress import OnProgress, ignore_progress
from bqkeep.model.times import parse_time
from bqkeep.scan.report import ScanReport

if TYPE_CHECKING:
    from bqkeep.erase.report import EraseReport
    from bqkeep.erase.request import Value
    from bqkeep.export.reports import ExportReport, StatusReport, VerifyReport, VersionsReport
    from bqkeep.model.findings import MorningReport
    from bqkeep.model.profiles import ProfileReport
    from bqkeep.model.usage import CostReport
    from bqkeep.publish.report import PublishReport, ScriptReport
    from bqkeep.restore.report import RestoreReport
    from bqkeep.usage.report import UsageReport


@dataclass(frozen=True)
class HistorySize:
    """How much `forget` would erase."""

    tables: int
    changes: int
    profiles: int


class Keep(Admin, TablePage, VersionsPage):
    """A home, found as the command line finds it. Each method does what the command of its name does.

    Jobs run on every connection, or those of `codes`, or `project` with no file. They return what went
    wrong with single objects as `problems`, and raise a BqkeepError only if nothing could be tried.
    """

    def init(
        self,
        *,
        project: str | None = None,
        organization: str | None = None,
        code: str | None = None,
        name: str | None = None,
        key: str | None = None,
        billing_project: str | None = None,
    ) -> Path:
        """Write a connection file, and return its path."""
        from bqkeep.config.template import write_connection_file

        return write_connection_file(
            self.home,
            project=project,
            organization=organization,
            code=code,
            name=name,
            key=key,
            billing_project=billing_project,
        )

    def check(self, *, codes: Sequence[str] = (), project: str | None = None) -> CheckReport:
        from bqkeep.check.capabilities import check_connection

        loaded = self._home.connections(codes, project, sending=True)
        reports = [check_connection(connection) for connection in loaded.connections]
        problems = (*loaded.problems, *(problem for report in reports for problem in report.problems))
        return CheckReport(tuple(one for report in reports for one in report.checks), problems)

    def forget(self, code: str, *, confirm: Callable[[HistorySize], None] | None = None) -> int:
        """Erase a connection that has no file any more, and return how many entries it had.

        `confirm` is first told how much would go, and raises to keep it.
        """
        from bqkeep.store import connections
        from bqkeep.store.locks import job_lock

        with self._home.reading() as scope:
            known = {connection.code: connection for connection in connections.registrations(scope.db)}
            if code not in known:
                remedy = f"It has: {', '.join(known)}." if known else "There is nothing to forget."
                raise NotFoundError(code, "unknown_connection", "The catalog has no such connection.", remedy)
            if code in scope.codes and known[code].file:
                reason = "A connection file still has this code."
                raise SettingsError(code, "connection_in_use", reason, "Remove the file first.")
            size = HistorySize(*connections.history_size(scope.db, code))
        if confirm:
            confirm(size)
        catalog = self._home.catalog()
        with ExitStack() as locks:
            for job in JOBS:
                locks.enter_context(job_lock(catalog, job, code))
            with catalog.write() as db:
                erased = connections.erase(db, code)
        try:
            catalog.purge()
        except CatalogError as error:
            reason = f"{code} was erased, but traces of it are still in the file. {error.reason}"
            remedy = f"{error.remedy} The next command that opens the catalog removes them."
            raise CatalogError(error.object, error.code, reason, remedy) from None
        return erased

    def scan(
        self,
        *,
        codes: Sequence[str] = (),
        project: str | None = None,
        full: bool = False,
        redate: bool = False,
        progress: OnProgress = ignore_progress,
    ) -> ScanReport:
        home, runner = self._home, self._runner("scan")
        with runner.loading(codes, project) as loaded:
            from bqkeep.config.application import load_application
            from bqkeep.scan.job import scan

            for connection in loaded.connections:
                home.register(connection)
            with home.working(loaded.connections) as catalog:
                work = scan(
                    catalog,
                    loaded.connections,
                    full=full,
                    redate=redate,
                    keep=lambda: load_application(home.path).history_keep,
                    clock=home.clock,
                    progress=progress,
                )
                return runner.run(work)

    def usage(
        self,
        *,
        since: Time | None = None,
        dry_run: bool = False,
        codes: Sequence[str] = (),
        project: str | None = None,
        progress: OnProgress = ignore_progress,
    ) -> "UsageReport":
        from bqkeep.config.application import load_application
        from bqkeep.usage.job import Request, usage

        home, runner = self._home, self._runner("usage")
        request = Request(self._time(since), dry_run, self.now(), progress)
        if request.since and request.since >= request.now:
            raise SettingsError("--since", "bad_time", "It is not in the past.", "Give an age, such as 90d.")
        with runner.loading(codes, project) as loaded:
            request = replace(request, kept_for=load_application(home.path).history_keep)
            for connection in () if dry_run else loaded.connections:
                home.register(connection)
            with home.working(loaded.connections) as catalog:
                return runner.run(usage(catalog, loaded.connections, request))

    def cost(
        self, prefix: str | None = None, *, since: Time = "30d", by: str = "table", unread: Time | None = None
    ) -> "CostReport":
        """From the catalog alone. The connection files give the prices."""
        from bqkeep.api.costs import CostQuery, cost_reports

        query = CostQuery.parse(prefix, since, by, unread, self.now())
        return cost_reports(self._home, query, load_connections(self.home, offline=True), [by])[by]

    def report(
        self, *, since: Time | None = None, send: bool = False, codes: Sequence[str] = ()
    ) -> "MorningReport":
        """What needs a person, from the catalog alone. With `send`, it is also delivered."""
        from bqkeep.api.report import morning_report

        start = self._time(since)
        sent = self._send(codes) if send else None
        report = morning_report(self._home, start, codes)
        if sent is None:
            return report
        problems = tuple(dict.fromkeys((*report.problems, *sent.problems)))
        notes = (*report.notes, *sent.notes)
        return replace(report, deliveries=sent.deliveries, problems=problems, notes=notes)

    def publish(
        self,
        table: str | None = None,
        *,
        mode: str | None = None,
        views: bool = False,
        dry_run: bool = False,
        codes: Sequence[str] = (),
        project: str | None = None,
    ) -> "PublishReport":
        from bqkeep.publish.job import publish

        home, runner = self._home, self._runner("publish")
        with runner.loading(codes, project) as loaded:
            work = publish(
                home.catalog(),
                loaded.connections,
                table=table,
                mode=mode,
                views=views,
                dry_run=dry_run,
                clock=home.clock,
            )
            return runner.run(work)

    def publish_sql(
        self,
        table: str | None = None,
        *,
        mode: str | None = None,
        views: bool = False,
        codes: Sequence[str] = (),
        project: str | None = None,
    ) -> "ScriptReport":
        """What `publish --print-sql` prints."""
        from bqkeep.publish.script import scripts

        loaded = self._home.connections(codes, project)
        with self._home.reading() as scope:
            report = scripts(loaded.connections, scope, table=table, mode=mode, views=views)
        return replace(report, problems=(*loaded.problems, *report.problems))

    def profile(
        self,
        *keys: str,
        dry_run: bool = False,
        full: bool = False,
        max_bytes_billed: int | None = None,
        codes: Sequence[str] = (),
        project: str | None = None,
        progress: OnProgress = ignore_progress,
    ) -> "ProfileReport":
        from bqkeep.profile.job import profile

        home, runner = self._home, self._runner("profile")
        with (
            runner.loading(codes, project, with_fileless=bool(keys)) as loaded,
            home.working(loaded.connections) as catalog,
        ):
            work = profile(
                catalog,
                loaded.connections,
                keys,
                dry_run=dry_run,
                full=full,
                max_bytes_billed=max_bytes_billed,
                clock=home.clock,
                progress=progress,
            )
            return runner.run(work)

    def export(
        self,
        *names: str,
        to: str | Path | None = None,
        tables: str | Path | None = None,
        dataset: str | Sequence[str] | None = None,
        all: bool | None = None,
        exclude: str | Sequence[str] | None = None,
        today: date | str | None = None,
        dry_run: bool = False,
        full: bool | None = None,
        checksums: bool | None = None,
        prune: bool | None = None,
        forget: bool | None = None,
        new_copy: bool | None = None,
        keep: str | int | Sequence[str] | None = None,
        drop_versions: bool | None = None,
        no_folders: bool | None = None,
        folders: bool | None = None,
        max_bytes: int | str | None = None,
        protected_columns: str | None = None,
        scratch_dataset: str | None = None,
        kms_key: str | None = None,
        secret: str | None = None,
        engine: str | None = None,
        master: str | None = None,
        glue_database: str | None = None,
        codes: Sequence[str] = (),
        project: str | None = None,
        progress: OnProgress = ignore_progress,
    ) -> "ExportReport":
        """An option that is None has its default, or with no `to` the value of each item of `exports`."""
        given = {name: value for name, value in locals().items() if name in OPTIONS}
        from bqkeep.api.exports import export_work

        runner = self._runner("export")
        with runner.loading(codes, project) as loaded:
            return runner.run(export_work(loaded, given, self._home, progress))

    def status(self, url: str | Path | None = None) -> "StatusReport":
        """With no `url`, of every copy that `exports` make."""
        from bqkeep.api.copies import status

        return status(self._home, url)

    def versions(self, url: str | Path, name: str | None = None) -> "VersionsReport":
        from bqkeep.export.versions import report_versions

        return report_versions(url, name)

    def verify(
        self,
        url: str | Path | None = None,
        *,
        quick: bool = False,
        subset: str | None = None,
        source: bool = False,
        codes: Sequence[str] = (),
        project: str | None = None,
        progress: OnProgress = ignore_progress,
    ) -> "VerifyReport":
        """With no `url`, of every copy that `exports` make."""
        from bqkeep.api.copies import verify

        return verify(self._home, url, quick, subset, source, codes, project, progress)

    def restore(
        self,
        url: str | Path,
        *names: str,
        to: str,
        at: Time | None = None,
        version: int | None = None,
        replace: bool = False,
        retained: bool = False,
        access: bool = False,
        quick: bool = False,
        dry_run: bool = False,
        max_bytes: int | str | None = None,
        codes: Sequence[str] = (),
        project: str | None = None,
        progress: OnProgress = ignore_progress,
    ) -> "RestoreReport":
        """It writes to BigQuery alone: not to the copy, and not to the home."""
        # Arrow reads this once, as it loads. Its default pool keeps hundreds of megabytes that it has freed.
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        from bqkeep.api.restores import connection_for
        from bqkeep.restore.job import restore
        from bqkeep.restore.request import Request, Target, check_past, read_max_bytes, read_names

        request = Request(
            os.fspath(url),
            Target.parse(to),
            read_names(names),
            check_past(None if at is None else parse_time(at, self.now()), self.now()),
            version,
            replace=replace,
            retained=retained,
            access=access,
            quick=quick,
            dry_run=dry_run,
            max_bytes=read_max_bytes(max_bytes),
        )
        connection = connection_for(self._home, request.to.project, codes, project)
        return restore(connection, request, self._home.clock, progress)

    def erase(
        self,
        url: str | Path,
        *names: str,
        column: str,
        value: "Value | Sequence[Value] | None" = None,
        values: "str | Path | Sequence[Value] | None" = None,
        drop: bool = False,
        lift: bool = False,
        dry_run: bool = False,
        progress: OnProgress = ignore_progress,
    ) -> "EraseReport":
        """`values` is a file's path, or a list. It needs no connection, and never calls BigQuery."""
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
        from bqkeep.api.erasures import erase_everywhere
        from bqkeep.erase.request import read_request

        flags = {"drop": drop, "lift": lift, "dry_run": dry_run}
        request = read_request(os.fspath(url), names, column, value, values, **flags)
        return erase_everywhere(self._home, request, progress)
