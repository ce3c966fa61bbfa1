"""The options that commands share."""

import logging
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, wraps
from inspect import Parameter, Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from bqkeep.cli.output import EXIT_FAILED, EXIT_PARTIAL, log_to_stderr, print_json, print_problems, tell

if TYPE_CHECKING:
    from bqkeep.api.keep import Keep

Result = TypeVar("Result")

Home = Annotated[
    Path | None,
    typer.Option("--home", metavar="DIR", help="The folder with connections/ and the catalog."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Log each call on standard error.")]
Connections = Annotated[
    list[str] | None,
    typer.Option("--connection", "-c", metavar="CODE", help="Only this connection. May be repeated."),
]
Project = Annotated[
    str | None,
    typer.Option("--project", metavar="ID", help="Use this project, with no connection file."),
]
Key = Annotated[str, typer.Argument(metavar="KEY", help="A key, or project.dataset.table.")]
Prefix = Annotated[
    str | None,
    typer.Argument(metavar="PREFIX", help="A connection, project, dataset or table; whole segments only."),
]
At = Annotated[
    str | None,
    typer.Option(
        "--at", metavar="T", help="As scans had seen it by then: a date, an ISO time or an age (7d)."
    ),
]


def set_verbosity(verbose: bool) -> None:
    log_to_stderr(logging.DEBUG if verbose else logging.WARNING)


@dataclass
class Invocation:
    """One call of a command: the options that all of them have, and the home that those name."""

    home: Path | None
    as_json: bool
    verbose: bool
    resources: ExitStack

    @cached_property
    def keep(self) -> "Keep":
        from bqkeep.api.keep import Keep

        return self.resources.enter_context(Keep(self.home))

    def finish(self, result: Result, render: Callable[[Result], None], *, failed: bool = False) -> None:
        """Print a result, with any `notes` and `problems`. Exits 1 if `failed`, else 3 on any problem."""
        if self.as_json:
            print_json(result)
        else:
            render(result)
        sys.stdout.flush()
        for note in getattr(result, "notes", ()):
            tell(note, "yellow")
        print_problems(problems := getattr(result, "problems", ()))
        if failed or problems:
            raise typer.Exit(EXIT_FAILED if failed else EXIT_PARTIAL)


def with_shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command as Typer sees it: with --home, --json and --verbose in place of its `Invocation`."""

    @wraps(command)
    def run(*, home: Path | None, as_json: bool, verbose: bool, **given: Any) -> None:
        set_verbosity(verbose)
        with ExitStack() as resources:
            command(Invocation(home, as_json, verbose, resources), **given)

    _, *own = signature(command).parameters.values()
    shared = [
        Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=kind)
        for name, kind, default in (
            ("home", Home, None),
            ("as_json", Json, False),
            ("verbose", Verbose, False),
        )
    ]
    run.__signature__ = Signature([*own, *shared])  # type: ignore[attr-defined]
    return run
