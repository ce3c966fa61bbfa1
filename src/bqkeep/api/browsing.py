"""Answers for browsing: the catalog at a glance, and the tables under a prefix."""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, groupby
from operator import attrgetter
from typing import Literal, NamedTuple, get_args

from bqkeep.api.leads import Lead, leads_of
from bqkeep.config.text import suggest
from bqkeep.model.errors import NotFoundError, Problem, SettingsError
from bqkeep.model.findings import KINDS, MorningReport
from bqkeep.model.inventory import DELETED
from bqkeep.model.results import Change, Paging, TableSummary, cut
from bqkeep.model.runs import Run
from bqkeep.sql.lineage import trace
from bqkeep.store import browse, trends
from bqkeep.store.browse import DatasetListing, Item
from bqkeep.store.column_breaks import with_breaks
from bqkeep.store.history import ChangeQuery, list_changes
from bqkeep.store.job_places import coverages
from bqkeep.store.runs import last_runs
from bqkeep.store.scope import Scope
from bqkeep.store.trends import Size

_LABELS_OFFERED = 200
# Up to here, picking the first few is faster than sorting them all.
_HEAP_LIMIT = 2000
_LISTED = 6
_BREAKING_CHANGES = 5
# Nobody expects a view, a snapshot or an external table to be written to.
_WRITTEN_TYPES = frozenset({"TABLE", "CLONE"})

SortColumn = Literal["key", "type", "rows", "bytes", "modified"]


class TableQuery(NamedTuple):
    type: str
    label: str
    deleted: bool
    sort: SortColumn
    descending: bool
    page: int
    limit: int


@dataclass(frozen=True)
class ListedTable(TableSummary):
    description: str | None


@dataclass(frozen=True)
class Group:
    """A connection, project or dataset, with its totals."""

    key: str
    kind: str
    tables: int
    rows: int
    bytes: int


@dataclass(frozen=True)
class DatasetFacts:
    name: str
    state: str
    description: str | None
    location: str | None
    labels: Mapping[str, str]
    case_insensitive: bool
    linked: bool
    linked_source: str | None
    link_state: str | None
    external_source: str | None


@dataclass(frozen=True)
class Listing:
    """One page of a group's tables.

    `groups` lie one level down; a dataset has its siblings. `types` and `labels` count tables, or
    the dropped ones if those are listed.
    """

    group: Group
    dataset: DatasetFacts | None
    groups: Sequence[Group]
    types: Mapping[str, int]
    labels: Mapping[str, int]
    tables: Sequence[ListedTable]
    paging: Paging


@dataclass(frozen=True)
class Findings:
    """One page of the report. `kinds` counts all its findings, and `learning` its tables that are too new.

    `outdated` is null, or else the time as of which they are, while newer ones are being worked out.
    """

    findings: Sequence[Lead]
    paging: Paging
    kinds: Mapping[str, int]
    learning: int
    notes: Sequence[str]
    problems: Sequence[Problem]
    outdated: datetime | None


@dataclass(frozen=True)
class Overview(Findings):
    """Totals, the latest `changes` that break readers, and the last `runs` of each job on each connection."""

    connections: int
    datasets: int
    tables: int
    rows: int
    bytes: int
    history: Sequence[Size]
    largest: Sequence[ListedTable]
    stalest: Sequence[ListedTable]
    changes: Sequence[Change]
    runs: Sequence[Run]
    has_jobs: bool


def overview(scope: Scope, datasets: Sequence[DatasetListing], findings: Findings) -> Overview:
    totals = _group_of("", datasets)
    sized = [item for one in datasets for item in one.items if item.bytes]
    written = [item for one in datasets for item in one.items if item.type in _WRITTEN_TYPES]
    return Overview(
        **vars(findings),
        connections=len(scope.codes),
        datasets=sum(one.state != DELETED for one in datasets),
        tables=totals.tables,
        rows=totals.rows,
        bytes=totals.bytes,
        history=trends.catalog_sizes(scope),
        largest=_described(scope, _first(sized, "bytes", _LISTED, descending=True)),
        stalest=_described(scope, _first(written, "modified", _LISTED)),
        changes=with_breaks(
            scope, trace, list_changes(scope, ChangeQuery(breaking=True, limit=_BREAKING_CHANGES))
        ),
        runs=last_runs(scope),
        has_jobs=any(one.end for code in scope.codes for one in coverages(scope.db, code).values()),
    )


def findings_page(scope: Scope, report: MorningReport, kind: str, page: int, limit: int) -> Findings:
    check_paging(page, limit)
    if kind and kind not in KINDS:
        raise SettingsError(kind, "bad_kind", "This is no kind of finding.", f"Use: {', '.join(KINDS)}.")
    found, paging = cut([one for one in report.findings if kind in ("", one.kind)], page, limit)
    kinds = dict(Counter(one.kind for one in report.findings))
    leads = leads_of(scope, found)
    return Findings(leads, paging, kinds, len(report.learning), report.notes, report.problems, None)


