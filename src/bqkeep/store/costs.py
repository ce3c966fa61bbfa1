"""The facts that costs are made of: what each table stores, and what each shape's jobs were billed."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import chain
from typing import Any

from sqlalchemy import bindparam, case, func, null, select

from bqkeep.model.inventory import HIDDEN, OK
from bqkeep.model.tables import SIZELESS_TYPES
from bqkeep.store.entries import KEY, LATEST
from bqkeep.store.figures import LONG_TERM_BYTES
from bqkeep.store.job_flows import LAST_RUN
from bqkeep.store.scope import Scope, under
from bqkeep.store.sqlite import among, among_bound
from bqkeep.store.tables import (
    actors,
    dataset_versions,
    datasets,
    entries,
    job_places,
    jobs,
    members,
    shape_tables,
    shapes,
    versions,
)

# A project, a dataset and an entry's name. A plain tuple hashes several times as fast as a TableRef.
Name = tuple[str, str, str]


@dataclass(frozen=True, slots=True)
class Holding:
    """An entry's storage. `billed` is its active and long-term bytes, or None where they are not known."""

    key: str
    connection: str
    dataset_id: int
    type: str
    exists: bool
    created: datetime | None
    bytes: int | None
    physical: bool
    billed: tuple[float, float] | None


@dataclass
class Touched:
    """The tables of one shape. `unnamed` more share its cost."""

    unnamed: int = 0
    charged: list[Name] = field(default_factory=list)
    read: list[Name] = field(default_factory=list)
    last: datetime | None = None


@dataclass(frozen=True, slots=True)
class Bill:
    """Some jobs of one shape. `twins` are their shapes in any earlier connections that have them too."""

    connection: str
    shape: int
    principal: str | None
    tool: str | None
    twins: tuple[int, ...]
    bytes: int
    slot_ms: int
    hidden: int
    last: datetime


class CostFacts:
    """What lies under a prefix, and the jobs on it since a time. Each is read once."""

    def __init__(self, scope: Scope, prefix: str | None, since: datetime) -> None:
        self._scope, self._prefix, self._since = scope, (prefix or "").rstrip("/") or None, since
        # A connection also answers for its jobs on no table.
        self._is_narrow = self._prefix not in (None, *scope.codes)
        self._bills: dict[bool, list[Bill]] = {}

    @cached_property
    def held(self) -> dict[Name, Holding]:
        return _holdings(self._scope, self._prefix)

    @cached_property
    def shapes(self) -> dict[int, Touched]:
        return _touched(self._scope, self.held if self._is_narrow else None)

    @cached_property
    def sizes(self) -> dict[Name, int | None]:
        """Of the tables that share a job, under the prefix or not."""
        if self._prefix is None:
            return {name: one.bytes for name, one in self.held.items()}
        shared = (shape.charged for shape in self.shapes.values() if shape.charged[1:])
        return _sizes(self._scope, [name for names in shared for name in names])

    def bills(self, *, by_actor: bool) -> list[Bill]:
        if by_actor not in self._bills:
            only = list(self.shapes) if self._is_narrow else None
            self._bills[by_actor] = list(
                _bills(self._scope, self._since, self._prefix, only, by_actor=by_actor)
            )
        return self._bills[by_actor]


def _holdings(scope: Scope, prefix: str | None) -> dict[Name, Holding]:
    """Where connections overlap, a table goes by the key of the first."""
    model = dataset_versions.c.document["physical_billing"].as_boolean()
    history = select(dataset_versions.c.dataset_id, model).order_by(dataset_versions.c.id)
    models = {row[0]: row[1] for row in scope.db.execute(history)}
    paths = (
        "$.head.long_term_bytes",
        "$.head.physical_bytes",
        "$.head.long_term_physical_bytes",
    )
    of_shards = select(func.sum(LONG_TERM_BYTES)).where(
        members.c.dataset_id == datasets.c.id, members.c.entry == entries.c.name, members.c.deleted.is_(None)
    )
    statement = (
        select(datasets.c.project, datasets.c.name, entries.c.name, KEY, datasets.c.connection, datasets.c.id)
        .add_columns(
            entries.c.state, versions.c.type, versions.c.created, versions.c.bytes, versions.c.shards
        )
        .add_columns(case((versions.c.shards.is_not(None), of_shards.scalar_subquery())))
        .add_columns(*(func.json_extract(versions.c.document, path) for path in paths))
        .select_from(LATEST)
        .where(scope.in_use(), under(scope, prefix, entries), entries.c.state != HIDDEN)
        .order_by(datasets.c.connection.desc())
    )
    found = {}
    for row in scope.db.execute(statement):
        *name, key, code, dataset_id, state, kind, created, size, shards = row[:-4]
        old, stored, stored_old = row[-4] if shards else row[-3], row[-2], row[-1]
        physical, billed = bool(models.get(dataset_id)), None
        if state != OK or kind in SIZELESS_TYPES:
            billed = 0, 0
        elif physical and stored is not None:
            # Only the newest shard's physical size is known, so it stands for each.
            billed = (stored - (stored_old or 0)) * (shards or 1), (stored_old or 0) * (shards or 1)
        elif not physical and size is not None:
            billed = max(size - (old or 0), 0), min(old or 0, size)
        found[name[0], name[1], name[2]] = Holding(
            key, code, dataset_id, kind, state == OK, created, size, physical, billed
        )
    return found


