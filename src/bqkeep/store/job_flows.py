"""Lineage through jobs: the flows that jobs still draw, into a table or from it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from sqlalchemy import Column, Row, Select, bindparam, func, select

from bqkeep.model.flows import ColumnRef, Flow
from bqkeep.model.refs import TableRef
from bqkeep.store.scope import Scope
from bqkeep.store.tables import Moment, actors, job_places, jobs, shape_tables, shapes

# Longer than a month, so that a monthly job keeps its edges.
LIFETIME = timedelta(days=45)
_NEVER = datetime.max.replace(tzinfo=UTC)
_REBUILD = "CREATE_TABLE_AS_SELECT"
LAST_RUN = select(func.max(jobs.c.created)).where(jobs.c.shape_id == shapes.c.id).scalar_subquery()


@dataclass(frozen=True)
class JobFlow:
    """A flow whose tables go by their entries' names, and the principals who have lately run it."""

    flow: Flow
    people: tuple[str, ...]


def flows_into(scope: Scope, ref: TableRef) -> list[JobFlow]:
    return _live(scope, _lately_run(scope, ref, _INTO))


def flows_from(scope: Scope, ref: TableRef, *, writing: bool = False) -> list[JobFlow]:
    """Those with no target too, such as a dashboard's, unless only the `writing` ones are wanted."""
    return _live(scope, _lately_run(scope, ref, _WRITING_FROM if writing else _FROM))


def tables_feeding(scope: Scope, ref: TableRef) -> list[TableRef]:
    """What the jobs that write a table read."""
    flows = (row.flow for row in _lately_run(scope, ref, _INTO) if not _is_replaced(scope, row))
    return sorted({TableRef(*flow["tables"][place]) for flow in flows for place in flow["reads"]})


def tables_fed(scope: Scope, ref: TableRef) -> Iterator[TableRef]:
    """What the jobs that read a table write, in order. One who wants only a few pays for no more."""
    by_target = defaultdict(list)
    for row in _lately_run(scope, ref, _WRITING_FROM):
        by_target[_target(row.flow)].append(row)
    for target in sorted(by_target):
        if not all(_is_replaced(scope, row) for row in by_target[target]):
            yield target


def writers_of(scope: Scope, ref: TableRef) -> Sequence[int]:
    """The ids of the shapes that write a table."""
    return scope.db.scalars(_WRITERS, _bound(scope, ref)).all()


def shapes_on(scope: Scope, ref: TableRef, role: Column[Any]) -> Select[Any]:
    """The ids of the shapes that have a table in a role, in any connection that is in use."""
    return _shapes_on(ref.project, ref.dataset, ref.table, role, scope.codes)


def _shapes_on(project: Any, dataset: Any, name: Any, role: Column[Any], codes: Any) -> Select[Any]:
    return (
        select(shapes.c.id)
        .select_from(shape_tables.join(shapes).join(job_places))
        .where(
            shape_tables.c.project == project,
            shape_tables.c.dataset == dataset,
            shape_tables.c.name == name,
            role,
            # As an expression it fits no index, so the search starts at the table.
            (job_places.c.connection + "").in_(codes),
        )
    )


def _bound_shapes(role: Column[Any]) -> Select[Any]:
    return _shapes_on(
        bindparam("project"),
        bindparam("dataset"),
        bindparam("name"),
        role,
        bindparam("codes", expanding=True),
    )


def _bound_flows(role: Column[Any]) -> Select[Any]:
    columns = (shapes.c.flow, shapes.c.kind, job_places.c.end, _LAST_RUN_THEN.label("last"))
    return _bound_shapes(role).where(shapes.c.flow.is_not(None)).add_columns(*columns).order_by(shapes.c.id)


# A walk runs these for each table, and building a statement takes longer than running it.
_BY_THEN = jobs.c.created <= bindparam("then")
_LAST_RUN_THEN = LAST_RUN.where(_BY_THEN)
_WRITERS = _bound_shapes(shape_tables.c.written)
_INTO, _FROM = _bound_flows(shape_tables.c.written), _bound_flows(shape_tables.c.feeds)
_WRITING_FROM = _FROM.where(func.json_extract(shapes.c.flow, "$.target").is_not(None))
# One with words says IF NOT EXISTS, and replaces nothing.
_LATER_REBUILD = (
    _bound_shapes(shape_tables.c.written)
    .where(shapes.c.kind == _REBUILD, func.json_array_length(shapes.c.words) == 0)
    .where(bindparam("last", type_=Moment) < _LAST_RUN_THEN)
    .limit(1)
)
_RAN = select(jobs.c.actor_id).where(
    jobs.c.shape_id == bindparam("shape"), jobs.c.created >= bindparam("since"), _BY_THEN
)
_PEOPLE = select(actors.c.principal).where(actors.c.id.in_(_RAN))


def _bound(scope: Scope, ref: TableRef) -> dict[str, Any]:
    named = {"project": ref.project, "dataset": ref.dataset, "name": ref.table}
    return named | {"codes": list(scope.codes), "then": scope.as_of or _NEVER}


def _lately_run(scope: Scope, ref: TableRef, flows: Select[Any]) -> list[Row[Any]]:
    rows = scope.db.execute(flows, _bound(scope, ref))
    return [row for row in rows if row.last and row.last >= _counted_from(scope, row)]


def _counted_from(scope: Scope, row: Row[Any]) -> datetime:
    """Age is counted back from the end of what was read, so a pause in `usage` ages nothing."""
    end: datetime = row.end or row.last
    return min(end, scope.as_of or end) - LIFETIME


def _is_replaced(scope: Scope, row: Row[Any]) -> bool:
    """Whether it makes a table that another statement has made anew since."""
    if row.kind != _REBUILD or row.flow["target"] is None or "*" in (target := _target(row.flow)).table:
        return False
    return bool(scope.db.scalar(_LATER_REBUILD, _bound(scope, target) | {"last": row.last}))


def _target(document: dict[str, Any]) -> TableRef:
    return TableRef(*document["tables"][document["target"]])


def _live(scope: Scope, rows: Sequence[Row[Any]]) -> list[JobFlow]:
    found = []
    for row in rows:
        if not _is_replaced(scope, row):
            ran = {"shape": row.id, "since": _counted_from(scope, row), "then": scope.as_of or _NEVER}
            people = set(scope.db.scalars(_PEOPLE, ran).all())
            found.append(JobFlow(flow_from(row.flow), tuple(sorted(people))))
    return found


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
