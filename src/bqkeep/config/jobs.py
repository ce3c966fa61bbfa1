"""The registry of jobs. The runner, the schedule, the admin page and health know no other list."""

from dataclasses import dataclass
from operator import attrgetter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from bqkeep.config.connection import Connection

AFTER_SCAN = "after scan"


@dataclass(frozen=True)
class Job:
    """A kind of run. Its folder and its method of Keep have its `name`."""

    name: str
    # What its button says, and what the admin page says it does.
    action: str
    about: str
    # Its key under `automation`, and that key's default. With no key, `serve` never runs it.
    setting: str | None = None
    default: str = "off"
    # The key of a connection file that sets it up, which `Connection` spells alike. With none, all run it.
    needs: str | None = None
    # How long it waits for a lock that another run holds.
    wait_seconds: float = 60
    # If not, it makes no catalog, and goes on unrecorded where one cannot be written.
    needs_catalog: bool = True


_JOBS = (
    Job("scan", "Scan", "Records the tables, and what changed", "launch-inventory", "0 0 1 * * ?"),
    Job(
        "usage",
        "Read usage",
        "Reads who ran what, and its cost",
        "usage",
        AFTER_SCAN,
        needs="usage.enabled",
    ),
    Job(
        "profile",
        "Profile",
        "Computes statistics of columns",
        "collect-fingerprint",
        "0 0 3 ? * SAT",
        needs="profile.filter",
        wait_seconds=0,
    ),
    Job(
        "publish",
        "Publish",
        "Writes the catalog to a BigQuery table",
        "publish",
        AFTER_SCAN,
        needs="publish.table",
        wait_seconds=120,
    ),
    Job(
        "export",
        "Export",
        "Brings the copies up to date",
        "export",
        AFTER_SCAN,
        needs="exports",
        needs_catalog=False,
    ),
    # Last, so that it can tell of the others.
    Job("report", "Send report", "Sends new findings as alerts", "report", AFTER_SCAN, needs="report.notify"),
)
JOBS = {job.name: job for job in _JOBS}
# The key under `automation` of each job that has one.
SCHEDULE_KEYS = {name: job.setting for name, job in JOBS.items() if job.setting}


def jobs_of(connection: "Connection | None") -> tuple[str, ...]:
    """The jobs that `serve` runs on a connection. None stands for one that has no file."""
    needs = {name: JOBS[name].needs for name in SCHEDULE_KEYS}
    return tuple(job for job, key in needs.items() if not key or (connection and attrgetter(key)(connection)))
