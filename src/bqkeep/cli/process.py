"""How a command ends: errors become messages and exit codes here, and nowhere else."""

import errno
import functools
import io
import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TextIO

import typer

from bqkeep.cli.output import EXIT_FAILED, EXIT_INTERRUPTED, EXIT_SETTINGS, print_json, print_problems, tell
from bqkeep.model.errors import BqkeepError, NotFoundError, Problem, SettingsError

log = logging.getLogger(__name__)

_STDOUT = 1
# From glibc's malloc.h.
_M_ARENA_MAX = -8


class _Stream(io.BufferedWriter):
    """A standard stream whose failure neither stops a job nor hides its exit code, as Python's would.

    Failures are caught above the buffer. Beneath it, Ctrl-C could land between a write and the buffer's
    note of it, and the text would be written again.
    """

    def write(self, data: Any) -> int:
        try:
            return super().write(data)
        except OSError as error:
            self._failed(error)
            return len(data)

    def flush(self) -> None:
        try:
            super().flush()
        except OSError as error:
            self._failed(error)

    def _failed(self, error: OSError) -> None:
        """Only a result that is lost while it has a reader (unlike `| head`) ends the command."""
        if self.fileno() == _STDOUT and not isinstance(error, BrokenPipeError):
            # Not raised: `--help`, and the flush at exit, write from outside `guarded`.
            print_problems([_disk_problem("standard output", error)])
            os._exit(EXIT_FAILED)


def prepare_process() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # gRPC writes its own lines to standard error, beside the message that we make of the same failure.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    sys.stdout = _reopened(sys.stdout, by_line=False)
    sys.stderr = _reopened(sys.stderr, by_line=True)
    _limit_arenas()


def _limit_arenas() -> None:
    """glibc makes eight heaps a core, and each keeps what its threads have freed: 50 MB in an export."""
    if sys.platform == "linux" and "MALLOC_ARENA_MAX" not in os.environ:
        with suppress(ImportError, AttributeError):
            import ctypes

            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, max(2, len(os.sched_getaffinity(0))))


def _reopened(stream: TextIO | None, *, by_line: bool) -> TextIO:
    """The stream as a `_Stream`, unless it is a terminal. It is None if the process began with it closed."""
    if isinstance(stream, io.TextIOWrapper) and stream.isatty():
        stream.reconfigure(errors="backslashreplace")
        return stream
    file = io.FileIO(os.devnull, "w") if stream is None else io.FileIO(stream.fileno(), "w", closefd=False)
    return io.TextIOWrapper(_Stream(file), "utf-8", "backslashreplace", line_buffering=by_line)


def guarded(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        try:
            command(**arguments)
            sys.stdout.flush()
        except (typer.Exit, typer.Abort, typer.BadParameter):
            raise
        except KeyboardInterrupt:
            tell("Interrupted. What was finished is kept; run again for the rest.")
            leave(EXIT_INTERRUPTED)
        except Exception as error:
            problems = _problems(error)
            print_problems(problems)
            if arguments.get("as_json"):
                print_json({"problems": problems})
            leave(EXIT_SETTINGS if isinstance(error, SettingsError | NotFoundError) else EXIT_FAILED)

    return run


def _problems(error: Exception) -> tuple[Problem, ...]:
    if isinstance(error, BqkeepError):
        return (error.problem, *error.others)
    if isinstance(error, OSError) and error.errno:
        return (_disk_problem(str(error.filename or "bqkeep"), error),)
    if isinstance(error, UnicodeEncodeError):
        return (
            Problem(ascii(error.object), "bad_arguments", "This is not valid text.", "Give it as UTF-8."),
        )
    if log.isEnabledFor(logging.DEBUG):
        import traceback

        log.debug("%s", "".join(traceback.format_tb(error.__traceback__)))
    remedy = "This is a fault in bqkeep. Please report it, with what --verbose prints."
    return (Problem("bqkeep", "internal_error", f"{type(error).__name__}: {error}", remedy),)


def _disk_problem(subject: str, error: OSError) -> Problem:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Problem(subject, "disk_full", f"{error.strerror}.", "Free some space and run again.")
    return Problem(subject, "disk_error", f"{error.strerror}.", "Check the path and its permissions.")


def leave(code: int) -> None:
    """Exit at once: a normal exit would wait for every thread that is still waiting on a silent server."""
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError):
            stream.flush()
    os._exit(code)
