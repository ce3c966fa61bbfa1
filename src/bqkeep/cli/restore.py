"""The command restore."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated

import typer

from bqkeep.cli import options
from bqkeep.cli.copies import Url
from bqkeep.cli.options import Invocation
from bqkeep.cli.output import number, print_table, progress_bar, say, size
from bqkeep.model.narration import counted, some_of

if TYPE_CHECKING:
    from bqkeep import RestoreReport

_OBJECTS_SHOWN = 40
_WOULD = {"created": "create", "replaced": "replace", "refused": "refuse"}


def restore(
    call: Invocation,
    url: Url,
    to: Annotated[
        str, typer.Option("--to", metavar="PROJECT[.DATASET[.TABLE]]", help="Where it goes in BigQuery.")
    ],
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME",
            help="Tables, families, views, routines, datasets or globs. With none, all of the copy.",
            show_default=False,
        ),
    ] = None,
    at: Annotated[
        str | None,
        typer.Option("--at", metavar="T", help="As the copy was then: a date, an ISO time or an age (7d)."),
    ] = None,
    version: Annotated[
        int | None, typer.Option("--version", metavar="N", help="This version of one table or family.")
    ] = None,
    replace: Annotated[
        bool, typer.Option("--replace", help="Replace what exists. The old table is kept as a snapshot.")
    ] = False,
    retained: Annotated[
        bool, typer.Option("--retained", help="Also bring back expired partitions and dropped shards.")
    ] = False,
    access: Annotated[bool, typer.Option("--access", help="Also restore grants.")] = False,
    quick: Annotated[bool, typer.Option("--quick", help="Do not read the rows back as proof.")] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the plan, the bytes and the cost; change nothing.")
    ] = False,
    max_bytes: Annotated[
        str | None,
        typer.Option(
            "--max-bytes",
            metavar="SIZE",
            help="The most to query and read back: 1TB unless given, 0 for no limit.",
        ),
    ] = None,
    connections: options.Connections = None,
    project: options.Project = None,
) -> None:
    """Put a copy back into BigQuery, and prove that the rows are the same."""
    with progress_bar() as progress:
        report = call.keep.restore(
            url,
            *names or (),
            to=to,
            at=at,
            version=version,
            replace=replace,
            retained=retained,
            access=access,
            quick=quick,
            dry_run=dry_run,
            max_bytes=max_bytes,
            codes=connections or (),
            project=project,
            progress=progress,
        )
    call.finish(report, render_restore, failed=report.stopped)


def render_restore(report: "RestoreReport") -> None:
    """A dry run shows every object; a long real run, first those that it replaced or could not restore."""
    shown = list(report.restored)
    if not report.dry_run and len(shown) > _OBJECTS_SHOWN:
        shown = sorted(shown, key=lambda one: one.action in ("created", "unchanged"))[:_OBJECTS_SHOWN]
    would = _WOULD if report.dry_run else {}
    rows = [
        (
            one.object,
            one.to,
            one.type,
            would.get(one.action, one.action),
            number(one.version),
            number(one.rows),
            "yes" if one.verified else "" if one.rows is None or report.dry_run else "no",
        )
        for one in shown
    ]
    if rows:
        headings = ["Object", "To", "Type", "Action", "Version", "Rows", "Verified"]
        print_table(headings, rows, right=["Version", "Rows"])
    if len(shown) < len(report.restored):
        say(f"... and {len(report.restored) - len(shown):,} more objects; --json lists them all.")
    for remark, targets in _remarks(report).items():
        say(f"{some_of(targets)}: {remark}")
    say(_summary(report))


def _remarks(report: "RestoreReport") -> dict[str, list[str]]:
    """Each remark with the targets that it holds for, so that a thousand shards do not repeat it."""
    found: dict[str, list[str]] = {}
    for one in report.restored:
        kept = [f"the old table {'would be' if report.dry_run else 'is'} kept as {one.snapshot}."]
        omitted = [f"without {omission.what}. {omission.why}" for omission in one.omitted]
        for remark in (*kept * bool(one.snapshot), *omitted, *one.notes):
            found.setdefault(remark, []).append(one.to)
    return found


def _summary(report: "RestoreReport") -> str:
    actions = Counter(one.action for one in report.restored)
    done = [one for one in report.restored if one.action in ("created", "replaced")]
    amount = f"{counted(len(done), 'object')} ({counted(sum(one.rows or 0 for one in done), 'row')})"
    others = "".join(
        f", {actions[word]:,} {word}" for word in ("unchanged", "refused", "failed") if actions[word]
    )
    others = others.replace(",", ";", 1)
    if report.dry_run:
        return (
            f"Would restore {amount}{others}.\n"
            f"{counted(report.jobs, 'job')}; {size(report.upload_bytes)} to upload, "
            f"{size(report.query_bytes)} to query and {size(report.read_bytes)} to read back. "
            f"Estimated cost: ${report.estimated_cost:,.2f}."
        )
    billed = f" Queries billed {size(report.bytes_billed)}." if report.bytes_billed else ""
    return f"Restored {amount} in {report.seconds:.1f} s{others}.{billed}"
