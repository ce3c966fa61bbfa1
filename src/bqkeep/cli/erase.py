"""The command erase."""

from typing import TYPE_CHECKING, Annotated

import typer

from bqkeep.cli.copies import Url
from bqkeep.cli.options import Invocation
from bqkeep.cli.output import moment, number, print_table, progress_bar, say
from bqkeep.model.narration import counted, some_of

if TYPE_CHECKING:
    from bqkeep import EraseReport

_TABLES_SHOWN = 40


def erase(
    call: Invocation,
    url: Url,
    column: Annotated[
        str, typer.Option("--column", metavar="PATH", help="The column, such as email or customer.id.")
    ],
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="NAME",
            help="Tables, families, datasets or globs. With none, all of the copy.",
            show_default=False,
        ),
    ] = None,
    value: Annotated[
        list[str] | None,
        typer.Option("--value", metavar="V", help="Erase the rows that have this value. May be repeated."),
    ] = None,
    values: Annotated[
        str | None, typer.Option("--values", metavar="FILE", help="A file with one value a line.")
    ] = None,
    drop: Annotated[bool, typer.Option("--drop", help="Erase the column itself, and keep the rows.")] = False,
    lift: Annotated[
        bool, typer.Option("--lift", help="Forget the erasure, so that later exports copy it again.")
    ] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the counts; change nothing.")] = False,
) -> None:
    """Remove a person's rows, or a column, from every version of a copy. It cannot be undone."""
    with progress_bar() as progress:
        report = call.keep.erase(
            url,
            *names or (),
            column=column,
            value=value or None,
            values=values,
            drop=drop,
            lift=lift,
            dry_run=dry_run,
            progress=progress,
        )
    call.finish(report, render_erase)


def render_erase(report: "EraseReport") -> None:
    shown = sorted(report.erased, key=lambda one: not one.files)[:_TABLES_SHOWN]
    if rows := [(one.table, number(one.rows), number(one.files), len(one.versions)) for one in shown]:
        print_table(["Table", "Rows", "Files", "Versions"], rows, right=["Rows", "Files", "Versions"])
    if len(shown) < len(report.erased):
        say(f"... and {len(report.erased) - len(shown):,} more tables; --json lists them all.")
    if report.lacking:
        say(f"Without the column {report.column}: {some_of(report.lacking)}.")
    say(f"{_summary(report)} at {report.destination}, {moment(report.time)}.")
    if not (report.complete or report.dry_run):
        say("It is not complete: see the problems.")


def _summary(report: "EraseReport") -> str:
    if report.action == "lift":
        return f"{'Would lift' if report.dry_run else 'Lifted'} the erasure by {report.column}"
    verb, files = "Would erase" if report.dry_run else "Erased", counted(report.files, "file")
    if report.action == "drop":
        return f"{verb} the column {report.column} from {files}"
    values = f"{counted(report.values, 'value')} of {report.column}"
    return f"{verb} {counted(report.rows, 'row')} from {files}, by {values},"
