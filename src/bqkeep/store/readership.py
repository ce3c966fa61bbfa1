"""How many jobs have lately read each entry, which decides between equal matches of a search."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property

from sqlalchemy import BigInteger, func, select, type_coerce

from bqkeep.model.times import MICROSECOND
from bqkeep.model.words import words
from bqkeep.store.scope import Scope
from bqkeep.store.tables import datasets, entries, job_places, jobs, shape_tables, shapes

# Counted back from the end of what was read, so a pause in `usage` ages nothing.
_PERIOD = timedelta(days=90)


@dataclass(frozen=True)
class Readership:
    """By entry id, most read first. An entry that no job read is in neither."""

    reads: Mapping[int, int] = field(default_factory=dict)
    names: Mapping[int, str] = field(default_factory=dict)

    @cached_property
    def by_name_length(self) -> list[int]:
        """Names of fewer words first, as they score, and the most read among those."""
        return sorted(self.reads, key=lambda entry_id: len(words(self.names[entry_id])))


class ReadershipCache:
    """Counting takes a pass over the jobs, so it is done again only after `usage` or a new table."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._state: object = None
        self._counted = Readership()

    def read(self, scope: Scope) -> Readership:
        covered = select(*job_places.c["id", "start", "end", "cursor", "settings"])
        newest = scope.db.scalar(select(func.max(entries.c.id)))
        state = scope.db.execute(covered).all(), newest, sorted(scope.codes)
        with self._lock:
            if state != self._state:
                self._counted, self._state = _count(scope) if state[0] else Readership(), state
            return self._counted


def _count(scope: Scope) -> Readership:
    since = type_coerce(job_places.c.end, BigInteger) - _PERIOD // MICROSECOND
    runs = select(func.count()).where(jobs.c.shape_id == shapes.c.id, jobs.c.created >= since)
    table = shape_tables.c["project", "dataset", "name"]
    counted = (
        select(*table, func.sum(runs.scalar_subquery()).label("reads"))
        .select_from(shape_tables.join(shapes).join(job_places))
        .where(shape_tables.c.read, (job_places.c.connection + "").in_(scope.codes))
        .group_by(*table, job_places.c.connection)
        .subquery()
    )
    # Connections that overlap each store a job, so their counts are not added.
    most = func.max(counted.c.reads)
    rows = scope.db.execute(
        select(entries.c.id, entries.c.name, most)
        .select_from(entries.join(datasets))
        .where(scope.in_use(), datasets.c.project == counted.c.project, datasets.c.name == counted.c.dataset)
        .where(entries.c.name == counted.c.name, counted.c.reads > 0)
        .group_by(entries.c.id)
        .order_by(most.desc(), entries.c.id)
    ).all()
    return Readership({row[0]: row[2] for row in rows}, {row[0]: row[1] for row in rows})