def listing(scope: Scope, every: Sequence[DatasetListing], prefix: str, query: TableQuery) -> Listing:
    sort, page, limit = query.sort, query.page, query.limit
    if sort not in (columns := get_args(SortColumn)):
        raise SettingsError(sort, "bad_arguments", "No such column.", f"Sort by: {', '.join(columns)}.")
    check_paging(page, limit)
    if prefix not in scope.codes:
        prefix = next((one.key for one in every if str(one.ref) == prefix), prefix)
    datasets = _under(every, prefix)
    if prefix and not datasets and prefix not in scope.codes:
        reason = "The catalog has no such connection, project or dataset."
        known = {key for one in every for key in (one.key, one.key.rpartition("/")[0])}
        remedy = suggest(prefix, sorted(known)).strip() or "Look for it with `bqkeep search`."
        raise NotFoundError(prefix, "not_found", reason, remedy)
    items = _matching(datasets, query)
    paging = Paging(page, limit, page * limit < len(items), len(items))
    dataset = next((_facts(scope, one) for one in reversed(datasets) if one.key == prefix), None)
    parent = prefix.rpartition("/")[0] if dataset else prefix
    types, labels = _added(one.types for one in datasets), _added(one.labels for one in datasets)
    if query.deleted:
        dropped = [item for one in datasets for item in one.dropped]
        types = Counter(item.type for item in dropped)
        labels = Counter(label for item in dropped for label in item.labels)
    return Listing(
        group=_group_of(prefix, datasets),
        dataset=dataset,
        groups=_groups(_under(every, parent), parent),
        types=dict(sorted(types.items())),
        labels=dict(sorted(labels.most_common(_LABELS_OFFERED))),
        tables=_described(scope, _first(items, sort, page * limit, query.descending)[paging.offset :]),
        paging=paging,
    )


def check_paging(page: int, limit: int) -> None:
    if page < 1 or limit < 1:
        raise SettingsError("page", "bad_arguments", "Pages and their sizes start at 1.", "Give 1 or more.")


def _first(items: Sequence[Item], column: SortColumn, count: int, descending: bool = False) -> list[Item]:
    """The first by a column. Ties keep the order of `items`, that of keys; those with no value come last."""
    if column == "key":
        return list(items[::-1] if descending else items)[:count]
    value = attrgetter(column)
    valued = [item for item in items if value(item) is not None]
    if count > _HEAP_LIMIT:
        found = sorted(valued, key=value, reverse=descending)[:count]
    else:
        found = (heapq.nlargest if descending else heapq.nsmallest)(count, valued, key=value)
    if len(found) < count:
        found += [item for item in items if value(item) is None][: count - len(found)]
    return found


def _described(scope: Scope, items: Sequence[Item]) -> list[ListedTable]:
    texts = browse.descriptions(scope, items)
    return [
        ListedTable(i.key, i.type, i.rows, i.bytes, i.modified, i.shards, i.deleted, texts.get(i.version_id))
        for i in items
    ]


def _group_of(key: str, datasets: Sequence[DatasetListing]) -> Group:
    if "/" in key:
        kind = "dataset" if datasets[0].key == key else "project"
    else:
        kind = "connection" if key else "catalog"
    return Group(
        key,
        kind,
        tables=sum(len(one.items) for one in datasets),
        rows=sum(one.rows for one in datasets),
        bytes=sum(one.bytes for one in datasets),
    )


def _under(datasets: Sequence[DatasetListing], prefix: str) -> Sequence[DatasetListing]:
    return [one for one in datasets if f"{one.key}/".startswith(f"{prefix}/")] if prefix else datasets


def _groups(datasets: Sequence[DatasetListing], parent: str) -> list[Group]:
    depth = parent.count("/") + 2 if parent else 1
    present = (one for one in datasets if one.state != DELETED)
    by_child = groupby(present, lambda one: "/".join(one.key.split("/")[:depth]))
    return [_group_of(key, list(members)) for key, members in by_child]


def _matching(datasets: Sequence[DatasetListing], query: TableQuery) -> list[Item]:
    items = list(chain.from_iterable(one.dropped if query.deleted else one.items for one in datasets))
    if kind := query.type.upper():
        items = [item for item in items if item.type == kind]
    if label := query.label:
        # A label's bare key stands for any of its values.
        sets = {item.labels for item in items}
        passing = {labels for labels in sets if any(label in (one, one.partition(":")[0]) for one in labels)}
        items = [item for item in items if item.labels in passing]
    return items


def _facts(scope: Scope, listed: DatasetListing) -> DatasetFacts:
    dataset = browse.dataset_of(scope, listed)
    return DatasetFacts(
        str(listed.ref),
        listed.state,
        dataset.description,
        dataset.location,
        dataset.labels,
        dataset.case_insensitive,
        dataset.linked,
        dataset.linked_source,
        dataset.link_state,
        dataset.external_source,
    )


def _added(counts: Iterable[Mapping[str, int]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for each in counts:
        total.update(each)
    return total
