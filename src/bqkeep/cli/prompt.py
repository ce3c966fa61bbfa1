"""A prompt at which the demo types. What it shows is the command that runs, by that command's own code."""

import shlex
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from inspect import Signature, signature
from typing import Any

import typer

from bqkeep.api.keep import Keep
from bqkeep.cli import catalog, copies, history, report, restore, scan
from bqkeep.cli.options import Invocation, Result
from bqkeep.cli.output import say
from bqkeep.model.errors import Problem

_COMMANDS = (scan.scan, report.report, history.changes, catalog.lineage, copies.versions, restore.restore)


class Prompt(Invocation):
    """Runs commands on a home that is already open, and so by its clock. It gathers their problems."""

    def __init__(self, keep: Keep) -> None:
        super().__init__(keep.home, as_json=False, verbose=False, resources=ExitStack())
        self.keep = keep
        self.problems: list[Problem] = []
        self._result: Any = None
        app = typer.Typer(add_completion=False)
        for command in _COMMANDS:
            app.command()(self._bound(command))
        self._commands = typer.main.get_command(app)

    def run(self, *words: object) -> Any:
        """Shows a command and its output. Returns its report, if it makes one."""
        arguments, self._result = list(map(str, words)), None
        say(f"$ bqkeep {shlex.join(arguments)}", "cyan")
        sys.stdout.flush()
        with self._commands.make_context("bqkeep", arguments) as context:
            self._commands.invoke(context)
        return self._result

    def finish(self, result: Result, render: Callable[[Result], None], *, failed: bool = False) -> None:
        render(result)
        for note in getattr(result, "notes", ()):
            say(note, "yellow")
        self.problems += getattr(result, "problems", ())
        self._result = result

    def _bound(self, command: Callable[..., None]) -> Callable[..., None]:
        @wraps(command)
        def run(**given: Any) -> None:
            command(self, **given)

        _, *own = signature(command).parameters.values()
        run.__signature__ = Signature(own)  # type: ignore[attr-defined]
        return run
