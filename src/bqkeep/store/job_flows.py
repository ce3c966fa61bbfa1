"""Lineage through jobs: the flows that jobs still draw, into a table or from it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sqlalchemy import Column, Select, bindparam, func, select

from bqkeep.model.flows import ColumnRef, Flow
from bqkeep.model.refs import TableRef
from bqkeep.store.scope import Scope
from bqkeep.store.tables import actors, job_places, jobs, shape_tables, shapes

# Longer than a month, so that a monthly job keeps its edges.
LIFETIME = timedelta(days=45)
_REBUILD = "CREATE_TABLE_AS_SELECT"
LAST_RUN = select(func.max(jobs.c.created)).where(jobs.c.shape_id == shapes.c.id).scalar_subquery()
# No job names most tables, and this tells so at the least cost.
_ANY_SHAPE = (
    select(shape_tables.c.shape_id)
    .where(*(shape_tables.c[part] == bindparam(part) for part in ("project", "dataset", "name")))
    .limit(1)
)


@dataclass(frozen=True)
class JobFlow:
    """A flow whose tables go by their entries' names, and the principals who have lately run it."""

    flow: Flow
    people: tuple[str, ...]


def flows_into(scope: Scope, ref: TableRef) -> list[JobFlow]:
    return _live(scope, ref, shape_tables.c.written)


def flows_from(scope: Scope, ref: TableRef) -> list[JobFlow]:
    """Those with no target too, such as a dashboard's."""
    return _live(scope, ref, shape_tables.c.feeds)


def tables_feeding(scope: Scope, ref: TableRef) -> list[TableRef]:
    """What the jobs that write a table read."""
    if not _is_named(scope, ref):
        return []
    found = _lately_run(scope, shapes_on(scope, ref, shape_tables.c.written))
    return sorted({read for _, flow, _ in found for read in flow.reads})


def tables_fed(scope: Scope, ref: TableRef) -> list[TableRef]:
    """What the jobs that read a table write. Most of them write nothing, and are not looked at."""
    if not _is_named(scope, ref):
        return []
    writing = shapes_on(scope, ref, shape_tables.c.feeds).where(
        func.json_extract(shapes.c.flow, "$.target").is_not(None)
    )
    return sorted({flow.target for _, flow, _ in _lately_run(scope, writing) if flow.target})


def _is_named(scope: Scope, ref: TableRef) -> bool:
    named = {"project": ref.project, "dataset": ref.dataset, "name": ref.table}
    return scope.db.scalar(_ANY_SHAPE, named) is not None


def shapes_on(scope: Scope, ref: TableRef, role: Column[Any]) -> Select[Any]:
    """The ids of the shapes that have a table in a role, in any connection that is in use."""
    return (
        select(shapes.c.id)
        .select_from(shape_tables.join(shapes).join(job_places))
        .where(
            shape_tables.c.project == ref.project,
            shape_tables.c.dataset == ref.dataset,
            shape_tables.c.name == ref.table,
            role,
            # As an expression it fits no index, so the search starts at the table.
            (job_places.c.connection + "").in_(scope.codes),
        )
    )


def _live(scope: Scope, ref: TableRef, role: Column[Any]) -> list[JobFlow]:
    found = []
    for shape_id, flow, since in _lately_run(scope, shapes_on(scope, ref, role)):
        ran = select(jobs.c.actor_id).where(jobs.c.shape_id == shape_id, jobs.c.created >= since)
        ran = ran.where(jobs.c.created <= scope.as_of) if scope.as_of else ran
        people = scope.db.scalars(select(actors.c.principal).where(actors.c.id.in_(ran)))
        found.append(JobFlow(flow, tuple(sorted(set(people)))))
    return found


def _lately_run(scope: Scope, wanted: Select[Any]) -> Iterator[tuple[int, Flow, datetime]]:
    """Each shape's id and flow, and since when its jobs count.

    Age is counted back from the end of what was read, so a pause in `usage` ages nothing.
    """
    last_run = LAST_RUN.where(jobs.c.created <= scope.as_of) if scope.as_of else LAST_RUN
    columns = (shapes.c.flow, shapes.c.kind, job_places.c.end, last_run.label("last"))
    statement = wanted.where(shapes.c.flow.is_not(None)).add_columns(*columns).order_by(shapes.c.id)
    for row in scope.db.execute(statement).all():
        if row.last is None:
            continue
        end = row.end or row.last
        if row.last < (since := min(end, scope.as_of or end) - LIFETIME):
            continue
        flow = flow_from(row.flow)
        if flow.target and row.kind == _REBUILD and "*" not in flow.target.table:
            # One with words says IF NOT EXISTS, and replaces nothing.
            rebuilds = shapes_on(scope, flow.target, shape_tables.c.written).where(
                shapes.c.kind == _REBUILD, func.json_array_length(shapes.c.words) == 0
            )
            if scope.db.scalar(rebuilds.where(row.last < last_run).limit(1)):
                continue
        yield row.id, flow, since


def flow_document(flow: Flow) -> dict[str, Any]:
    """Each table is spelled once, and a column is its table's place in that list, with its path."""
    columns = {*flow.uses, *flow.named}.union(*flow.columns.values())
    tables = sorted({*flow.reads, *filter(None, [flow.target]), *(column.table for column in columns)})
    places = {ref: place for place, ref in enumerate(tables)}

    def listed(some: frozenset[ColumnRef]) -> list[tuple[int, str]]:
        return sorted((places[column.table], column.path) for column in some)

    return {
        "tables": [(ref.project, ref.dataset, ref.table) for ref in tables],
        "target": places[flow.target] if flow.target else None,
        "reads": [places[ref] for ref in flow.reads],
        "columns": {path: listed(sources) for path, sources in flow.columns.items()},
        "uses": listed(flow.uses),
        "named": listed(flow.named),
        "complete": flow.complete,
    }


def flow_from(document: dict[str, Any]) -> Flow:
    tables = [TableRef(*parts) for parts in document["tables"]]

    def columns(listed: list[Any]) -> frozenset[ColumnRef]:
        return frozenset(ColumnRef(tables[place], path) for place, path in listed)

    return Flow(
        target=None if document["target"] is None else tables[document["target"]],
        reads=tuple(tables[place] for place in document["reads"]),
        columns={path: columns(sources) for path, sources in document["columns"].items()},
        uses=columns(document["uses"]),
        named=columns(document["named"]),
        complete=document["complete"],
    )
