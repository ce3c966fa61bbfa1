"""The job behind a change. It is sought when asked, so the order of `scan` and `usage` is no matter."""

from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from sqlalchemy import Row, func, null, select

from bqkeep.model.authors import SLACK, Write, author_of
from bqkeep.model.changes import Detail
from bqkeep.model.refs import TableRef
from bqkeep.model.usage import Author, Coverage, JobPlace
from bqkeep.store.job_flows import shapes_on, writers_of
from bqkeep.store.job_places import coverages, dataset_places
from bqkeep.store.scope import Scope
from bqkeep.store.tables import actors, entries, job_places, jobs, shape_tables, shapes, versions

# No job runs for longer, so none that was created earlier than this before a moment was running at it.
_LONGEST_JOB = timedelta(days=1)


class Authors:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._has_jobs = scope.db.scalar(select(job_places.c.id).limit(1)) is not None
        self._writers: dict[TableRef, Sequence[int]] = {}

    @cached_property
    def _homes(self) -> dict[int, JobPlace]:
        db = self._scope.db
        return {at: home for code in self._scope.codes for at, home in dataset_places(db, code).items()}

    @cached_property
    def _coverages(self) -> list[tuple[JobPlace, Coverage]]:
        return [one for code in self._scope.codes for one in coverages(self._scope.db, code).items()]

    def _all_read(self, dataset_id: int, start: datetime, end: datetime) -> bool:
        """Whether a period's jobs are stored, of every project that is read in a dataset's region."""
        if (home := self._homes.get(dataset_id)) is None:
            return False
        around = {home} | {place for place, _ in self._coverages if place.region == home.region}
        return around <= {
            place
            for place, one in self._coverages
            if one.start and one.end and one.start <= start and end <= one.end
        }

    def of(self, change: Row[Any], ref: TableRef, details: Sequence[Detail]) -> Author | None:
        """`change` is a row of `changes`."""
        db = self._scope.db
        if self._has_jobs and ref not in self._writers:
            self._writers[ref] = writers_of(self._scope, ref)
        if not self._writers.get(ref):
            return None
        before = select(func.max(versions.c.valid_from)).join_from(
            entries, versions, versions.c.entry_id == entries.c.id
        )
        of_entry = entries.c.dataset_id == change.dataset_id, entries.c.name == change.name
        by_time = change.kind in ("created", "recreated", "data") and change.source_time
        start = (
            by_time - SLACK
            if by_time
            else db.scalar(before.where(*of_entry, versions.c.valid_from < change.time))
        )
        if start is None:
            return None
        end = max(change.time, change.source_time or change.time) + SLACK
        statement = (
            select(jobs, actors.c.principal, actors.c.tool, shapes.c.kind, shapes.c.key, shapes.c.words)
            .add_columns(shapes.c.flow if change.kind == "schema" else null().label("flow"))
            .select_from(
                jobs.join(actors, actors.c.id == jobs.c.actor_id).join(shapes, shapes.c.id == jobs.c.shape_id)
            )
            .where(
                jobs.c.shape_id.in_(shapes_on(self._scope, ref, shape_tables.c.written)),
                jobs.c.created.between(start - _LONGEST_JOB, by_time + SLACK if by_time else end),
                jobs.c.ended >= start,
            )
            .order_by(jobs.c.created)
        )
        writes = [
            Write(
                Author(row.principal, row.tool, row.job_id),
                row.created,
                row.ended,
                row.kind,
                row.key[-32:],
                row.words,
                {path.lower() for path in row.flow["columns"]} if row.flow else (),
            )
            for row in db.execute(statement)
        ]
        all_read = self._all_read(change.dataset_id, start, change.source_time or change.time)
        return author_of(change.kind, change.source_time, details, writes, all_read=all_read)
