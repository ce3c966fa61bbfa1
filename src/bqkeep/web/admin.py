"""Connections, the schedule, runs and health."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bqkeep.api.admin import ConnectionStatus, Health
from bqkeep.automation.queue import Activity, RunRequest
from bqkeep.automation.schedule import Appointment
from bqkeep.config.jobs import JOBS
from bqkeep.model.errors import Problem, SettingsError
from bqkeep.model.results import Paging
from bqkeep.model.runs import Run
from bqkeep.web.site import Site

_RUNS_A_PAGE = 20


@dataclass(frozen=True)
class Admin:
    """The admin page's values. `schedule` is empty under --no-schedule; `problems` are the settings'.

    On `standby`, another server keeps the schedule.
    """

    connections: Sequence[ConnectionStatus]
    schedule: Sequence[Appointment]
    activity: Activity
    runs: Sequence[Run]
    paging: Paging
    problems: Sequence[Problem]
    standby: bool


def admin(site: Site, page: int) -> Admin:
    # First, so that a run which ends meanwhile is seen either as running or as recorded.
    activity = site.queue.activity()
    connections, problems = site.keep.connections()
    runs = site.keep.runs(_RUNS_A_PAGE + 1, offset=(page - 1) * _RUNS_A_PAGE)
    schedule = site.schedule
    return Admin(
        connections=connections,
        schedule=schedule.appointments() if schedule else (),
        activity=activity,
        runs=runs[:_RUNS_A_PAGE],
        paging=Paging(page, _RUNS_A_PAGE, more=len(runs) > _RUNS_A_PAGE),
        problems=(*problems, *([schedule.problem] if schedule and schedule.problem else [])),
        standby=bool(schedule and not (schedule.is_kept or schedule.problem)),
    )


def start(site: Site, request: RunRequest) -> Activity:
    """Queues a job that is set up."""
    connections, _ = site.keep.connections()
    if not any(request.job in each.jobs and request.connection in (None, each.code) for each in connections):
        which = "This connection is not" if request.connection else "No connection is"
        remedy = f"That takes an enabled connection file with {JOBS[request.job].needs or 'no mistakes'}."
        raise SettingsError(
            request.connection or request.job,
            "not_set_up",
            f"{which} set up to {JOBS[request.job].action.lower()}.",
            remedy,
        )
    return enqueue(site, request)


def enqueue(site: Site, request: RunRequest) -> Activity:
    """Queues a run, unless it is the one under way."""
    if site.queue.activity().running != request:
        site.queue.submit(request)
    return site.queue.activity()


def health(site: Site) -> Health:
    jobs = site.keep.health()
    return replace(jobs, ok=False) if site.schedule and site.schedule.problem else jobs
