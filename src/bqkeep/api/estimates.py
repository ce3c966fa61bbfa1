"""What profiling one table would cost, and the caps under which it may then be run."""

from collections.abc import Sequence
from dataclasses import dataclass

from bqkeep.config.connection import Connection
from bqkeep.model.errors import Problem
from bqkeep.model.profiles import PlannedProfile, ProfileReport
from bqkeep.model.results import TableDetails
from bqkeep.model.sizes import MINIMUM_BILLED_BYTES

# Where BigQuery gives no estimate, the admin chooses.
_BLIND_CAPS = (2**30, 10 * 2**30, 100 * 2**30)


@dataclass(frozen=True)
class Cap:
    """The most that a run may bill."""

    bytes: int
    dollars: float


@dataclass(frozen=True)
class ProfileEstimate:
    """A dry run of one table. With no `caps` it cannot be run: it is `unchanged`, or the rest says why.

    `budget` and `store_values` are the connection's settings.
    """

    key: str
    full: bool
    plan: PlannedProfile | None
    caps: Sequence[Cap]
    unchanged: bool
    budget: int
    store_values: bool | None
    notes: Sequence[str]
    problems: Sequence[Problem]


def estimate_of(
    table: TableDetails, full: bool, connection: Connection, dry_run: ProfileReport
) -> ProfileEstimate:
    settings, plan = connection.profile, next(iter(dry_run.plans), None)
    # The dry run prices all partitions of such a table, and the run reads only the newest.
    problems = [
        one for one in dry_run.problems if not (table.require_partition_filter and one.code == "over_budget")
    ]
    sizes = _cap_sizes(plan.estimated_bytes) if plan and not problems else ()
    allowed = sorted({min(size, settings.max_bytes_billed) for size in sizes})
    return ProfileEstimate(
        key=table.key,
        full=full,
        plan=plan,
        caps=[Cap(size, round(connection.prices.of_query(size), 6)) for size in allowed],
        unchanged=bool(dry_run.unchanged),
        budget=settings.max_bytes_billed,
        store_values=settings.store_values,
        notes=dry_run.notes,
        problems=problems,
    )


def _cap_sizes(estimate: int | None) -> Sequence[int]:
    """A little room, since blocks are uneven and tables grow. What is shown as free stays free."""
    if estimate is None:
        return _BLIND_CAPS
    return [estimate and estimate + max(estimate // 4, MINIMUM_BILLED_BYTES)]
