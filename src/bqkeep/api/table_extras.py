"""What a table's page shows beyond `show`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from bqkeep.api.table_protection import Inherited, inherited_protection
from bqkeep.model.changes import KINDS
from bqkeep.model.findings import Finding
from bqkeep.model.graphs import Graph
from bqkeep.model.inventory import DELETED, HIDDEN
from bqkeep.model.pulses import seconds
from bqkeep.model.results import Change, TableDetails
from bqkeep.model.rhythms import FORGOTTEN, LEARNING, Rhythm
from bqkeep.model.tables import SIZELESS_TYPES
from bqkeep.model.usage import Cost
from bqkeep.report.rhythm import rhythm_of
from bqkeep.report.tables import is_misdated
from bqkeep.sql.lineage import trace
from bqkeep.store import trends
from bqkeep.store.answers import changes_of, table_or_field
from bqkeep.store.column_graph import ColumnGraph
from bqkeep.store.destinations import TableExport, latest_exports
from bqkeep.store.entries import StoredEntry, find_entry
from bqkeep.store.history import ChangeQuery
from bqkeep.store.moments import Moment, moment_in
from bqkeep.store.neighbourhood import neighbourhood
from bqkeep.store.scope import Scope
from bqkeep.store.table_pulse import has_forgotten, watched_table
from bqkeep.store.trends import Shard, Size

_RELATIVES = 12
_CHANGES = 10


@dataclass(frozen=True)
class TableExtras:
    """All as of `moment`. `history` has its sizes, and `members` its shards, newest first.

    `referenced` has the keys of the tables that it names, and `changes` the latest that are not of data.
    What holds no rows has no `rhythm`. A past time has no `cost`, and its `findings` are the rhythm's signs.
    While newer findings are being worked out, `findings_outdated` is the time of these.
    """

    moment: Moment
    history: Sequence[Size]
    members: Sequence[Shard]
    exports: Sequence[TableExport]
    referenced: Mapping[str, str]
    changes: Sequence[Change]
    lineage: Graph
    inherited: Inherited
    rhythm: Rhythm | None
    findings: Sequence[Finding]
    findings_outdated: datetime | None = None
    cost: Cost | None = None
    cost_notes: Sequence[str] = ()


def table_extras(scope: Scope, table: TableDetails, now: datetime) -> TableExtras:
    """Less the cost, and today's findings other than its own signs."""
    at, (stored, _) = scope.as_of, table_or_field(scope, table.key)
    names = filter(None, {table.base_table, *(key.referenced_table for key in table.foreign_keys)})
    kinds = [kind for kind in KINDS if kind != "data"]
    rhythm = _rhythm(scope, stored, now)
    return TableExtras(
        moment=moment_in(scope, stored.id),
        history=trends.entry_sizes(scope, stored),
        members=trends.shards(scope, stored) if stored.entry.shards else (),
        exports=[one for one in latest_exports(scope.db, stored.entry.ref) if not at or one.time <= at],
        referenced={name: other.entry.key for name in names if (other := find_entry(scope, name, at))},
        changes=changes_of(scope, ChangeQuery(table.key, until=at, kinds=kinds, limit=_CHANGES), trace),
        lineage=neighbourhood(ColumnGraph(scope, trace), stored, None, _RELATIVES),
        inherited=inherited_protection(scope, stored),
        rhythm=rhythm,
        findings=rhythm.signs if rhythm else (),
    )


def _rhythm(scope: Scope, stored: StoredEntry, now: datetime) -> Rhythm | None:
    entry = stored.entry
    if (
        stored.state in (DELETED, HIDDEN)
        or entry.head.type in SIZELESS_TYPES
        or entry.fingerprint.rows is None
    ):
        return None
    watched = watched_table(scope, stored)
    if watched is None:
        return Rhythm(FORGOTTEN if scope.as_of else LEARNING)
    if is_misdated(watched, now):
        return Rhythm(LEARNING)
    rhythm = rhythm_of(watched, seconds(min(now, scope.as_of or now)))
    is_cut_short = scope.as_of and rhythm.state == LEARNING and has_forgotten(scope, stored, watched)
    return Rhythm(FORGOTTEN) if is_cut_short else rhythm
