"""The series of /metrics. A job's label is `job_name`, since Prometheus keeps `job` for itself."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from bqkeep.api.metrics import Metrics
from bqkeep.model.errors import NotFoundError
from bqkeep.model.findings import KINDS
from bqkeep.model.runs import FAILED
from bqkeep.web.site import Site

_OF_A_JOB = ("job_name", "connection", "configured")
_OF_A_COPY = ("connection", "destination", "configured")


@dataclass(frozen=True)
class SiteCollector(Collector):
    site: Site

    def collect(self) -> Iterator[Metric]:
        keep, schedule = self.site.keep, self.site.schedule
        metrics = keep.metrics()
        yield from _jobs(metrics)
        yield from _copies(metrics, keep.now())
        yield self._findings()
        mistakes = metrics.settings_problems + bool(schedule and schedule.problem)
        yield GaugeMetricFamily("bqkeep_settings_problems", "Mistakes in the settings.", mistakes)

    def _findings(self) -> Metric:
        try:
            counts = Counter(
                finding.kind for finding in self.site.keep.held_report(wait=False).value.findings
            )
        except NotFoundError:
            # Nothing has been scanned yet, which the scan's own series tell.
            counts = Counter()
        family = _gauge("findings", "Open findings of the report.", ("kind",))
        for kind in KINDS:
            family.add_metric([kind], counts[kind])
        return family


def _gauge(name: str, about: str, labels: tuple[str, ...]) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"bqkeep_{name}", about, labels=labels)


def _jobs(metrics: Metrics) -> Iterator[Metric]:
    families = succeeded, *of_the_last = [
        _gauge(f"job_last_{name}", about, _OF_A_JOB)
        for name, about in (
            ("success_timestamp_seconds", "When a run last ended that did not fail; 0 if none has."),
            ("run_failed", "1 if the last run failed."),
            ("run_duration_seconds", "How long the last run took."),
            ("run_problems", "The problems of the last run."),
            ("run_billed_bytes", "What the queries of the last run billed."),
        )
    ]
    for job in metrics.jobs:
        labels = [job.job, job.connection, str(job.configured).lower()]
        succeeded.add_metric(labels, job.succeeded.timestamp() if job.succeeded else 0)
        if run := job.last:
            values = (
                run.outcome == FAILED,
                ((run.finished or run.started) - run.started).total_seconds(),
                run.summary.get("problems", len(run.problems)),
                run.summary.get("bytes_billed", 0),
            )
            for family, value in zip(of_the_last, values, strict=True):
                family.add_metric(labels, value)
    about = "What the queries of all runs billed, since this server started."
    billed = CounterMetricFamily("bqkeep_billed_bytes", about, labels=_OF_A_JOB[:2])
    for place, size in metrics.billed.items():
        billed.add_metric(place, size)
    yield from (*families, billed)


def _copies(metrics: Metrics, now: datetime) -> Iterator[Metric]:
    age = _gauge("copy_age_seconds", "Since all of a copy was up to date; +Inf if it never was.", _OF_A_COPY)
    behind = _gauge("copy_tables_behind", "Tables that the last export left out of date.", _OF_A_COPY)
    for copy in metrics.copies:
        # A folder's name need not be UTF-8.
        place = copy.destination.encode(errors="backslashreplace").decode()
        labels = [copy.connection, place, str(copy.configured).lower()]
        age.add_metric(labels, max(0, (now - copy.whole).total_seconds()) if copy.whole else math.inf)
        if copy.behind is not None:
            behind.add_metric(labels, copy.behind)
    yield from (age, behind)
