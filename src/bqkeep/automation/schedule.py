"""When jobs run: `automation` in application.conf, and the thread that keeps to it."""

import logging
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from bqkeep.api.keep import Keep
from bqkeep.automation.cron import Cron, parse_cron
from bqkeep.automation.duty import Due, Duty
from bqkeep.automation.queue import RunQueue, RunRequest
from bqkeep.config.application import Application, load_application
from bqkeep.config.jobs import AFTER_SCAN, JOBS, SCHEDULE_KEYS
from bqkeep.config.limits import check_limits
from bqkeep.model.errors import BqkeepError, Problem

log = logging.getLogger(__name__)

# By job: a cron, `after scan` or `off`.
Timetable = Mapping[str, Cron | str]

_TICK_SECONDS = 1


@dataclass(frozen=True)
class Appointment:
    """When a job runs: a cron string, `after scan` or `off`. `setting` is its key under `automation`."""

    job: str
    setting: str
    when: str
    next: datetime | None


def read_timetable(application: Application) -> Timetable:
    """When each job runs. Raises SettingsError."""
    document = application.document
    # A slip must not leave a job on its default schedule.
    if not isinstance(document.get("automation") or {}, dict):
        remedy = "Write automation { launch-inventory = off }, or start with --no-schedule."
        raise document.place("automation").error("automation is not a section.", remedy, "bad_schedule")
    check_limits(document, [f"automation.{key}" for key in SCHEDULE_KEYS.values()])
    return {job: _read_when(application, job) for job in SCHEDULE_KEYS}


def _read_when(application: Application, job: str) -> Cron | str:
    key, default = SCHEDULE_KEYS[job], JOBS[job].default
    written = application.document.get("automation", key)
    text = application.automation.get(key, default)
    try:
        if isinstance(written, dict | list):
            raise ValueError("It is not text.")
        if text.lower() == "off":
            return "off"
        return AFTER_SCAN if text.lower() == AFTER_SCAN and job != "scan" else parse_cron(text)
    except ValueError as error:
        place = application.document.place("automation", key)
        remedy = 'Write it in quotes, like "0 0 1 * * ?" or "0 1 * * *"; or write off.'
        raise place.error(f"automation.{key} is not valid. {error}", remedy, "bad_schedule") from None


def cron_of(timetable: Timetable, job: str) -> Cron | None:
    when = timetable["scan"] if timetable[job] == AFTER_SCAN else timetable[job]
    return when if isinstance(when, Cron) else None


def missed(timetable: Timetable, last: Mapping[str, datetime | None], now: datetime) -> list[str]:
    """Those of `last` that fell due since they last started, or that follow a scan which did.

    One that never ran has missed nothing of its own.
    """

    def is_due(job: str) -> bool:
        cron, started = cron_of(timetable, job), last.get(job)
        due = cron.next_after(started) if cron and started else None
        return (due is not None and due <= now) or (timetable[job] == AFTER_SCAN and is_due("scan"))

    return [job for job in SCHEDULE_KEYS if job in last and is_due(job)]


class Schedule:
    """Queues each job when it falls due, while it has the home's duty. Otherwise it stands by for that.

    Raises SettingsError for a bad timetable. One that goes bad later is only a `problem`.
    """

    def __init__(self, keep: Keep, queue: RunQueue) -> None:
        self.problem: Problem | None = None
        self._keep, self._queue = keep, queue
        self._timetable = read_timetable(load_application(keep.home))
        self._duty = Duty(keep.home)
        self._checked = keep.now()
        self._is_caught_up = self._was_broken = False
        self._closed = threading.Event()
        self._tick()
        if not (self.is_kept or self.problem):
            log.info("Another server keeps this home's schedule. This one takes over when that stops.")
        self._thread = threading.Thread(target=self._work, name="schedule", daemon=True)
        self._thread.start()

    @property
    def is_kept(self) -> bool:
        """Whether by this server."""
        return self._duty.is_held

    def appointments(self) -> list[Appointment]:
        timetable, now = self._timetable, self._keep.now()
        return [
            Appointment(
                job,
                SCHEDULE_KEYS[job],
                when.text if isinstance(when, Cron) else when,
                cron.next_after(now) if (cron := cron_of(timetable, job)) else None,
            )
            for job, when in timetable.items()
        ]

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        self._duty.release()

    def _work(self) -> None:
        while not self._closed.wait(_TICK_SECONDS):
            self._tick()

    def _tick(self) -> None:
        problem = None
        for step in (self._queue_what_is_due, self._reread):
            try:
                step()
            except BqkeepError as error:
                problem = error.problem
                if problem != self.problem:
                    log.error("The schedule stays as it was. %s", error)
            except Exception:
                # The thread must outlive it, or no job would run again.
                log.exception("The schedule could not be kept.")
        self.problem = problem

    def _reread(self) -> None:
        self._timetable = read_timetable(load_application(self._keep.home))

    def _queue_what_is_due(self) -> None:
        """However long the machine slept, a job falls due once. A clock that is set back repeats none."""
        now, checked = self._keep.now(), self._checked
        self._checked = max(checked, now)
        if not self._duty.take():
            return
        due = missed(self._timetable, dict.fromkeys(self._timetable, checked), now)
        try:
            is_broken = self._keep.is_misconfigured()
            # On taking over, and again once a file is mended that kept jobs from starting.
            if not self._is_caught_up or (self._was_broken and not is_broken):
                due += self._overdue(now)
            self._is_caught_up, self._was_broken = True, is_broken
            if due:
                set_up = self._keep.last_starts()
                self._duty.note({job: Due(now, tuple(set_up.get(job, ()))) for job in due})
        finally:
            self._queue.submit(*(RunRequest(job) for job in SCHEDULE_KEYS if job in due))

    def _overdue(self, now: datetime) -> list[str]:
        """What fell due with no server running, or was queued by one that stopped before it was done."""
        starts = self._keep.last_starts()
        oldest = {job: min(filter(None, own.values()), default=None) for job, own in starts.items()}
        unfinished = [
            job
            for job, due in self._duty.noted().items()
            if self._timetable.get(job, "off") != "off" and due.is_unmet(starts.get(job, {}))
        ]
        running = self._queue.activity().running
        return [
            job for job in (*missed(self._timetable, oldest, now), *unfinished) if RunRequest(job) != running
        ]
