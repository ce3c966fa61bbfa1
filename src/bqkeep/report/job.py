"""The morning report: reads the catalog, asks each detector, and ranks what they find."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache, cached_property, partial

from bqkeep.config.connection import Connection
from bqkeep.config.filters import Filter
from bqkeep.config.jobs import jobs_of
from bqkeep.model.findings import MorningReport
from bqkeep.model.inventory import DELETED, HIDDEN
from bqkeep.model.pulses import Watched, moment_of, seconds
from bqkeep.model.refs import DatasetRef, TableRef
from bqkeep.model.results import Change
from bqkeep.report import breaks, expiry, exposure, upkeep
from bqkeep.report.ignoring import is_ignored
from bqkeep.report.lines import Line, at_sources, in_crowds
from bqkeep.report.tables import is_learning, is_misdated, is_transient, pulse_lines
from bqkeep.report.wording import some, span, when
from bqkeep.report.writes import write_at
from bqkeep.sql.lineage import trace
from bqkeep.store.audience import Audiences, grantees_at
from bqkeep.store.column_breaks import with_breaks
from bqkeep.store.comebacks import changed_comebacks
from bqkeep.store.copies import read_copies
from bqkeep.store.coverage import scan_gaps
from bqkeep.store.entries import find_dataset, find_entry
from bqkeep.store.history import ChangeQuery, list_changes
from bqkeep.store.runs import recent_runs
from bqkeep.store.scope import Scope
from bqkeep.store.watched import expiries, scan_starts, unread_objects, watched_tables

_PERIOD = timedelta(days=1)
_OLD_SCAN = timedelta(days=2)
# How long after a change of type a change back is its repair.
_REPAIRS_WITHIN = timedelta(days=30)
# Sixteen days of hourly runs.
_RUNS_READ = 400


def findings(
    scope: Scope,
    connections: Sequence[Connection],
    since: datetime | None,
    now: datetime,
    *,
    followed: datetime | None = None,
) -> MorningReport:
    """Of `scope.codes`. Changes from `followed` on count as well as those `since`, while they still stand."""
    settings = {connection.code: connection for connection in connections}
    audiences = Audiences(scope, now)
    parts = [_Reading(scope, code, settings.get(code), audiences, now) for code in sorted(scope.codes)]
    # The last scan's news is never left out, however rare scans are.
    since = since or min([now - _PERIOD, *(moment_of(part.scans[-1]) for part in parts if part.scans)])
    lines = [line for part in parts for line in part.lines(since, min(since, followed or since))]
    lines = in_crowds(at_sources(lines, audiences.tables))
    for line in lines:
        if line.ref and line.kind != "broke":
            line.by = audiences.writer(line.ref)
            # Whoever deleted the rows is seldom the one who loads them.
            write = line.by and line.kind in ("shrank", "surged") and write_at(scope, line.key, line.since)
            if write and write.by:
                line.by = write.by.principal
            line.hurts = (*audiences.tables(line.key, line.ref), *audiences.readers(line.ref))
    told = {one.key for line in lines for one in (line, *line.folded)}
    tables = [table for part in parts for table in part.tables.values()]
    unjudged = (one for one in tables if is_learning(one) or is_misdated(one, now))
    learning = (one.key for one in unjudged if one.key not in told and not is_transient(one))
    return MorningReport(
        findings=tuple(line.finding(since) for line in sorted(lines, key=Line.rank)),
        since=since,
        tables=len(tables),
        learning=tuple(sorted(learning)),
        notes=tuple(note for part in parts for note in part.notes()),
    )


class _Reading:
    """One connection's part. It has no `settings` if it has no file, or one that is disabled or broken."""

    def __init__(
        self, scope: Scope, code: str, settings: Connection | None, audiences: Audiences, now: datetime
    ) -> None:
        self._scope, self._code = replace(scope, codes=[code]), code
        self._settings, self._audiences, self._now = settings, audiences, now
        self._ignore: Filter | None = settings.report.ignore if settings else None
        self.scans = scan_starts(scope, code)

    @cached_property
    def tables(self) -> Mapping[str, Watched]:
        found = watched_tables(self._scope, self._code, self.scans)
        return {table.key: table for table in found if not self._ignores(table.ref)}

    def lines(self, since: datetime, changed_since: datetime) -> Iterator[Line]:
        start = seconds(since)
        for table in self.tables.values():
            if not is_misdated(table, self._now):
                yield from pulse_lines(table, start)
        if ahead := [table.checked for table in self.tables.values() if is_misdated(table, self._now)]:
            yield upkeep.clock_line(self._code, max(ahead), self._now)
        comebacks = [one for one in changed_comebacks(self._scope, changed_since) if not one.expected]
        yield from self._broke(changed_since, [one for one in comebacks if one.breaking])
        yield from self._untagged(changed_since, comebacks)
        yield from self._opened(changed_since)
        yield from self._expiring()
        yield from self._jobs()
        yield from self._copies()

    def notes(self) -> Iterator[str]:
        if self.scans and (age := self._now - moment_of(self.scans[-1])) > _OLD_SCAN:
            yield (
                f"{self._code} was last scanned {span(age.total_seconds())} ago, on {when(self.scans[-1])}. "
                "Nothing is known of the time since."
            )
        gaps = scan_gaps(self._scope, [self._code], None, None)
        if missed := [gap.object for gap in gaps if gap.code == "scan_incomplete"]:
            yield f"The last scan of {self._code} missed {some(missed)}. Nothing new is known of that."

    def _ignores(self, ref: TableRef | DatasetRef) -> bool:
        return is_ignored(ref, self._ignore)

    def _broke(self, since: datetime, comebacks: Sequence[Change]) -> Iterator[Line]:
        scope = self._scope
        news = [*list_changes(scope, ChangeQuery(since=since, breaking=True)), *comebacks]
        for change in with_breaks(scope, trace, [one for one in news if not one.expected]):
            stored = find_entry(scope, change.key) if change.subject == "table" else None
            if stored is None or stored.state == HIDDEN or self._ignores(stored.entry.ref):
                continue
            if change.kind == "deleted" and stored.deleted != change.time:
                continue
            earlier: list[Change] = []
            if change.kind == "schema":
                period = change.time - _REPAIRS_WITHIN, change.time
                recorded = list_changes(scope, ChangeQuery(change.key, *period, breaking=True))
                earlier = [change, *(one for one in recorded if one.id != change.id)]
            if line := breaks.broke(change, stored.entry, stored.deleted is not None, earlier):
                yield line

    def _untagged(self, since: datetime, comebacks: Sequence[Change]) -> Iterator[Line]:
        for change in (*list_changes(self._scope, ChangeQuery(since=since, kinds=["schema"])), *comebacks):
            stored = find_entry(self._scope, change.key) if exposure.lifts_tags(change) else None
            is_showing = stored and stored.state not in (DELETED, HIDDEN)
            if stored and is_showing and not self._ignores(stored.entry.ref):
                yield from filter(None, [exposure.untagged(change, stored.entry)])

    def _opened(self, since: datetime) -> Iterator[Line]:
        @cache
        def known(time: datetime) -> set[str]:
            # As the scan began, since one grant may reach several datasets.
            began = bisect_right(self.scans, seconds(time))
            start = moment_of(self.scans[began - 1] - 1) if began else time
            return exposure.domains_of(grantees_at(self._scope, start))

        for change in list_changes(self._scope, ChangeQuery(since=since, of_datasets=True)):
            dataset = find_dataset(self._scope, change.key, None) if exposure.grants(change) else None
            if dataset is None or dataset.state in (DELETED, HIDDEN):
                continue
            if not self._ignores(DatasetRef(dataset.project, dataset.dataset)):
                yield from filter(
                    None, [exposure.opened(change, dataset.access or {}, partial(known, change.time))]
                )

    def _expiring(self) -> Iterator[Line]:
        for one in expiries(self._scope, self._now, self._now + expiry.NOTICE):
            table = self.tables.get(one.key)
            if not (expiry.is_by_design(one, table) or self._ignores(one.ref)):
                readers = (*self._audiences.tables(one.key, one.ref), *self._audiences.readers(one.ref))
                yield from filter(None, [expiry.expiring(one, table, readers)])

    def _jobs(self) -> Iterator[Line]:
        """Those that are set up. A report that could not be sent says so itself."""
        scans_stopped = False
        for job in jobs_of(self._settings) if self._settings else ():
            runs = (
                recent_runs(self._scope.db, _RUNS_READ, job, self._code, one_offs=False)
                if job != "report"
                else ()
            )
            line = upkeep.job_line(self._code, job, runs, self._now, may_pause=scans_stopped)
            if line:
                scans_stopped |= job == "scan"
                yield line
            if job == "scan":
                unread, whole = unread_objects(self._scope, self._code)
                blind = upkeep.blind_lines(runs, [one for one in unread if not self._ignores(one.ref)], whole)
                scans_stopped |= bool(blind) and whole
                yield from blind

    def _copies(self) -> Iterator[Line]:
        if not (self._settings and self._settings.exports):
            return
        pause = upkeep.usual_pause(
            recent_runs(self._scope.db, _RUNS_READ, "export", self._code, one_offs=False)
        )
        sources = {str(table.ref): table for table in self.tables.values()}
        for copy in read_copies(self._scope.db, self._code):
            ref, source = TableRef.parse(copy.name), sources.get(copy.name)
            if not (ref and self._ignores(ref)):
                key = source.key if source else copy.name
                yield from filter(None, [upkeep.copy_line(copy, key, source, pause, self._now)])
