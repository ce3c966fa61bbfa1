"""What a table's page shows beyond `show`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from bqkeep.model.results import TableDetails
from bqkeep.store import trends
from bqkeep.store.entries import find_entry
from bqkeep.store.runs import TableExport, latest_exports
from bqkeep.store.scope import Scope
from bqkeep.store.trends import Shard, Size


@dataclass(frozen=True)
class TableExtras:
    """A table's sizes, shards (newest first) and exports, and the keys of the tables that it names."""

    history: Sequence[Size]
    members: Sequence[Shard]
    exports: Sequence[TableExport]
    referenced: Mapping[str, str]


def table_extras(scope: Scope, table: TableDetails) -> TableExtras:
    stored = find_entry(scope, table.key)
    if stored is None:
        return TableExtras((), (), (), {})
    names = filter(None, {table.base_table, *(key.referenced_table for key in table.foreign_keys)})
    return TableExtras(
        history=trends.entry_sizes(scope, stored),
        members=trends.shards(scope, stored) if stored.entry.shards else (),
        exports=latest_exports(scope, stored.entry.ref),
        referenced={name: other.entry.key for name in names if (other := find_entry(scope, name))},
    )
