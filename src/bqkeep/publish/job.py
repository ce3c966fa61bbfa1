"""The publish job: a task for each connection that has a table. No run depends on an earlier one."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

from bqkeep.bigquery.session import Session
from bqkeep.config.connection import Connection
from bqkeep.model.runs import Failures, Result, Task, Work, attributed
from bqkeep.model.times import Clock
from bqkeep.publish.plan import Plan, make_plan, scan_notes
from bqkeep.publish.report import PublishReport, PublishSummary
from bqkeep.publish.targets import Target, targets
from bqkeep.publish.writer import Writer
from bqkeep.store import entries, runs
from bqkeep.store.catalog import Catalog
from bqkeep.store.scope import Scope

_SCANS_CONSIDERED = 100


def publish(
    catalog: Catalog,
    connections: Sequence[Connection],
    *,
    table: str | None,
    mode: str | None,
    views: bool,
    dry_run: bool,
    clock: Clock,
) -> Work[PublishReport]:
    """None takes each connection's own setting."""
    chosen, notes = targets(connections, table, mode)
    publisher = _Publisher(catalog, views, dry_run, clock, notes)

    def report(failures: Failures) -> PublishReport:
        problems = {
            one.code: [failures[one.code].problem] if one.code in failures else [] for one, _ in chosen
        }
        return PublishReport(
            publishes=tuple(publisher.summaries),
            dry_run=dry_run,
            rows=sum(summary.rows for summary in publisher.summaries),
            queries=sum(session.queries for session in publisher.sessions),
            bytes_billed=sum(session.bytes_billed for session in publisher.sessions),
            problems=attributed(problems),
            notes=tuple(dict.fromkeys(notes)),
        )

    # BigQuery lets two statements that only insert run side by side, each blind to the other's rows.
    tasks = [
        Task(
            one.code,
            partial(publisher.publish, one, to),
            str(to.table),
            dry_run,
            one_off=table not in (None, str(one.publish.table)),
        )
        for one, to in chosen
    ]
    return Work(tasks, report)


@dataclass(frozen=True)
class _Publisher:
    catalog: Catalog
    views: bool
    dry_run: bool
    clock: Clock
    notes: list[str]
    sessions: list[Session] = field(default_factory=list)
    summaries: list[PublishSummary] = field(default_factory=list)

    def publish(self, connection: Connection, target: Target) -> Result:
        self.summaries.append(self._run(connection, self._plan(connection, target)))
        return Result(self.summaries[-1])

    def _plan(self, connection: Connection, target: Target) -> Plan:
        code = connection.code
        with self.catalog.read() as db:
            scope = Scope(db, [code])
            whole = entries.whole_datasets(scope)
            plan = make_plan(connection, target, self.views, entries.observations(scope), whole)
            scans = runs.recent_runs(db, _SCANS_CONSIDERED, "scan", code)
        self.notes.extend(scan_notes(code, scans, bool(plan.rows), self.clock()))
        return plan

    def _run(self, connection: Connection, plan: Plan) -> PublishSummary:
        with Session(connection.access) as session:
            self.sessions.append(session)
            writer = Writer(session, plan, self.notes)
            table, setup = writer.inspect()
            written = 0
            if not self.dry_run:
                written = writer.write(table if table and not setup else writer.set_up(table))
        return PublishSummary(
            connection=connection.code,
            table=plan.target.table,
            mode=plan.target.mode,
            setup=setup,
            staged=len(plan.rows),
            rows=written,
            queries=session.queries,
            bytes_billed=session.bytes_billed,
        )
