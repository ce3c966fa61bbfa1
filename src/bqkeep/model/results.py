"""The catalog's answers. Field names are the JSON keys, and so are public."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TypeVar

from bqkeep.model.changes import Detail
from bqkeep.model.entries import Entry, Shards
from bqkeep.model.fields import walk
from bqkeep.model.older_fields import lacking_in
from bqkeep.model.profiles import Profile
from bqkeep.model.tables import ForeignKey, Partitioning
from bqkeep.model.usage import Author, Usage

T = TypeVar("T")


@dataclass(frozen=True)
class TableSummary:
    """One entry of a listing. `shards` counts a family's shards; `deleted` is when a scan first missed it."""

    key: str
    type: str
    rows: int | None
    bytes: int | None
    modified: datetime | None
    shards: int | None
    deleted: datetime | None


@dataclass(frozen=True, slots=True)
class FieldSummary:
    """One line of the data dictionary. `table` is its entry's key; most of the rest is as in FieldDetails.

    A field is `protected` by a tag of its own, or `protected_through` a column behind it.
    """

    key: str
    table: str
    path: str
    type: str
    native_type: str
    nullable: bool
    multivalued: bool
    description: str | None
    policy_tags: tuple[str, ...]
    data_policies: tuple[str, ...]
    governance_tags: tuple[str, ...]
    protected: bool
    protected_through: str | None
    older_shards_only: bool


@dataclass(frozen=True)
class FieldDetails:
    """A field. One that is in `older_shards_only` is as in `last_shard`, the newest that has it."""

    key: str
    name: str
    path: str
    type: str
    native_type: str
    nullable: bool
    multivalued: bool
    primary_key: bool
    description: str | None
    policy_tags: tuple[str, ...]
    data_policies: tuple[str, ...]
    governance_tags: tuple[str, ...]
    protected: bool
    collation: str | None
    default_value: str | None
    rounding_mode: str | None
    older_shards_only: bool = False
    last_shard: str | None = None


@dataclass(frozen=True)
class Breaks:
    """The fields that come from what changed, the tables whose SQL now fails, and who runs such SQL."""

    columns: tuple[str, ...] = ()
    tables: tuple[str, ...] = ()
    people: tuple[str, ...] = ()


@dataclass(frozen=True)
class Change:
    """What a scan saw change, at `time`. A breaking change names the views `downstream` of its table.

    `subject` is table or dataset. It is `expected` if it is routine, such as a temp table's drop.
    """

    key: str
    kind: str
    time: datetime
    source_time: datetime | None
    breaking: bool
    details: tuple[Detail, ...]
    downstream: tuple[str, ...] = ()
    breaks: Breaks = Breaks()
    by: Author | None = None
    id: int = 0
    subject: str = "table"
    expected: bool = False


@dataclass(frozen=True)
class ShardDetails:
    """One shard of a family, as a scan saw it at `as_of`."""

    name: str
    created: datetime | None
    modified: datetime | None
    rows: int | None
    bytes: int | None
    long_term_bytes: int | None
    deleted: datetime | None
    as_of: datetime


@dataclass(frozen=True)
class TableDetails:
    """An entry in full. `state` is ok, deleted, hidden (by a filter or regrouping), denied or unreachable.

    `streaming_buffer` is null if the last scan did not look. `shard` is the one that was asked for by name.
    At a time that is `thinned`, its sizes, times and shards are no longer known.
    """

    key: str
    project: str
    dataset: str
    table: str
    dataset_id: str
    table_id: str
    type: str
    state: str
    friendly_name: str | None
    description: str | None
    created: datetime | None
    modified: datetime | None
    expires: datetime | None
    deleted: datetime | None
    rows: int | None
    bytes: int | None
    long_term_bytes: int | None
    streaming_buffer: bool | None
    location: str | None
    partitioning: Partitioning | None
    require_partition_filter: bool
    clustering: tuple[str, ...]
    labels: Mapping[str, str]
    primary_key: tuple[str, ...]
    foreign_keys: tuple[ForeignKey, ...]
    view_sql: str | None
    base_table: str | None
    managed_iceberg: bool
    source_format: str | None
    hive_partition_keys: tuple[str, ...]
    options: Mapping[str, str]
    shards: Shards | None
    fields: tuple[FieldDetails, ...]
    timeline: tuple[Change, ...] = ()
    profile: Profile | None = None
    usage: Usage | None = None
    shard: ShardDetails | None = None
    long_term_as_of: datetime | None = None
    thinned: bool = False


