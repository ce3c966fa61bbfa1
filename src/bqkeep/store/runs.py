"""The record of each run of a job. A run is alive exactly while its process holds the run's lock."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, func, insert, or_, select, update

from bqkeep.model.errors import Problem
from bqkeep.model.jsonable import jsonable
from bqkeep.model.runs import DONE, FAILED, INTERRUPTED, ONE_OFF, PARTIAL, RUNNING, UNLOADED, Result, Run
from bqkeep.model.times import Clock
from bqkeep.store.catalog import Catalog
from bqkeep.store.destinations import record_tables
from bqkeep.store.locks import is_held, run_lock, run_lock_file
from bqkeep.store.scope import Scope
from bqkeep.store.tables import runs

# A denied estate can give a problem for every table, every hour.
PROBLEMS_KEPT = 200
_ENDED = (DONE, PARTIAL, FAILED)


class OpenRun:
    """A run under way. It counts as interrupted unless it is given a `result`."""

    result: Result | None = None


@contextmanager
def recorded(
    catalog: Catalog, job: str, connection: str | None, clock: Clock, *, one_off: bool = False
) -> Iterator[OpenRun]:
    """Records a run, after marking those of its job that were killed."""
    marks = {ONE_OFF: True} if one_off else {}
    start = insert(runs).values(
        job=job, connection=connection, started=clock(), outcome=RUNNING, summary=marks, problems=[]
    )
    run = OpenRun()
    with ExitStack() as alive:
        with catalog.write() as db:
            for other in _stored(db, select(runs).where(runs.c.job == job, runs.c.outcome == RUNNING)):
                if not is_held(file := run_lock_file(db, other.id, other.started)):
                    db.execute(update(runs).where(runs.c.id == other.id).values(outcome=INTERRUPTED))
                    file.unlink(missing_ok=True)
            run_id, started = db.execute(start.returning(runs.c.id, runs.c.started)).one()
            # Before the commit, so that no reader sees the run without its lock.
            alive.enter_context(run_lock(db, run_id, started))
        try:
            yield run
        finally:
            end: dict[str, Any] = {"outcome": INTERRUPTED}
            tables = ()
            if result := run.result:
                summary, kept = jsonable(result.summary) | marks, jsonable(result.problems[:PROBLEMS_KEPT])
                # There may be 100,000, which no reader of the run should have to parse.
                tables = summary.pop("exports", ())
                if len(kept) < len(result.problems):
                    summary["problems"] = len(result.problems)
                end = {"outcome": result.outcome, "summary": summary, "problems": kept}
            with catalog.write() as db:
                db.execute(update(runs).where(runs.c.id == run_id).values(finished=clock(), **end))
                if tables:
                    record_tables(db, run_id, connection, tables)


def recent_runs(
    db: Connection,
    limit: int,
    job: str | None = None,
    connection: str | None = None,
    *,
    offset: int = 0,
    one_offs: bool = True,
) -> list[Run]:
    """Newest first."""
    statement = select(runs).limit(limit).offset(offset)
    if job:
        statement = statement.where(runs.c.job == job)
    if connection:
        statement = statement.where(runs.c.connection == connection)
    return read_runs(db, statement if one_offs else statement.where(_lacks(ONE_OFF)))


def _lacks(mark: str) -> ColumnElement[bool]:
    return func.json_extract(runs.c.summary, f"$.{mark}").is_(None)


def read_runs(db: Connection, statement: Select[Any]) -> list[Run]:
    """Newest first. One that was killed reads as interrupted, even if no later run has marked it."""
    return [
        replace(run, outcome=INTERRUPTED) if run.outcome == RUNNING and _was_killed(db, run) else run
        for run in _stored(db, statement)
    ]


def _was_killed(db: Connection, run: Run) -> bool:
    if is_held(run_lock_file(db, run.id, run.started)):
        return False
    # It may have come to its end since `db`'s transaction began.
    with db.engine.connect() as now:
        return now.scalar(select(runs.c.outcome).where(runs.c.id == run.id)) in (RUNNING, INTERRUPTED)


def _stored(db: Connection, statement: Select[Any]) -> list[Run]:
    return [
        Run(**{**row, "problems": tuple(Problem(**problem) for problem in row["problems"])})
        for row in db.execute(statement.order_by(runs.c.id.desc())).mappings()
    ]


def last_runs(scope: Scope) -> list[Run]:
    """The latest run of each job on each connection that came to its end, newest first.

    A one-off is listed beside the run before it, and not in its place. A failure that belongs to no
    connection, such as an unreadable file, counts until the job runs again.
    """
    found = {run.id: run for run in (*latest_of_each(scope), *_regular(scope))}
    newest = {(run.job, run.is_one_off): run for _, run in sorted(found.items())}
    return [
        run
        for _, run in sorted(found.items(), reverse=True)
        if run.connection
        or run.id >= max(newest[run.job, run.is_one_off].id, newest.get((run.job, False), run).id)
    ]


def regular_runs(scope: Scope, outcomes: Sequence[str] = _ENDED, *, settings: str = "") -> list[Run]:
    """As `last_runs`, of the jobs as the files set them up.

    Of the runs that those files stopped, only the ones count that saw them with the stamp `settings`.
    """
    seen = func.coalesce(func.json_extract(runs.c.summary, f"$.{UNLOADED}"), settings)
    found = _regular(scope, seen == settings, outcomes=outcomes)
    newest = {run.job: run for run in reversed(found)}
    return [run for run in found if run.connection or newest[run.job] is run]


def _regular(scope: Scope, *conditions: ColumnElement[bool], outcomes: Sequence[str] = _ENDED) -> list[Run]:
    return latest_of_each(scope, outcomes, _lacks(ONE_OFF), *conditions)


def latest_of_each(
    scope: Scope, outcomes: Sequence[str] = _ENDED, *conditions: ColumnElement[bool]
) -> list[Run]:
    """For each job and connection, the latest run with one of these outcomes. Newest first."""
    in_use = or_(runs.c.connection.in_(scope.codes), runs.c.connection.is_(None))
    ids: list[int] = []
    for job, code in scope.db.execute(select(runs.c.job, runs.c.connection).where(in_use).distinct()).all():
        own = select(runs.c.id).where(runs.c.job == job, runs.c.connection == code)
        # By id alone, SQLite stops at the first that fits, and parses no older summary.
        statement = select(runs.c.id).where(runs.c.id.in_(own), runs.c.outcome.in_(outcomes), *conditions)
        ids += scope.db.scalars(statement.order_by(runs.c.id.desc()).limit(1)).all()
    return _stored(scope.db, select(runs).where(runs.c.id.in_(ids)))


def ended_runs(scope: Scope, job: str, limit: int) -> list[Run]:
    """The latest that came to their end, newest first."""
    own = runs.c.job == job, runs.c.connection.in_(scope.codes), runs.c.outcome.in_(_ENDED)
    latest = scope.db.scalars(select(runs.c.id).where(*own).order_by(runs.c.id.desc()).limit(limit)).all()
    return _stored(scope.db, select(runs).where(runs.c.id.in_(latest)))


def runs_ended_since(db: Connection, moment: datetime) -> list[Run]:
    """Newest first."""
    return _stored(db, select(runs).where(runs.c.finished >= moment))


def runs_stamp(db: Connection) -> tuple[Any, ...]:
    """It changes whenever a run starts, ends or is erased."""
    return tuple(
        db.execute(select(func.count(), func.count(runs.c.finished), func.max(runs.c.started))).one()
    )
