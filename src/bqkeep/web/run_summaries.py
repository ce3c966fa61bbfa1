"""What a run did, in a line."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from bqkeep.model.narration import counted
from bqkeep.model.runs import INTERRUPTED, UNLOADED, Run
from bqkeep.web.formatting import size

Summary = Mapping[str, Any]


def run_outline(run: Run) -> str:
    """A run that failed early, or that an older release recorded, lacks some counts or all."""
    summary = run.summary
    if run.outcome == INTERRUPTED:
        return "Stopped before its end"
    if UNLOADED in summary:
        return "Did not start"
    parts = list(_BY_JOB[run.job](summary)) if run.job in _BY_JOB else []
    if billed := summary.get("bytes_billed"):
        parts.append(f"{size(billed)} billed")
    return ", ".join(parts)


def _others(summary: Summary, **words: str) -> Iterator[str]:
    return (f"{summary[key]:,} {word}" for key, word in words.items() if summary.get(key))


def _scan(summary: Summary) -> Iterator[str]:
    if "tables" in summary:
        yield counted(summary["tables"], "table")
        yield from _others(summary, created="new", changed="changed", deleted="dropped")


def _usage(summary: Summary) -> Iterator[str]:
    if "jobs" in summary:
        yield f"{counted(summary['jobs'], 'new job')} read"


def _profile(summary: Summary) -> Iterator[str]:
    if "profiled" in summary:
        yield f"{counted(summary['profiled'], 'table')} profiled"
        yield from _others(summary, unchanged="unchanged", skipped="with no field to profile")


def _publish(summary: Summary) -> Iterator[str]:
    if "rows" in summary:
        yield f"{counted(summary['rows'], 'row')} written to {summary['table']}"


def _export(summary: Summary) -> Iterator[str]:
    if "copied" in summary:
        rows = f" ({counted(summary['rows'], 'row')})" if summary["copied"] else ""
        places = summary.get("destinations", ())
        place = f" to {places[0]}" if len(places) == 1 and summary["copied"] else ""
        yield f"{counted(summary['copied'], 'unit')}{rows} copied{place}"
        yield from _others(
            summary, unchanged="unchanged", removed="removed", deferred="put off", failed="failed"
        )
        if summary["copied"] or summary.get("unchanged") or len(places) > 1:
            yield from (f"an export to {url} failed" for url in summary.get("failed_destinations", ()))


def _report(summary: Summary) -> Iterator[str]:
    if deliveries := summary.get("deliveries"):
        # Every address is told of the same incidents.
        most = {key: max(one[key] for one in deliveries) for key in ("began", "ended", "waiting")}
        if most["began"] or most["ended"]:
            told = sum(bool(one["began"] or one["ended"]) for one in deliveries)
            news = f"{counted(most['began'], 'new incident')} and {most['ended']:,} ended"
            yield f"{news} sent to {counted(told, 'channel')}"
        elif not most["waiting"]:
            yield "Nothing new to send"
        if most["waiting"]:
            yield f"{counted(most['waiting'], 'incident')} not sent yet"


_BY_JOB: Mapping[str, Callable[[Summary], Iterator[str]]] = {
    "scan": _scan,
    "usage": _usage,
    "profile": _profile,
    "publish": _publish,
    "export": _export,
    "report": _report,
}
FILTERS = (run_outline,)
