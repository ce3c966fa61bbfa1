"""A run of a job: what the job hands to the runner, and the record that is left of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Generic, TypeVar

from bqkeep.model.errors import BqkeepError, Problem

RUNNING, DONE, PARTIAL, FAILED, INTERRUPTED = "running", "done", "partial", "failed", "interrupted"
# Keys of a run's summary. A one-off was told what to work on, as by `export --to` or `profile KEY`, so it
# says nothing of the job as the files set it up. An unloaded run never began, since those files did not load;
# its value is their stamp.
ONE_OFF, UNLOADED = "one_off", "unloaded"

Report = TypeVar("Report")
# By connection code, the error that ended its task or kept it from starting.
Failures = Mapping[str, BqkeepError]


@dataclass(frozen=True)
class Run:
    id: int
    job: str
    connection: str | None
    started: datetime
    finished: datetime | None
    outcome: str
    summary: Mapping[str, Any]
    problems: tuple[Problem, ...]

    @property
    def is_one_off(self) -> bool:
        return bool(self.summary.get(ONE_OFF))


@dataclass(frozen=True)
class Result:
    """What the catalog is to keep of a task that came to its end."""

    summary: object
    problems: Sequence[Problem] = ()
    failed: bool = False

    @property
    def outcome(self) -> str:
        return FAILED if self.failed else PARTIAL if self.problems else DONE


@dataclass(frozen=True)
class Task:
    """A job's work on one connection. Tasks of one job that have the same `lock` take turns."""

    connection: str
    perform: Callable[[], Result]
    lock: str | None = None
    # A dry run takes no lock, and is not recorded.
    dry_run: bool = False
    one_off: bool = False


@dataclass(frozen=True)
class Work(Generic[Report]):
    """A job's tasks, and how to make its report once they have run."""

    tasks: Sequence[Task]
    report: Callable[[Failures], Report]


def came_to_nothing(done: int, problems: Sequence[Problem]) -> bool:
    """Whether a task failed that dealt with `done` objects. Stopping at the budget is no failure."""
    return not done and any(problem.code != "over_budget" for problem in problems)


def attributed(problems: Mapping[str, Sequence[Problem]]) -> tuple[Problem, ...]:
    """`problems` by code, as one list. Connections can overlap, so among several each says whose it is."""
    return tuple(
        replace(problem, reason=f"Connection {code}: {problem.reason}") if len(problems) > 1 else problem
        for code, own in problems.items()
        for problem in own
    )
