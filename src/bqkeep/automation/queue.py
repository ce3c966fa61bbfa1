"""The queue of runs. They go one at a time, as they were asked for."""

import json
import logging
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from subprocess import PIPE, Popen
from typing import TYPE_CHECKING, Literal

from bqkeep.api.keep import Keep
from bqkeep.config.jobs import SCHEDULE_KEYS
from bqkeep.model.errors import Problem
from bqkeep.model.jsonable import jsonable
from bqkeep.model.progress import Progress

log = logging.getLogger(__name__)

_STOP_SECONDS = 10
_TASKS_SHOWN = 8


if TYPE_CHECKING:
    JobName = str
else:
    # Requests are checked against it, and the OpenAPI page lists it.
    JobName = Literal[tuple(SCHEDULE_KEYS)]


@dataclass(frozen=True)
class RunRequest:
    """A job to run. With no `connection`, it runs on all that are set up for it."""

    job: JobName
    connection: str | None = None


@dataclass(frozen=True, kw_only=True)
class ProfileRequest(RunRequest):
    """The profile of one table, under a cap."""

    key: str
    max_bytes_billed: int
    full: bool


@dataclass(frozen=True)
class Activity:
    """What this server is doing. Runs that the command line started are not part of it."""

    running: RunRequest | ProfileRequest | None
    started: datetime | None
    progress: tuple[Progress, ...]
    waiting: tuple[RunRequest | ProfileRequest, ...]


class RunQueue:
    def __init__(self, keep: Keep, after_run: Callable[[], None]) -> None:
        self._keep = keep
        self._after_run = after_run
        self._changed = threading.Condition()
        self._waiting: list[RunRequest] = []
        self._running: RunRequest | None = None
        self._started: datetime | None = None
        self._progress: dict[str, Progress] = {}
        self._process: Popen[bytes] | None = None
        self._closed = False
        self._thread = threading.Thread(target=self._work, name="queue", daemon=True)
        self._thread.start()

    def submit(self, *requests: RunRequest) -> None:
        """A request that is already waiting is not added again, so a backlog cannot grow."""
        with self._changed:
            self._waiting = list(dict.fromkeys([*self._waiting, *requests]))
            self._changed.notify()

    def activity(self) -> Activity:
        with self._changed:
            progress = tuple(self._progress.values())[-_TASKS_SHOWN:]
            return Activity(self._running, self._started, progress, tuple(self._waiting))

    def close(self) -> None:
        """Interrupts the run, and drops those that wait."""
        with self._changed:
            self._closed = True
            self._changed.notify()
            process = self._process
        if process and process.stdin:
            with suppress(OSError):
                process.stdin.close()
        self._thread.join(_STOP_SECONDS)
        if process and self._thread.is_alive():
            process.kill()

    def _work(self) -> None:
        while request := self._next():
            log.info("Starting: %s %s", request.job, request.connection or "(every connection)")
            try:
                self._run(request)
                self._after_run()
            except Exception as error:
                log.error("The %s failed: %s", request.job, error)
            with self._changed:
                self._running, self._started, self._progress, self._process = None, None, {}, None

    def _next(self) -> RunRequest | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
            if not self._closed:
                self._running, self._started = self._waiting.pop(0), self._keep.now()
            return self._running

    def _run(self, request: RunRequest) -> None:
        try:
            code = self._follow(request)
            how = f"was ended by signal {-code}" if code < 0 else f"stopped with exit code {code}"
        except OSError as error:
            code, how = 1, f"could not be started: {error.strerror}"
        if code and not self._closed:
            remedy = "See the server's standard error, and check that the machine has enough memory."
            problem = Problem(request.job, "run_crashed", f"The run {how}.", remedy)
            self._keep.record_failure(request.job, problem, one_off=isinstance(request, ProfileRequest))

    def _follow(self, request: RunRequest) -> int:
        """The exit code of the request's process."""
        with self._changed:
            if self._closed:
                return 0
            # -P keeps the current folder off the import path. In a session of its own, it is deaf to Ctrl-C.
            command = [sys.executable, "-P", "-m", "bqkeep.automation.worker"]
            process = self._process = Popen(command, stdin=PIPE, stdout=PIPE, start_new_session=True)
            message = jsonable({"home": self._keep.home, "request": request})
            assert process.stdin
            process.stdin.write(json.dumps(message).encode() + b"\n")
            process.stdin.flush()
        with process:
            for line in process.stdout or ():
                # A library may print lines of its own.
                with suppress(ValueError, TypeError), self._changed:
                    progress = Progress(**json.loads(line))
                    self._progress[progress.task] = progress
            # Before its input is closed, which would interrupt it.
            return process.wait()
