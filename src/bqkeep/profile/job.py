"""One run of `profile`: plan every table, admit what the budget covers, then sample."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from bqkeep.bigquery.budget import Budget
from bqkeep.bigquery.session import Session
from bqkeep.bigquery.upstream import LiveUpstream
from bqkeep.config.connection import Connection
from bqkeep.config.kept_values.rules import ValuePolicy
from bqkeep.model.errors import BqkeepError, CatalogError, Problem, SettingsError
from bqkeep.model.fields import Schema, walk
from bqkeep.model.profiles import PlannedProfile, Profile, ProfileReport
from bqkeep.model.progress import OnProgress, Progress
from bqkeep.model.runs import Failures, Result, Task, Work, came_to_nothing
from bqkeep.model.times import Clock
from bqkeep.profile.plan import RAISE_BUDGET, Plan, admit
from bqkeep.profile.planner import Planner, Skipped
from bqkeep.profile.sampler import Sampler
from bqkeep.profile.selection import Target, select_targets
from bqkeep.sql.protection import Protection
from bqkeep.store.catalog import Catalog
from bqkeep.store.kept_values import review_entry
from bqkeep.store.profiles import save_profile
from bqkeep.store.scope import Scope
from bqkeep.threads import as_finished

# Planning only waits on Google; each sampler also holds a sample in memory.
_PLANNERS, _SAMPLERS = 16, 4

_PLANNING = "Planning"
_PLACE_IN_SQL = re.compile(r" at \[\d+:\d+\]")

_UNLISTED = (
    "{} requires a partition filter, and listing partitions is billed. This plan is for all of them; "
    "a run narrows it to the newest, which should cost no more."
)

Item = TypeVar("Item")
Answer = TypeVar("Answer")


@dataclass
class _Outcome:
    """Of one connection. `spent` is what counts against a budget: at least what was, or would be, billed."""

    profiles: list[Profile] = field(default_factory=list)
    plans: list[PlannedProfile] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    skipped: int = 0
    queries: int = 0
    bytes_billed: int = 0
    spent: int = 0


def profile(
    catalog: Catalog,
    connections: Sequence[Connection],
    keys: Sequence[str],
    *,
    dry_run: bool,
    full: bool,
    max_bytes_billed: int | None,
    clock: Clock,
    progress: OnProgress,
) -> Work[ProfileReport]:
    """`max_bytes_billed` is for all connections together; without it, each has its own budget."""
    if max_bytes_billed is not None and max_bytes_billed < 0:
        raise SettingsError("max_bytes_billed", "bad_arguments", "It is negative.", "Give 0 or more.")
    with catalog.read() as db:
        targets = select_targets(Scope(db, [one.code for one in connections]), connections, keys)
    outcomes: list[_Outcome] = []

    def perform(connection: Connection, own: list[Target]) -> Result:
        if not own:
            return Result({}, [_nothing_selected(connection)], failed=True)
        limit = connection.profile.max_bytes_billed
        if max_bytes_billed is not None:
            limit = max_bytes_billed - sum(outcome.spent for outcome in outcomes)
        run = _ConnectionRun(catalog, connection, Budget(limit, RAISE_BUDGET), full, clock, progress)
        outcomes.append(run.outcome)
        return run.perform(own, dry_run, named=bool(keys))

    # Two runs at once would pay for every table twice.
    tasks = [
        Task(one.code, partial(perform, one, own), lock=one.code, dry_run=dry_run, one_off=bool(keys))
        for one in connections
        if (own := [target for target in targets if target.connection == one.code])
        or (one.profile.filter and not keys)
    ]
    return Work(tasks, partial(_report, outcomes, dry_run, bool(targets)))


def _nothing_selected(connection: Connection) -> Problem:
    reason = "Its profile.filter selects no table of the catalog."
    remedy = "Check the filter against `bqkeep ls`, or run `bqkeep scan` first."
    return Problem(connection.code, "nothing_selected", reason, remedy)


def _report(outcomes: list[_Outcome], dry_run: bool, selected: bool, failures: Failures) -> ProfileReport:
    problems = [one for outcome in outcomes for one in outcome.problems]
    problems += [error.problem for error in failures.values()]
    nothing = [] if selected else ["No table in the catalog was selected. `bqkeep ls` shows what it has."]
    return ProfileReport(
        dry_run=dry_run,
        profiles=tuple(
            sorted((one for outcome in outcomes for one in outcome.profiles), key=lambda one: one.key)
        ),
        plans=tuple(plan for outcome in outcomes for plan in outcome.plans),
        unchanged=tuple(sorted(key for outcome in outcomes for key in outcome.unchanged)),
        queries=sum(outcome.queries for outcome in outcomes),
        bytes_billed=sum(outcome.bytes_billed for outcome in outcomes),
        problems=tuple(sorted(problems, key=lambda one: one.object)),
        notes=(*nothing, *sorted(note for outcome in outcomes for note in outcome.notes)),
    )


@dataclass(frozen=True)
class _ConnectionRun:
    catalog: Catalog
    connection: Connection
    budget: Budget
    full: bool
    clock: Clock
    progress: OnProgress
    outcome: _Outcome = field(default_factory=_Outcome)

    def perform(self, targets: list[Target], dry_run: bool, *, named: bool) -> Result:
        outcome = self.outcome
        with Session(self.connection.profile.access) as session:
            try:
                plans = self._plan(session, targets, dry_run=dry_run)
                if not dry_run:
                    self._sample(session, plans)
            finally:
                outcome.queries, outcome.bytes_billed = session.queries, self.budget.spent
                if not dry_run:
                    outcome.spent = self.budget.spent
        summary: dict[str, object] = {
            "profiled": len(outcome.profiles),
            "unchanged": len(outcome.unchanged),
            "skipped": outcome.skipped,
            "queries": outcome.queries,
            "bytes_billed": outcome.bytes_billed,
        }
        if named and len(targets) == 1:
            summary["key"] = targets[0].entry.key
        failed = came_to_nothing(len(outcome.profiles) + len(outcome.unchanged), outcome.problems)
        return Result(summary, list(map(_unquoted, outcome.problems)), failed)

    def _plan(self, session: Session, targets: list[Target], *, dry_run: bool) -> list[Plan]:
        settings, protection = self.connection.profile, Protection(LiveUpstream(session))
        planner = Planner(session, self.catalog, settings, self.budget, self.full, dry_run, protection)
        outcome, plans = self.outcome, []
        for target, plan in self._each(_PLANNING, planner.plan, {t.entry.key: t for t in targets}, _PLANNERS):
            if not dry_run:
                self._review(target, plan.schema if isinstance(plan, Skipped) else plan.table.schema)
            if not isinstance(plan, Skipped):
                plans.append(plan)
            elif plan.reason:
                outcome.skipped += 1
                outcome.notes.append(f"{plan.key} was not profiled: {plan.reason}.")
            else:
                outcome.unchanged.append(plan.key)
        plans.sort(key=lambda plan: plan.key)
        admitted, refused, left = admit(plans, self.budget.left)
        outcome.plans += [plan.described(self.connection.prices) for plan in plans]
        outcome.problems += refused
        outcome.notes += [_UNLISTED.format(plan.key) for plan in plans if plan.listing_due]
        outcome.spent = self.budget.spent + self.budget.left - left
        return admitted

    def _review(self, target: Target, schema: Schema) -> None:
        """Earlier profiles lose a protected field's values, even if no new one is made."""
        if any(field.protected for _, field in walk(schema)):
            with self.catalog.write() as db:
                review_entry(db, target.entry_id, ValuePolicy.of(self.connection), schema)

    def _sample(self, session: Session, plans: list[Plan]) -> None:
        policy = ValuePolicy.of(self.connection)
        sampler = Sampler(session, self.budget, self.clock, policy.level)
        for known in (True, False):
            batch = {plan.key: plan for plan in plans if (plan.estimate is not None) == known}
            for plan, made in self._each("Profiling", sampler.run, batch, _SAMPLERS):
                entry_id, table = plan.target.entry_id, plan.table
                grounds = policy.grounds_for(made, table, plan.target.selection.paths)
                with self.catalog.write() as db:
                    review_entry(db, entry_id, policy, table.schema)
                    save_profile(db, entry_id, made, plan.signature, policy.level, grounds)
                self.outcome.profiles.append(made)
                self.outcome.notes += _remarks(plan, made)

    def _each(
        self, task: str, work: Callable[[Item], Answer], items: dict[str, Item], threads: int
    ) -> Iterator[tuple[Item, Answer]]:
        """Results as they come. A failure becomes a problem under its item's key."""
        with as_finished(lambda key: work(items[key]), items, threads) as calls:
            for done, (key, future) in enumerate(calls, 1):
                self.progress(Progress(f"{task} {self.connection.code}", done, len(items)))
                try:
                    result = future.result()
                except CatalogError:
                    raise
                except BqkeepError as error:
                    problem = _explained(key, error)
                    # A fault that is found in the SQL, before any row is read, comes with its place.
                    in_sql = task == _PLANNING and _PLACE_IN_SQL.search(problem.reason)
                    harmless = in_sql or self.connection.profile.store_values
                    self.outcome.problems.append(problem if harmless else _unquoted(problem))
                else:
                    yield items[key], result


def _unquoted(problem: Problem) -> Problem:
    """A view that fails on a row quotes the value."""
    return problem.unquoted("To see the error, query it in BigQuery.")


def _explained(key: str, error: BqkeepError) -> Problem:
    remedies = {
        "not_found": "If it is gone, `bqkeep scan` will record that.",
        "jobs_denied": error.remedy.replace("connection.billing_project_id", "fingerprint.project_id"),
    }
    return Problem(key, error.code, error.reason, remedies.get(error.code, error.remedy))


def _remarks(plan: Plan, made: Profile) -> Iterator[str]:
    if plan.estimate is None:
        yield (
            f"{plan.key} had no estimate, as with external tables and row security. It shows the rows that "
            "this account sees, and its bill may be an upper bound."
        )
    if made.rows is None and plan.count:
        yield f"{plan.key} could not be counted within the budget and the time allowed."
