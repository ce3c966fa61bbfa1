"""An export from start to end: lease, recover, survey, plan, copy, commit, report."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from bqkeep.bigquery.budget import NO_CAP, Budget
from bqkeep.bigquery.session import Session
from bqkeep.config.connection import Connection
from bqkeep.config.export_options import ExportOptions
from bqkeep.config.names import is_glob
from bqkeep.config.windows import gaps
from bqkeep.copy.destinations import normal_url
from bqkeep.copy.garbage import find_leftovers
from bqkeep.copy.layout import run_of
from bqkeep.copy.leases import claim_on, leased
from bqkeep.copy.manifest import FORMAT, Manifest, Version
from bqkeep.copy.manifest_json import damaged_manifest
from bqkeep.copy.manifest_log import ManifestLog, list_manifests
from bqkeep.copy.manifests import Manifests
from bqkeep.copy.migration import migrate
from bqkeep.copy.recovery import recover
from bqkeep.copy.retention import next_version
from bqkeep.copy.retention_run import Retention
from bqkeep.copy.settings import open_copy
from bqkeep.export.checksums.taking import with_checksums
from bqkeep.export.definitions.keeper import Definitions
from bqkeep.export.engines.tasks import Engine, WorkerContext
from bqkeep.export.planning import budget
from bqkeep.export.planning.datasets import Reach, find_datasets
from bqkeep.export.planning.early import gains_by_a_head_start
from bqkeep.export.planning.entries import Entry, Neighbours
from bqkeep.export.planning.erasures import with_erasures
from bqkeep.export.planning.intraday import hand_over
from bqkeep.export.planning.plan import Read, TablePlan, plan_table
from bqkeep.export.planning.sources import WHOLE_DATASET, SourceState, Target
from bqkeep.export.planning.survey import Surveyor
from bqkeep.export.planning.targets import resolve
from bqkeep.export.remembering import Memory, forget
from bqkeep.export.reports import (
    ACTIONS,
    ChecksumBytes,
    DroppedVersion,
    ExportReport,
    TableWindow,
    UnitReport,
    combined,
)
from bqkeep.export.transfer.committer import Committer, log_unit
from bqkeep.export.transfer.finish import Upkeep, seal_if_endangered
from bqkeep.export.validate import ValidatedRequest, read_entries, validate
from bqkeep.model.errors import BqkeepError, Problem, SettingsError
from bqkeep.model.progress import OnProgress
from bqkeep.model.refs import DatasetRef, TableRef
from bqkeep.model.sizes import format_bytes
from bqkeep.model.times import Clock, as_utc
from bqkeep.threads import each_or_error, in_parallel

if TYPE_CHECKING:
    from bqkeep.export.transfer.head_start import HeadStart


def run_exports(
    work: Sequence[tuple[Connection, ExportOptions]],
    progress: OnProgress,
    now: Clock,
    beside: Sequence[tuple[Connection, ExportOptions]],
    expected: Collection[str],
    on_each: Callable[[ExportOptions, ExportReport], None],
) -> ExportReport:
    today = as_utc(now()).date()
    requests = [validate(connection, options, today) for connection, options in work]
    others = [(item, read_entries(connection, item, today)) for connection, item in beside]
    reports = []
    finished: dict[tuple[str, bool], dict[TableRef, Target]] = defaultdict(dict)
    for request in requests:
        url = request.destination
        rest = [*others, *((one.options, one.entries) for one in requests if one is not request)]
        neighbours = Neighbours(
            entry
            for item, entries in rest
            # A dry run must not change what a real one copies.
            if normal_url(item.to or "") == url and (request.options.dry_run or not item.dry_run)
            for entry in entries
        )
        export = _Export(request, neighbours, finished[url, request.options.dry_run], progress, now)
        try:
            export.run(url in expected and not request.options.new_copy)
        except BqkeepError as error:
            if isinstance(error, SettingsError) and len(requests) == 1:
                raise
            export.problems.append(error.problem)
        reports.append(export.report())
        on_each(request.options, reports[-1])
    return combined(reports)


def _claim(entry: Entry, dataset: DatasetRef) -> str:
    table = entry.name.table
    return claim_on(dataset.table(WHOLE_DATASET if is_glob(table.removesuffix("*")) else table))


def _adds_nothing(target: Target, earlier: Target) -> bool:
    """Whether an export of `earlier` has done all that one of `target` would."""
    days = not earlier.windows or (
        target.windows and not any(gaps(window, list(earlier.windows)) for window in target.windows)
    )
    return (
        bool(days)
        and set(target.present) <= set(earlier.present)
        and set(target.prune) <= set(earlier.prune)
        and target.keep in (None, earlier.keep)
    )


def _missing_copy(url: str) -> SettingsError:
    remedy = "If it was moved, set `to` in `exports` to its new place. To start afresh, pass --new-copy once."
    return SettingsError(url, "copy_missing", "Earlier exports made a copy here, and it is gone.", remedy)


class _Export:
    """One export to one destination, and what it has done so far.

    `finished` has the targets that the run's earlier exports brought up to date there, and gains its own.
    """

    def __init__(
        self,
        request: ValidatedRequest,
        neighbours: Neighbours,
        finished: dict[TableRef, Target],
        progress: OnProgress,
        now: Clock,
    ) -> None:
        self._neighbours, self._finished = neighbours, finished
        # The tables that were planned with no doubt, less those that then failed.
        self._sound: set[TableRef] = set()
        self._request, self._options, self._progress, self._now = request, request.options, progress, now
        self._budget = Budget(request.options.max_bytes or NO_CAP, budget.RAISE_BUDGET)
        # A dry run has no id, and writes nothing.
        self._run: str | None = None
        self._started = time.monotonic()
        self._reads: list[Read] = []
        self._windows: list[TableWindow] = []
        self._units: list[UnitReport] = []
        self._notes: list[str] = []
        self._dropped: list[DroppedVersion] = []
        self._dead: set[str] = set()
        self._head_start: HeadStart | None = None
        # By table's folder.
        self._upkeep: dict[str, Upkeep] = {}
        self._bytes_written = self._bytes_billed = 0
        self._checksums = ChecksumBytes()
        self.problems: list[Problem] = []

    def run(self, needs_copy: bool) -> None:
        request = self._request
        self._destination, stored = open_copy(request.destination, self._options.kms_key)
        if needs_copy and not stored and not list_manifests(self._destination):
            raise _missing_copy(request.destination)
        if self._options.forget:
            self._notes += forget(self._destination, request.entries, self._options.dry_run)
            return
        with ExitStack() as stack:
            session = stack.enter_context(Session(self._request.connection.access))
            stack.callback(self._count_bill, session)
            reach = find_datasets(session, request.connection, request.entries, self._destination)
            if not self._options.dry_run:
                claims = {_claim(entry, dataset) for entry in request.entries for dataset in reach.of(entry)}
                self._run = stack.enter_context(leased(self._destination, claims))
                self._dead = recover(self._destination, self._run)
            self._definitions = Definitions(session, self._destination, self._run or "", self._options.full)
            if self._run:
                stack.enter_context(self._definitions)
            self._retention = Retention(self._destination, self._options, as_utc(self._now()))
            self._settings = self._retention.settings
            planned = self._plan(session, reach, stack)
            self.problems += self._retention.problems
            self._notes += self._retention.notes
            if self._run:
                self._retention.save(self._run)
                self.problems += self._memory.save(self._found, self._run)
                self._execute(session, planned, self._run)
                self._note_finished()
                self.problems += self._memory.save(self._found, self._run, self._finished)
                self._manifests.overview.save(self._run)
                problems, notes = self._definitions.finish(as_utc(self._now()))
                self.problems += problems
                self._notes += notes
                return
            for plan, log in planned:
                self._preview_drops(plan, log.manifest)
                self._announce([plan.preview(read) for read in plan.reads])
                self._announce([plan.report(removal, "removed") for removal in plan.removals])
            self._note_finished()

    def _note_finished(self) -> None:
        lacking = {unit.table for unit in self._units if unit.action in ("failed", "deferred")}
        self._finished |= {ref: self._found.targets[ref] for ref in self._sound if str(ref) not in lacking}

    def _preview_drops(self, plan: TablePlan, manifest: Manifest) -> None:
        now, coming = as_utc(self._now()), None
        if plan.reads or plan.removals or plan.retained or manifest.has_draft:
            rows = {name: unit.rows for name, unit in manifest.units.items()}
            rows |= {removal.unit.name: 0 for removal in plan.removals}
            rows |= {read.unit.name: read.unit.fingerprint.rows or 0 for read in plan.reads}
            lacking = [unit.unit for unit in plan.untouched if unit.action in ("failed", "deferred")]
            coming = next_version(manifest, now, sum(rows.values()), lacking)
        self._count_drops(manifest, self._upkeep[manifest.folder].retention.expired(manifest, now, coming))

    def _count_drops(self, manifest: Manifest, versions: Sequence[Version]) -> None:
        to = self._request.destination
        self._dropped += [DroppedVersion(manifest.name, v.number, v.time, v.rows, to) for v in versions]

    def _announce(self, units: Sequence[UnitReport]) -> None:
        """Record and log units that no committer will."""
        for unit in units:
            log_unit(unit)
        self._units += units

    def _count_bill(self, session: Session) -> None:
        self._bytes_billed += session.bytes_billed

    def _plan(self, session: Session, reach: Reach, stack: ExitStack) -> list[tuple[TablePlan, ManifestLog]]:
        options = self._options
        self._manifests = manifests = Manifests(self._destination)
        connection = self._request.connection
        self._memory = Memory(
            self._destination, connection, self._request.entries, manifests, self._neighbours
        )
        self._found = found = resolve(
            session, connection, self._memory.entries, reach, manifests, self._neighbours
        )
        for ref in found.targets.keys() & self._finished.keys():
            if options.full or not _adds_nothing(found.targets[ref], self._finished[ref]):
                del self._finished[ref]
            else:
                del found.targets[ref]
        self.problems += (*self._memory.problems, *found.problems)
        self._notes += (*self._memory.notes, *found.notes)
        for ref, target in found.targets.items():
            self._windows += [TableWindow(str(ref), one.first, one.last) for one in target.windows or ()]

        opened = manifests.open(found.targets)
        inspected = each_or_error(lambda ref: self._inspect(found.targets[ref], opened[ref]), opened)
        self.problems += [one.problem for one in inspected if isinstance(one, BqkeepError)]
        usable = [one for one in inspected if not isinstance(one, BqkeepError)]
        states = self._survey(session, [target for target, _ in usable], stack)
        narrowed = replace(connection, filter=connection.filter.without(found.excluded))
        self._definitions.cover(narrowed, found.targets, found.whole)
        pairs = [(state, log) for state, (_, log) in zip(states, usable, strict=True)]
        outcomes = each_or_error(lambda pair: self._plan_table(*pair), pairs)
        self.problems += [one.problem for one in outcomes if isinstance(one, BqkeepError)]
        logs = [log for one, (_, log) in zip(outcomes, pairs, strict=True) if isinstance(one, TablePlan)]
        plans = [one for one in outcomes if isinstance(one, TablePlan)]
        erasures = manifests.erasures if any(plan.reads for plan in plans) else None
        plans = [with_erasures(plan, log.manifest, erasures) for plan, log in zip(plans, logs, strict=True)]
        if self._head_start:
            self._head_start.settle(plans)
        if options.checksums:
            held = [log.manifest for log in logs]
            plans, self._checksums = with_checksums(session, plans, held, self._budget, options)
        plans = hand_over(budget.fit(plans, options.max_bytes, spent=self._budget.spent), manifests)
        self._budget.left -= budget.committed(plans)
        for plan in plans:
            if not plan.unlisted:
                self._sound.add(plan.table.ref)
            self._reads += plan.reads
            self._announce(plan.untouched)
            self.problems += plan.problems
            self._notes += plan.notes
        return list(zip(plans, logs, strict=True))

    def _survey(self, session: Session, targets: list[Target], stack: ExitStack) -> list[SourceState]:
        options, now, early = self._options, as_utc(self._now()), None
        if (
            self._run
            and options.engine != "spark"
            and not options.checksums
            # Which rows stay out is known only once a table is planned.
            and not self._manifests.has_erasures
            and gains_by_a_head_start(targets)
        ):
            from bqkeep.export.transfer.head_start import HeadStart

            context = self._context(session, self._run)
            early = HeadStart(targets, session, context, self._destination, self._budget, self._now, now)
            self._head_start = stack.enter_context(closing(early))
        surveyor = Surveyor(
            session, self._found.tables, self._progress, self._budget, early.notice if early else None
        )
        remembered = [self._definitions.remembered(target.manifest) for target in targets if target.present]
        states = surveyor.survey(targets, now, options.full, list(filter(None, remembered)))
        return early.timed(states) if early else states

    def _plan_table(self, state: SourceState, log: ManifestLog) -> TablePlan:
        plan = partial(plan_table, state, full=self._options.full)
        planned = plan()
        if self._run and seal_if_endangered(log, planned, self._run, as_utc(self._now())):
            return plan()
        return planned

    def _inspect(self, target: Target, log: ManifestLog | BqkeepError) -> tuple[Target, ManifestLog]:
        """Migrate the table if need be, and name the units whose files are missing or damaged."""
        if isinstance(log, BqkeepError):
            raise log
        if self._run:
            self.problems += migrate(log, self._run, as_utc(self._now()))
        elif log.manifest.format < FORMAT:
            size = format_bytes(sum(file.bytes for file in log.manifest.files.values()))
            self._notes.append(
                f"{target.ref}: a real run would first migrate it from format 1, rewriting {size}."
            )
        manifest = log.manifest
        sizes = log.sizes_of_files()
        if not log.exists and any(map(run_of, self._destination.listing(f"{manifest.folder}/"))):
            raise damaged_manifest(log.url, "It holds exported files and has no manifest; rows would double.")
        leftovers = find_leftovers(log, sizes, self._dead, self._run) if self._run else set()
        retention = self._retention.of_table(manifest, target.keep)
        faulty = {
            file.path: unit.name
            for unit in manifest.units.values()
            for file in unit.files
            if sizes.get(file.path) != file.bytes or file.path in log.damaged
        }
        self._upkeep[manifest.folder] = Upkeep(
            retention, leftovers, self._settings.folders, self._definitions, faulty
        )
        damaged = frozenset(faulty.values())
        return replace(target, manifest=manifest, damaged=damaged), log

    def _execute(self, session: Session, planned: list[tuple[TablePlan, ManifestLog]], run: str) -> None:
        committers = [
            Committer(plan, log, run, self._now, self._upkeep[log.manifest.folder]) for plan, log in planned
        ]
        in_parallel(lambda committer: committer.take(()), [one for one in committers if not one.plan.reads])
        if any(committer.plan.reads for committer in committers):
            self._copy(session, committers, run)
        for committer in committers:
            committer.close()
            if committer.broken:
                self._sound.discard(committer.plan.table.ref)
            self._units += committer.reports
            self.problems += committer.problems
            self._notes += committer.notes
            self._bytes_written += committer.bytes_written
            upkeep = self._upkeep[committer.log.manifest.folder]
            self.problems += upkeep.problems
            self._count_drops(committer.log.manifest, upkeep.dropped)
        if database := self._settings.database_at(self._destination.url):
            self._register(database.lower(), [one.log for one in committers if not one.broken])

    def _register(self, database: str, logs: list[ManifestLog]) -> None:
        from bqkeep.export.glue.catalog import register

        problems, notes = register(database, logs)
        self.problems += problems
        self._notes += notes

    def _copy(self, session: Session, committers: list[Committer], run: str) -> None:
        # Loaded only now: a run with nothing to read needs neither Parquet nor gRPC.
        from bqkeep.export.transfer.driver import Driver
        from bqkeep.export.transfer.head_start import LateCopier

        engine = self._open_engine(self._context(session, run), session)
        copier = LateCopier(session, engine, self._request.scratch, self._budget, self._now)
        if self._head_start:
            self._head_start.join(committers)
            copier.head_start = self._head_start
        Driver(copier, engine, self._progress).run(committers)

    def _context(self, session: Session, run: str) -> WorkerContext:
        destination, erasures = self._request.destination, self._manifests.erasures
        return WorkerContext(session.access, destination, self._settings.kms_key, run, erasures)

    def _open_engine(self, context: WorkerContext, session: Session) -> Engine:
        if self._options.engine == "spark":
            from bqkeep.export.engines.spark.engine import SparkEngine

            return SparkEngine(context, self._options.master)
        from bqkeep.export.engines.local import LocalEngine

        return LocalEngine(context, session, self._destination)

    def report(self) -> ExportReport:
        actions = Counter(unit.action for unit in self._units)
        copied = [unit for unit in self._units if unit.action == "copied"]
        prices = self._request.connection.prices
        cost, egress = budget.estimate_cost(self._reads, prices)
        checksums = prices.of_query(self._checksums.scanned)
        return ExportReport(
            dry_run=self._options.dry_run,
            **{action: actions[action] for action in ACTIONS},
            rows=sum(unit.rows or 0 for unit in copied),
            bytes=sum(unit.bytes or 0 for unit in copied),
            erased=sum(unit.erased for unit in self._units),
            bytes_written=self._bytes_written,
            bytes_billed=self._bytes_billed,
            estimated_cost=cost + checksums,
            estimated_checksum_cost=checksums,
            avoidable_egress_cost=prices.of_egress(self._checksums.avoidable),
            estimated_egress_cost=egress,
            seconds=time.monotonic() - self._started,
            windows=tuple(self._windows),
            units=tuple(replace(unit, to=self._request.destination) for unit in self._units),
            problems=tuple(self.problems),
            notes=tuple(self._notes),
            dropped=tuple(self._dropped),
        )
