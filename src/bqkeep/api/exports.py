"""Exports as a home sees them: whose account each one uses, and what the catalog keeps of it."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from bqkeep.api.home import Home
from bqkeep.api.known_copies import known_copies, note_copies
from bqkeep.api.report import record_copies
from bqkeep.config.connection import Connection
from bqkeep.config.export_options import ExportOptions
from bqkeep.config.home import Loaded
from bqkeep.config.names import split_key
from bqkeep.copy.destinations import normal_url
from bqkeep.export import export
from bqkeep.export.reports import ExportReport, combined
from bqkeep.export.validate import validate
from bqkeep.model.errors import SettingsError
from bqkeep.model.progress import OnProgress
from bqkeep.model.runs import Failures, Result, Task, Work, came_to_nothing
from bqkeep.model.times import as_utc

Requests = list[tuple[Connection, ExportOptions]]


def export_work(
    loaded: Loaded, given: Mapping[str, Any], home: Home, progress: OnProgress
) -> Work[ExportReport]:
    """A task for each connection. They take no lock: leases at the destination keep exports apart."""
    options, clock = ExportOptions().updated(given), home.clock
    requests = _requested(loaded, options) if options.to else _configured(loaded.connections, options, given)
    by_code: dict[str, Requests] = defaultdict(list)
    for connection, item in requests:
        by_code[connection.code].append((connection, item))
    if len(by_code) > 1:
        # Bad settings in any connection stop all, before anything is copied.
        for connection, item in requests:
            validate(connection, item, as_utc(clock()).date())
    reports: list[ExportReport] = []

    def perform(own: Requests) -> Result:
        beside = [one for one in requests if one[0].code != own[0][0].code]
        # A destination that was typed just now is meant, whatever is there.
        expected = () if options.to else known_copies(home.path, {normal_url(one.to or "") for _, one in own})
        started = clock()
        failed: set[str] = set()

        def judge(item: ExportOptions, its: ExportReport) -> None:
            if not item.dry_run and came_to_nothing(its.copied + its.unchanged + its.removed, its.problems):
                failed.add(normal_url(item.to or ""))

        done = export(own, progress=progress, now=clock, beside=beside, expected=expected, on_each=judge)
        reports.append(done)
        # What the catalog keeps reaches alerts and assistants, and no erasure.
        remedy = "To see the error, run `bqkeep export`."
        done = replace(done, problems=tuple(one.unquoted(remedy) for one in done.problems))
        if not (options.to or options.forget or done.dry_run):
            note_copies(home.path, {unit.to for unit in done.units if unit.action in ("copied", "unchanged")})
            record_copies(home, own[0][0].code, done, started)
        urls = sorted({normal_url(item.to or "") for _, item in own if not (item.dry_run or item.forget)})
        summary = _summary(done) | {"destinations": urls, "failed_destinations": sorted(failed)}
        return Result(summary, done.problems, failed=done.stopped or bool(failed))

    def report(failures: Failures) -> ExportReport:
        if failures and len(by_code) == 1:
            raise next(iter(failures.values()))
        total = combined(reports)
        return replace(total, problems=(*total.problems, *(error.problem for error in failures.values())))

    is_one_off = bool(options.to or options.forget or options.exclude or options.today)
    tasks = [
        Task(code, partial(perform, own), dry_run=all(item.dry_run for _, item in own), one_off=is_one_off)
        for code, own in by_code.items()
    ]
    return Work(tasks, report)


def _requested(loaded: Loaded, options: ExportOptions) -> Requests:
    connections = loaded.connections
    if loaded.problems:
        # The file that cannot be read may be the one that was meant, with the filter that should apply.
        first = loaded.problems[0]
        remedy = f"{first.remedy} Or pick another connection with -c."
        raise SettingsError(first.object, first.code, first.reason, remedy)
    codes = {split_key(name)[0] for name in options.names if "/" in name}
    connections = tuple(one for one in connections if one.code in codes) or connections
    if len(connections) > 1:
        remedy = f"Pick one with -c: {', '.join(connection.code for connection in connections)}."
        raise SettingsError(
            "--to", "bad_arguments", "These tables could be read through several connections.", remedy
        )
    return [(connections[0], options)]


def _configured(
    connections: Sequence[Connection], options: ExportOptions, given: Mapping[str, Any]
) -> Requests:
    if options.names_tables or not any(connection.exports for connection in connections):
        remedy = (
            "Give --to with a folder or s3:// URL, or name no tables and set `exports` in a connection file."
        )
        raise SettingsError("--to", "bad_arguments", "There is no destination.", remedy)
    return [(one, item.updated(given)) for one in connections for item in one.exports]


def _summary(report: ExportReport) -> dict[str, Any]:
    tables: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for unit in report.units:
        tables[unit.to, unit.table].update(
            {unit.action: 1, "rows": unit.rows or 0 if unit.action == "copied" else 0}
        )
    counts = ("copied", "unchanged", "removed", "failed", "rows")
    return {
        name: getattr(report, name) for name in (*counts, "deferred", "bytes", "bytes_billed", "seconds")
    } | {
        "exports": [
            {"to": to, "table": table} | {name: tally[name] for name in counts}
            for (to, table), tally in tables.items()
        ]
    }
