"""The catalog's tables as they are now. A change here needs a migration; a test compares the two."""

from datetime import datetime
from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Dialect,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    false,
)

from bqkeep.model.times import EPOCH, MICROSECOND


class Moment(TypeDecorator[datetime]):
    """Microseconds since 1970, UTC: exact, and the same in every database."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> int | None:
        return None if value is None else (value - EPOCH) // MICROSECOND

    def process_result_value(self, value: int | None, dialect: Dialect) -> datetime | None:
        return None if value is None else EPOCH + value * MICROSECOND


def _id() -> Column[int]:
    return Column("id", Integer, primary_key=True)


def _required(name: str, kind: Any, *, primary_key: bool = False) -> Column[Any]:
    return Column(name, kind, nullable=False, primary_key=primary_key)


def _flag(name: str) -> Column[bool]:
    return Column(name, Boolean, nullable=False, server_default=false())


def _belongs_to(name: str, parent: str, *, primary_key: bool = False) -> Column[Any]:
    return Column(name, ForeignKey(parent, ondelete="CASCADE"), nullable=False, primary_key=primary_key)


metadata = MetaData()

# `file` and its digest tell, without parsing it, that a connection's file is still there.
# `reviewed` tells, likewise, that the settings which its profiles were last held to still stand.
connections = Table(
    "connections",
    metadata,
    Column("code", Text, primary_key=True),
    _required("name", Text),
    Column("file", Text),
    Column("file_digest", Text),
    Column("reviewed", JSON(none_as_null=True)),
)

# It is `whole` if every table of its last listing is among `members`.
datasets = Table(
    "datasets",
    metadata,
    _id(),
    _belongs_to("connection", "connections.code"),
    _required("project", Text),
    _required("name", Text),
    _required("key", Text),
    _required("state", Text),
    Column("listed", Moment),
    Column("settings", Text),
    _flag("case_insensitive"),
    _flag("whole"),
    Index("datasets_by_name", "connection", "project", "name", unique=True),
    Index("datasets_by_key", "key"),
    Index("datasets_by_case", "connection", "project", "case_insensitive"),
)

dataset_versions = Table(
    "dataset_versions",
    metadata,
    _id(),
    _belongs_to("dataset_id", "datasets.id"),
    _required("valid_from", Moment),
    Column("valid_to", Moment),
    _required("document", JSON),
    Index("dataset_versions_by_dataset", "dataset_id", "valid_from"),
)

# Every physical table, each shard included, as last seen. A dropped one stays, with `deleted` set.
# Its figures are as of its dataset's `listed`, unless it could not be read then: see `as_of`.
members = Table(
    "members",
    metadata,
    _belongs_to("dataset_id", "datasets.id", primary_key=True),
    _required("name", Text, primary_key=True),
    _required("type", Text),
    Column("created", Moment),
    Column("modified", Moment),
    Column("rows", BigInteger),
    Column("bytes", BigInteger),
    Column("long_term_bytes", BigInteger),
    _required("streaming", Boolean),
    Column("entry", Text),
    _required("listing", BigInteger),
    Column("fetched", Moment),
    Column("last_seen", Moment),
    Column("deleted", Moment),
    Column("expires", Moment),
    Column("as_of", Moment),
    Index("members_by_entry", "dataset_id", "entry"),
)

# An entry's key is its dataset's key, a slash and its name. `version_id` is its latest version.
entries = Table(
    "entries",
    metadata,
    _id(),
    _belongs_to("dataset_id", "datasets.id"),
    _required("name", Text),
    _required("state", Text),
    _required("head", Text),
    Column("version_id", Integer),
    _flag("reads_in_doubt"),
    Index("entries_by_doubt", "reads_in_doubt"),
    Index("entries_by_name", "dataset_id", "name", unique=True),
)

# Each distinct schema once, in the REST API's shape.
schemas = Table(
    "schemas",
    metadata,
    _id(),
    _required("digest", Text),
    _required("fields", Text),
    Index("schemas_by_digest", "digest", unique=True),
)

# An entry from `valid_from` up to, not including, `valid_to`. `ended` says why no version followed.
# One with `exact_until` also stands for thinned ones, whose sizes and times, from then on, are not known.
versions = Table(
    "versions",
    metadata,
    _id(),
    _belongs_to("entry_id", "entries.id"),
    _required("valid_from", Moment),
    Column("valid_to", Moment),
    Column("ended", Text),
    _required("type", Text),
    Column("created", Moment),
    Column("modified", Moment),
    Column("rows", BigInteger),
    Column("bytes", BigInteger),
    Column("shards", Integer),
    Column("schema_id", ForeignKey("schemas.id"), nullable=False),
    _required("document", JSON),
    Column("exact_until", Moment),
    Index("versions_by_entry", "entry_id", "valid_from"),
    Index("versions_by_schema", "schema_id"),
)

# A dataset's own changes have an empty `name`. Ids rise in the order of commits, and are never reused.
changes = Table(
    "changes",
    metadata,
    _id(),
    _belongs_to("dataset_id", "datasets.id"),
    _required("name", Text),
    _required("kind", Text),
    _required("time", Moment),
    Column("source_time", Moment),
    _required("breaking", Boolean),
    _required("details", JSON),
    Index("changes_by_entry", "dataset_id", "name", "time"),
    Index("changes_by_time", "time"),
    Index("changes_by_breaking", "breaking", "time"),
    Index("changes_by_kind", "dataset_id", "kind", "name", "time"),
    sqlite_autoincrement=True,
)

# What each showing entry reads, so that lineage can be followed downstream.
reads = Table(
    "reads",
    metadata,
    _belongs_to("entry_id", "entries.id", primary_key=True),
    _required("project", Text, primary_key=True),
    _required("dataset", Text, primary_key=True),
    _required("name", Text, primary_key=True),
    Index("reads_by_source", "project", "dataset"),
)

# Tables fetched for a dataset that is not committed yet, so that a killed scan need not fetch them again.
fetches = Table(
    "fetches",
    metadata,
    _belongs_to("connection", "connections.code", primary_key=True),
    _required("project", Text, primary_key=True),
    _required("dataset", Text, primary_key=True),
    _required("name", Text, primary_key=True),
    _required("time", Moment),
    _required("document", JSON),
)

# `signature` says what was profiled (the fingerprint and the columns), so that it is not done twice.
# `level` says which values it keeps, and `grounds` why it may; format 0001 recorded no grounds.
profiles = Table(
    "profiles",
    metadata,
    _id(),
    _belongs_to("entry_id", "entries.id"),
    _required("time", Moment),
    _required("signature", Text),
    _required("document", JSON),
    Column("level", Integer, nullable=False, server_default="2"),
    Column("grounds", JSON(none_as_null=True)),
    Index("profiles_by_entry", "entry_id", "time"),
)

runs = Table(
    "runs",
    metadata,
    _id(),
    _required("job", Text),
    Column("connection", Text),
    _required("started", Moment),
    Column("finished", Moment),
    _required("outcome", Text),
    _required("summary", JSON),
    _required("problems", JSON),
    Index("runs_by_job", "job", "connection", "started"),
)

# What an export did with each table. The counts are of units, and `rows` are those that it copied.
exported = Table(
    "exported",
    metadata,
    _id(),
    Column("run_id", Integer, ForeignKey("runs.id", ondelete="CASCADE"), nullable=False),
    *(_required(name, Text) for name in ("to", "table")),
    *(_required(name, BigInteger) for name in ("copied", "unchanged", "removed", "failed", "rows")),
    Index("exported_by_run", "run_id"),
    Index("exported_by_table", "table", "run_id"),
)

# Each entry's latest writes, packed, so that the report reads one row a table: see `store/pulses.py`.
pulses = Table(
    "pulses",
    metadata,
    _belongs_to("entry_id", "entries.id", primary_key=True),
    _required("points", LargeBinary),
)

# What exports last did with each table, by `project.dataset.table`. `whole` is the start of the last one that
# left nothing out. Those from `behind` on did leave something out, for the `reason`.
copies = Table(
    "copies",
    metadata,
    _required("connection", Text, primary_key=True),
    _required("destination", Text, primary_key=True),
    _required("name", Text, primary_key=True),
    _required("tried", Moment),
    Column("whole", Moment),
    Column("behind", Moment),
    Column("reason", Text),
)

# Each incident, for each URL of `report.notify`. `channel` is a slow digest of the URL, which is a secret.
# `sent` stays null until the service has accepted the message. A row goes once its end has been sent.
deliveries = Table(
    "deliveries",
    metadata,
    _id(),
    _belongs_to("connection", "connections.code"),
    _required("channel", Text),
    _required("document", JSON),
    _required("seen", Moment),
    Column("sent", Moment),
    Column("ended", Moment),
    Index("deliveries_by_connection", "connection"),
)

# Each project and region whose jobs a connection reads, with the fields of its `Coverage`.
job_places = Table(
    "job_places",
    metadata,
    _id(),
    _belongs_to("connection", "connections.code"),
    _required("project", Text),
    _required("region", Text),
    Column("start", Moment),
    Column("end", Moment),
    Column("cursor", Moment),
    Column("settings", Text),
    Column("gap", JSON(none_as_null=True)),
    Index("job_places_by_name", "connection", "project", "region", unique=True),
)

actors = Table(
    "actors",
    metadata,
    _id(),
    _belongs_to("place_id", "job_places.id"),
    _required("principal", Text),
    Column("tool", Text),
    Index("actors_by_place", "place_id"),
)

# `key` digests its place's `settings` and then a statement less its literals.
# `basis` digests the schemas that it was read against.
shapes = Table(
    "shapes",
    metadata,
    _id(),
    _belongs_to("place_id", "job_places.id"),
    _required("key", Text),
    _required("basis", Text),
    _required("kind", Text),
    _required("unnamed", Integer),
    _required("words", JSON),
    Column("flow", JSON(none_as_null=True)),
    Index("shapes_by_key", "place_id", "key", "basis", unique=True),
)

# What a shape does with each table, by its entry's name. One that `feeds` it is among its flow's reads.
shape_tables = Table(
    "shape_tables",
    metadata,
    _belongs_to("shape_id", "shapes.id", primary_key=True),
    _required("project", Text, primary_key=True),
    _required("dataset", Text, primary_key=True),
    _required("name", Text, primary_key=True),
    _required("read", Boolean),
    _required("written", Boolean),
    _required("feeds", Boolean),
    _required("charged", Boolean),
    Index("shape_tables_by_name", "project", "dataset", "name"),
)

# A job pays for bytes or for slots, and has 0 of the other. Its bytes are null where BigQuery hides them.
# A shape and an actor go with their place, so they need no foreign key, which would slow every insert.
jobs = Table(
    "jobs",
    metadata,
    _belongs_to("place_id", "job_places.id", primary_key=True),
    _required("created", Moment, primary_key=True),
    _required("job_id", Text, primary_key=True),
    _required("ended", Moment),
    _required("shape_id", Integer),
    _required("actor_id", Integer),
    Column("bytes_billed", BigInteger),
    _required("slot_ms", BigInteger),
    Index("jobs_by_shape", "shape_id", "created", "actor_id", "bytes_billed", "slot_ms"),
    sqlite_with_rowid=False,
)
