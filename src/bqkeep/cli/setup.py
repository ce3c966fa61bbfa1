"""The commands that set a connection up: init and check."""

from itertools import groupby
from typing import TYPE_CHECKING, Annotated

import typer

from bqkeep.cli import options
from bqkeep.cli.options import Invocation
from bqkeep.cli.output import EXIT_FAILED, EXIT_PARTIAL, print_json, print_problems, say, tell

if TYPE_CHECKING:
    from bqkeep.check.report import Check, CheckReport


def init(
    call: Invocation,
    project: Annotated[str | None, typer.Option(metavar="ID", help="Cover this project.")] = None,
    organization: Annotated[
        str | None,
        typer.Option(
            metavar="NUMBER", help="Cover this organization, or `all` projects that the account sees."
        ),
    ] = None,
    code: Annotated[
        str | None, typer.Option(help="Starts every key in the catalog. By default, the project's id.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="A name to display.")] = None,
    key: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="A Google key file. By default, Application Default Credentials."),
    ] = None,
    billing_project: Annotated[
        str | None, typer.Option(metavar="ID", help="Run queries in this project.")
    ] = None,
) -> None:
    """Write a commented connection file."""
    file = call.keep.init(
        project=project,
        organization=organization,
        code=code,
        name=name,
        key=key,
        billing_project=billing_project,
    )
    if call.as_json:
        print_json({"file": file})
    else:
        say(f"Wrote {file}")
        tell("Next: bqkeep check, then bqkeep scan.")


def check(call: Invocation, connections: options.Connections = None, project: options.Project = None) -> None:
    """Try each capability, and show how to grant what is missing. Nothing is billed or written."""
    report = call.keep.check(codes=connections or (), project=project)
    if call.as_json:
        print_json(report)
        print_problems(report.problems)
    else:
        _print_checks(report)
        if not report.problems and any(one.ok is False for one in report.checks):
            say("All that is set up works. A line with `no` matters only if you want that feature.", "bold")
    if report.problems:
        raise typer.Exit(EXIT_PARTIAL if report.can_scan else EXIT_FAILED)


def _print_checks(report: "CheckReport") -> None:
    for connection, checks in groupby(report.checks, lambda one: one.connection):
        say(connection, "bold")
        for one in checks:
            verdict, style = _verdict(one)
            say(f"  {one.name:<13} {verdict:<8} {one.detail}", style)
            for line in (one.remedy or "").splitlines():
                say(f"      {line}")
    # What is left are the files that could not be read.
    shown = {one.remedy for one in report.checks}
    print_problems([problem for problem in report.problems if problem.remedy not in shown])


def _verdict(one: "Check") -> tuple[str, str | None]:
    if one.ok is None:
        return "-", "dim"
    if one.ok:
        return "ok", None
    return ("FAILED", "red") if one.required else ("no", "yellow")
