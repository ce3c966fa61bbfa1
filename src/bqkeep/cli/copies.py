"""The commands that look at a copy: status, versions and verify."""

from collections.abc import Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

from bqkeep.cli import options
from bqkeep.cli.options import Invocation
from bqkeep.cli.output import moment, number, print_table, progress_bar, say, size
from bqkeep.model.narration import counted, some_of

if TYPE_CHECKING:
    from bqkeep import CheckedTable, StatusReport, TableStatus, VerifyReport, VersionsReport

_MISSING_SHOWN = 40
_HOLDS = {
    "last_complete": "it is the newest complete one",
    "fullest": "the newest has under half its rows",
    "replaced_unit": "it is the last with a retained unit that has since been replaced",
}

Url = Annotated[str, typer.Argument(metavar="URL", help="The folder or s3://bucket/prefix of a copy.")]
AnyUrl = Annotated[
    str | None,
    typer.Argument(
        metavar="URL",
        help="The folder or s3://bucket/prefix of a copy. By default, every copy in `exports`.",
        show_default=False,
    ),
]


def status(call: Invocation, url: AnyUrl = None) -> None:
    """Show what a copy holds, and how fresh it is."""
    call.finish(call.keep.status(url), render_status)


def versions(
    call: Invocation,
    url: Url,
    name: Annotated[
        str | None, typer.Argument(metavar="NAME", help="Only this table.", show_default=False)
    ] = None,
) -> None:
    """List the versions that a copy keeps, newest first."""
    call.finish(call.keep.versions(url, name), render_versions)


def verify(
    call: Invocation,
    url: AnyUrl = None,
    quick: Annotated[bool, typer.Option("--quick", help="Check names and sizes; download no data.")] = False,
    subset: Annotated[
        str | None,
        typer.Option("--subset", metavar="N/T|P%", help="Read only part N of T, or P percent of the files."),
    ] = None,
    source: Annotated[
        bool, typer.Option("--source", help="Also ask BigQuery what is stale or missing.")
    ] = False,
    connections: options.Connections = None,
    project: options.Project = None,
) -> None:
    """Check a copy against its manifests, and against BigQuery."""
    with progress_bar() as progress:
        report = call.keep.verify(
            url,
            quick=quick,
            subset=subset,
            source=source,
            codes=connections or (),
            project=project,
            progress=progress,
        )
    call.finish(report, render_verify)


def render_status(report: "StatusReport") -> None:
    for at, url in enumerate(report.destinations):
        if at:
            say()
        say(f"{url}, as of {moment(report.time)}", "bold")
        if tables := [table for table in report.tables if table.destination == url]:
            _print_status(tables, report.keep)
        else:
            say("No table to show.")


def _print_status(tables: Sequence["TableStatus"], keep: tuple[str, ...]) -> None:
    rows = [
        (
            t.table,
            t.version,
            number(t.units),
            t.first or "",
            t.last or "",
            number(t.rows),
            size(t.bytes),
            size(t.older_bytes),
            moment(t.exported),
            number(t.provisional),
            number(t.retained),
        )
        for t in tables
    ]
    texts = ["Table", "First", "Last", "Exported"]
    headings = ["Table", "Version", "Units", "First", "Last", "Rows", "Bytes", "In older", "Exported"]
    headings += ["Provisional", "Retained"]
    print_table(headings, rows, right=[heading for heading in headings if heading not in texts])
    if len({table.keep for table in tables}) == 1:
        keep = keep or tables[0].keep
    if keep:
        say(f"Policy: {', '.join(keep)}.")
    for table in tables:
        _print_evidence(table)
        if table.keep != keep:
            say(f"{table.table}: its own policy is {', '.join(table.keep)}.")
        if not table.complete:
            say(f"{table.table}: version {table.version} has failed or deferred units.")
        if table.filtered:
            say(f"{table.table}: a row policy chose the rows of {counted(table.filtered, 'unit')}.")
        for held in table.held:
            why = ", and ".join(_HOLDS[reason] for reason in held.reasons)
            say(f"{table.table}: version {held.version} is held until --drop-versions, since {why}.")


def _print_evidence(table: "TableStatus | CheckedTable") -> None:
    if table.erased:
        say(f"{table.table}: {counted(table.erased, 'row')} erased from the copy.")
    if table.left_out:
        columns = (
            f"{one.path} ({one.reason}; still in {_versions(one.in_versions)})"
            if one.in_versions
            else f"{one.path} ({one.reason})"
            for one in table.left_out
        )
        say(f"{table.table}: left out: {', '.join(columns)}.")
    if units := table.retained_units:
        rows, names = counted(sum(one.rows for one in units), "row"), some_of([one.unit for one in units])
        say(f"{table.table}: {rows} retained, which cannot be checked against BigQuery: {names}.")


def _versions(numbers: Sequence[int]) -> str:
    """As in `versions 1-30, 32`."""
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    listed = ", ".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
    return f"version{'s' if numbers[1:] else ''} {listed}"


def render_versions(report: "VersionsReport") -> None:
    rows = [
        (
            v.table,
            v.version,
            moment(v.time),
            number(v.rows),
            size(v.bytes),
            "yes" if v.complete else "no",
            "held" if v.held else "",
        )
        for v in report.versions
    ]
    headings = ["Table", "Version", "Time", "Rows", "Bytes", "Complete", "Held"]
    print_table(headings, rows, right=["Version", "Rows", "Bytes"])


def render_verify(report: "VerifyReport") -> None:
    counts = {"table": report.tables, "unit": report.units, "file": report.files, "row": report.rows}
    checked = ", ".join(counted(count, word) for word, count in counts.items())
    verdict = "OK" if report.ok else counted(len(report.problems), "problem")
    read = f" Read {counted(report.files_read, 'file')}." if report.files_read < report.files else ""
    say(f"{verdict}: {checked}, {size(report.bytes)}, in {counted(report.versions, 'version')}.{read}")
    for url in report.destinations:
        say()
        say(f"{url}, checked at {moment(report.time)}", "bold")
        if tables := [table for table in report.checked if table.destination == url]:
            _print_checked(tables)
        else:
            say("No table was checked.")
        if stale := [(u.table, u.unit, u.reason) for u in report.stale if u.destination == url]:
            print_table(["Table", "Stale unit", "Reason"], stale)
        if missing := [(u.table, u.unit) for u in report.missing if u.destination == url]:
            print_table(["Table", "Missing unit"], missing[:_MISSING_SHOWN])
        if (more := len(missing) - _MISSING_SHOWN) > 0:
            say(f"... and {more:,} more units; --json lists them all.")


def _print_checked(tables: Sequence["CheckedTable"]) -> None:
    columns = {"Version": [str(t.version) for t in tables], "Rows": [number(t.rows) for t in tables]}
    if any(table.source_rows is not None for table in tables):
        columns["In BigQuery"] = [number(t.source_rows) or "unknown" for t in tables]
    rows = zip((table.table for table in tables), *columns.values(), strict=True)
    print_table(["Table", *columns], rows, right=list(columns))
    for table in tables:
        _print_evidence(table)