def _sizes(scope: Scope, names: Iterable[Name]) -> dict[Name, int | None]:
    """The bytes of those that are cataloged, as `_holdings` has them."""
    statement = (
        select(entries.c.name, versions.c.bytes)
        .select_from(LATEST)
        .where(scope.in_use(), entries.c.state != HIDDEN, among_bound(entries.c.name, "names"))
        .where(datasets.c.project == bindparam("project"), datasets.c.name == bindparam("dataset"))
        .order_by(datasets.c.connection.desc())
    )
    return {
        (one["project"], one["dataset"], name): size
        for one in _by_dataset(names)
        for name, size in scope.db.execute(statement, one)
    }


def _by_dataset(names: Iterable[Name]) -> Iterator[dict[str, Any]]:
    """As the parameters of one statement for each."""
    groups: dict[tuple[str, str], set[str]] = defaultdict(set)
    for project, dataset, name in names:
        groups[project, dataset].add(name)
    for (project, dataset), group in groups.items():
        yield {"project": project, "dataset": dataset, "names": list(group)}


def _touched(scope: Scope, names: Iterable[Name] | None) -> dict[int, Touched]:
    """By each shape's id: all, or those that touch any of `names`."""
    links = shape_tables.c
    own = select(shapes.c.id, shapes.c.unnamed, LAST_RUN).join(job_places)
    linked = select(links.shape_id, links.project, links.dataset, links.name, links.read, links.charged)
    if names is not None:
        touching = select(links.shape_id).where(
            links.project == bindparam("project"),
            links.dataset == bindparam("dataset"),
            among_bound(links.name, "names"),
        )
        ids = {shape_id for one in _by_dataset(names) for shape_id in scope.db.scalars(touching, one)}
        own, linked = own.where(among(shapes.c.id, ids)), linked.where(among(links.shape_id, ids))
    found: dict[int, Touched] = defaultdict(Touched)
    for shape_id, unnamed, last in scope.db.execute(own.where(job_places.c.connection.in_(scope.codes))):
        found[shape_id] = Touched(unnamed, last=last)
    for shape_id, project, dataset, name, read, charged in scope.db.execute(linked):
        if shape_id in found:
            found[shape_id].read += [(project, dataset, name)] * read
            found[shape_id].charged += [(project, dataset, name)] * charged
    return found


def _bills(
    scope: Scope, since: datetime, first: str | None, only: Collection[int] | None, *, by_actor: bool
) -> Iterator[Bill]:
    """Of all shapes, or `only` some. The connection `first` comes first, and the others by their codes."""
    db, earlier = scope.db, defaultdict[tuple[str, str], list[int]](list)
    people = {row.id: (row.principal, row.tool) for row in db.execute(select(actors))} if by_actor else {}
    wanted = select(shapes.c.id) if only is None else select(shapes.c.id).where(among(shapes.c.id, only))
    places = select(job_places).where(job_places.c.connection.in_(scope.codes))
    for place in db.execute(places.order_by(job_places.c.connection != first, job_places.c.connection)).all():
        twins: Any = null()
        keys: list[Any] = [jobs.c.shape_id, *([jobs.c.actor_id] if by_actor else [])]
        if overlapping := earlier[place.project, place.region]:
            twin = jobs.alias()
            same = (
                twin.c.place_id.in_(overlapping),
                twin.c.created == jobs.c.created,
                twin.c.job_id == jobs.c.job_id,
            )
            twins = select(func.group_concat(twin.c.shape_id)).where(*same).scalar_subquery().label("twins")
            keys.append(twins)
        sums = (
            func.total(jobs.c.bytes_billed),
            func.total(jobs.c.slot_ms),
            func.count() - func.count(jobs.c.bytes_billed),
        )
        statement = (
            select(jobs.c.shape_id, jobs.c.actor_id, twins, *sums, func.max(jobs.c.created))
            .where(jobs.c.shape_id.in_(wanted.filter_by(place_id=place.id)), jobs.c.created >= since)
            .group_by(*keys)
        )
        for shape_id, actor_id, others, size, slot_ms, hidden, last in chain.from_iterable(
            db.execute(statement).partitions(1000)
        ):
            ids = tuple(map(int, others.split(","))) if others else ()
            principal, tool = people.get(actor_id, (None, None))
            yield Bill(place.connection, shape_id, principal, tool, ids, size, slot_ms, hidden, last)
        overlapping.append(place.id)
