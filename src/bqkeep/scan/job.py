"""The scan job: a task for each connection."""

import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import datetime, timedelta
from functools import partial
from itertools import takewhile

from bqkeep.bigquery.column_sets import column_sets
from bqkeep.bigquery.fingerprints import FingerprintReader
from bqkeep.bigquery.session import Session
from bqkeep.config.connection import Connection
from bqkeep.config.names import emulator_url
from bqkeep.model.errors import BqkeepError, Problem
from bqkeep.model.progress import OnProgress
from bqkeep.model.runs import INTERRUPTED, RUNNING, Failures, Result, Task, Work, attributed, came_to_nothing
from bqkeep.model.times import Clock
from bqkeep.scan.datasets import DatasetScanner
from bqkeep.scan.effort import QUERIES_AT_ONCE, QueryRation, datasets_at_once
from bqkeep.scan.inherited_tags import review_inherited
from bqkeep.scan.projects import ProjectWalker
from bqkeep.scan.report import ScanReport, ScanSummary
from bqkeep.scan.tally import Tally
from bqkeep.scan.upkeep import HistoryKeep, check_clock, thin_history
from bqkeep.store.catalog import Catalog
from bqkeep.store.known import dataset_sizes, totals, was_scanned
from bqkeep.store.runs import recent_runs

_RESUME_WITHIN = timedelta(hours=2)
# Threads only wait on Google. These keep the pace full while a call takes up to half a second.
_THREADS = {"listers": 8, "queriers": QUERIES_AT_ONCE, "fetchers": 48}


def scan(
    catalog: Catalog,
    connections: Sequence[Connection],
    *,
    full: bool,
    clock: Clock,
    progress: OnProgress,
    redate: bool = False,
    keep: HistoryKeep = lambda: None,
) -> Work[ScanReport]:
    summaries: list[ScanSummary] = []
    problems: dict[str, list[Problem]] = {connection.code: [] for connection in connections}
    notes: list[str] = []

    def perform(connection: Connection) -> Result:
        code = connection.code
        _refuse_redirection(catalog, connection)
        tally = Tally(code, progress)
        last_scan = check_clock(catalog, code, tally, clock(), redate=redate)
        summaries.append(_scan(catalog, connection, tally, full, clock))
        thin_history(catalog, code, tally, keep, last_scan, clock())
        problems[code] = sorted(set(tally.problems), key=lambda problem: (problem.object, problem.code))
        notes.extend(tally.all_notes())
        return Result(
            summaries[-1], problems[code], failed=came_to_nothing(tally.accounted_for, problems[code])
        )

    def report(failures: Failures) -> ScanReport:
        failed = {code: [error.problem] for code, error in failures.items()}
        return ScanReport(tuple(summaries), attributed(problems | failed), tuple(dict.fromkeys(notes)))

    return Work([Task(one.code, partial(perform, one), lock=one.code) for one in connections], report)


def _refuse_redirection(catalog: Catalog, connection: Connection) -> None:
    """A variable left over in a shell would have every real table recorded as dropped."""
    endpoints = connection.access.endpoints
    if not endpoints.emulated or endpoints.rest != emulator_url():
        return
    with catalog.read() as db:
        scans = recent_runs(db, sys.maxsize, "scan", connection.code)
    if next((not one.summary["emulated"] for one in scans if "emulated" in one.summary), False):
        reason = f"It leads to an emulator, and the history of {connection.code} is that of BigQuery itself."
        remedy = "Unset it, or give the emulator another --home."
        raise BqkeepError("BIGQUERY_EMULATOR_HOST", "emulator_redirect", reason, remedy)


def _interrupted_since(catalog: Catalog, code: str, now: datetime) -> datetime | None:
    with catalog.read() as db:
        earlier = [run for run in recent_runs(db, 100, "scan", code) if run.outcome != RUNNING]
    unfinished = takewhile(
        lambda run: run.outcome == INTERRUPTED and abs(now - run.started) < _RESUME_WITHIN, earlier
    )
    return min((run.started for run in unfinished), default=None)


def _scan(catalog: Catalog, connection: Connection, tally: Tally, full: bool, clock: Clock) -> ScanSummary:
    resume_from = None if full else _interrupted_since(catalog, connection.code, clock())
    with catalog.read() as db:
        scanned_before = was_scanned(db, connection.code)
        # Only fingerprints tell whether what an interrupted scan read still holds, so none is gone without.
        sizes = {} if full or resume_from else dataset_sizes(db, connection.code)
    threads = _THREADS | {"workers": datasets_at_once(sizes)}
    started = time.monotonic()
    stopped = threading.Event()
    with ExitStack() as cleanup:
        pools = {name: ThreadPoolExecutor(size, f"scan-{name}") for name, size in threads.items()}
        for pool in pools.values():
            cleanup.callback(pool.shutdown, wait=False, cancel_futures=True)
        session = cleanup.enter_context(Session(connection.access))
        cleanup.callback(stopped.set)
        fetchers = pools.pop("fetchers")
        columns = partial(column_sets, session, job="scan")
        scanner = DatasetScanner(
            connection,
            session,
            catalog,
            fetchers,
            tally,
            clock,
            resume_from,
            stopped,
            scanned_before,
            columns,
        )
        fingerprints = None if full else FingerprintReader(session, "scan", QueryRation(sizes).allows)
        ProjectWalker(scanner, fingerprints, **pools).walk()
        tally.problems += review_inherited(catalog, connection, session)
    with catalog.read() as db:
        tables, rows, size = totals(db, connection.code)
    return ScanSummary(
        connection=connection.code,
        tables=tables,
        rows=rows,
        bytes=size,
        created=tally.entries["created"],
        changed=tally.entries["changed"],
        deleted=tally.entries["deleted"],
        requests=session.http.requests,
        queries=session.queries,
        bytes_billed=session.bytes_billed,
        seconds=round(time.monotonic() - started, 3),
        emulated=connection.access.endpoints.emulated,
    )