@dataclass(frozen=True)
class DatasetDetails:
    key: str
    project: str
    dataset: str
    dataset_id: str
    type: str
    state: str
    friendly_name: str | None
    description: str | None
    created: datetime | None
    modified: datetime | None
    location: str | None
    labels: Mapping[str, str]
    case_insensitive: bool
    linked: bool
    linked_source: str | None
    link_state: str | None
    external_source: str | None
    default_table_expiration_ms: int | None
    default_partition_expiration_ms: int | None
    access: Mapping[str, tuple[str, ...]] | None
    rows: int | None
    bytes: int | None
    tables: tuple[TableSummary, ...]
    timeline: tuple[Change, ...] = ()
    thinned: bool = False


@dataclass(frozen=True)
class SearchResult:
    """One match. `kind` is table, field or dataset; `table` is the key of the entry, and null for a dataset.

    `shard` is the one whose name matched. What was dropped has `deleted`, when a scan first missed it, and
    the id of that `change`.
    """

    key: str
    kind: str
    table: str | None
    type: str
    description: str | None
    older_shards_only: bool = False
    shard: str | None = None
    deleted: datetime | None = None
    change: int | None = None


@dataclass(frozen=True)
class Relative:
    """A table `depth` steps away, reached through `via`. One outside the catalog has its full name as key."""

    key: str
    depth: int
    via: str
    cataloged: bool


@dataclass(frozen=True)
class ColumnSources:
    """A column, and the keys of the fields, one step up, that its value is computed from."""

    path: str
    sources: tuple[str, ...]


@dataclass(frozen=True)
class Lineage:
    """What an entry or a field reads, and what reads it. `notes` say why either side may be short.

    `complete` says whether every source of the `columns` is known. It is null unless they were asked for.
    """

    key: str
    upstream: tuple[Relative, ...]
    downstream: tuple[Relative, ...]
    notes: tuple[str, ...]
    columns: tuple[ColumnSources, ...] = ()
    complete: bool | None = None


@dataclass(frozen=True)
class Paging:
    """Where a page lies in its list. Pages count from 1. `total` is null where counting would be slow."""

    page: int
    limit: int
    more: bool
    total: int | None = None

    @property
    def offset(self) -> int:
        return (self.page - 1) * self.limit


def cut(items: Sequence[T], page: int, limit: int) -> tuple[Sequence[T], Paging]:
    paging = Paging(page, limit, page * limit < len(items), len(items))
    return items[paging.offset : paging.offset + limit], paging


def table_details(entry: Entry, state: str, deleted: datetime | None) -> TableDetails:
    head, ref = entry.head, entry.ref
    return TableDetails(
        key=entry.key,
        project=ref.project,
        dataset=ref.dataset,
        table=ref.table,
        dataset_id=f"{ref.project}:{ref.dataset}",
        table_id=f"{ref.project}:{ref.dataset}.{ref.table}",
        type=head.type,
        state=state,
        friendly_name=head.friendly_name,
        description=head.description,
        created=entry.fingerprint.created,
        modified=entry.fingerprint.modified,
        expires=head.expires,
        deleted=deleted,
        rows=entry.fingerprint.rows,
        bytes=entry.fingerprint.bytes,
        long_term_bytes=entry.long_term_bytes,
        streaming_buffer=head.streaming,
        location=head.location,
        partitioning=head.partitioning,
        require_partition_filter=head.require_partition_filter,
        clustering=head.clustering,
        labels=head.labels,
        primary_key=head.primary_key,
        foreign_keys=head.foreign_keys,
        view_sql=head.view_sql,
        base_table=str(head.base_table) if head.base_table else None,
        managed_iceberg=head.managed_iceberg,
        source_format=head.source_format,
        hive_partition_keys=head.hive_partition_keys,
        options=head.options,
        shards=entry.shards,
        fields=_field_details(entry),
    )


def _field_details(entry: Entry) -> tuple[FieldDetails, ...]:
    primary = {column.lower() for column in entry.head.primary_key}
    last = {path: one.shard for path, one in lacking_in(entry.head.schema, entry.older_fields).items()}
    return tuple(
        FieldDetails(
            key=f"{entry.key}/{path}",
            name=field.name,
            path=path,
            type=field.catalog_type,
            native_type=field.native_type,
            nullable=field.mode == "NULLABLE",
            multivalued=field.repeated,
            primary_key=path.lower() in primary,
            description=field.description,
            policy_tags=field.policy_tags,
            data_policies=field.data_policies,
            governance_tags=field.governance_tags,
            protected=field.protected,
            collation=field.collation,
            default_value=field.default_value,
            rounding_mode=field.rounding_mode,
            older_shards_only=path.lower() in last,
            last_shard=last.get(path.lower()),
        )
        for path, field in walk(entry.all_fields)
    )
