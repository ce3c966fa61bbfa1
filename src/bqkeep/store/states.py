"""A cheap mark of how far jobs have written to the catalog, to tell that an earlier answer still stands."""

from collections.abc import Collection, Hashable

from sqlalchemy import func, select

from bqkeep.store.scope import Scope
from bqkeep.store.tables import datasets, job_places, runs

# A run may end after later ones have begun, but hardly after this many.
_LATEST_RUNS = 100


def state_of(scope: Scope, jobs: Collection[str] = ()) -> Hashable:
    """It differs after each dataset or window of jobs is committed, and as a run of `jobs`, or any, ends."""
    listings = select(datasets.c.state, func.count(), func.total(datasets.c.listed))
    latest = select(runs.c.id, runs.c.outcome).order_by(runs.c.id.desc()).limit(_LATEST_RUNS)
    statements = (
        listings.group_by(datasets.c.state),
        select(*job_places.c["id", "start", "end", "cursor", "settings"]),
        latest.where(runs.c.job.in_(jobs)) if jobs else latest,
    )
    return tuple(tuple(map(tuple, scope.db.execute(statement))) for statement in statements)
