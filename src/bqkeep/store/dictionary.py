"""The data dictionary: every field of the entries that `ls` lists."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime

from bqkeep.model.fields import walk
from bqkeep.model.older_fields import lacking_in
from bqkeep.model.results import FieldSummary
from bqkeep.store.entries import StoredEntry, listed, select_stored, stored_entry
from bqkeep.store.scope import Scope
from bqkeep.store.tables import datasets, entries


def list_fields(
    scope: Scope,
    prefix: str | None,
    at: datetime | None,
    deleted: bool,
    inherited: Callable[[Scope, StoredEntry], Mapping[str, str]],
) -> Iterator[FieldSummary]:
    """In the order of their tables' keys, and then depth first. One table is in memory at a time.

    `inherited` gives, by path, what protects the fields that may have no tag of their own.
    """
    then = replace(scope, as_of=at)
    statement = select_stored(any_version=at is not None).where(listed(scope, prefix, at, deleted))
    for row in scope.db.execute(statement.order_by(datasets.c.key, entries.c.name)):
        stored = stored_entry(row, at)
        entry, through = stored.entry, inherited(then, stored)
        older = lacking_in(entry.head.schema, entry.older_fields)
        for path, field in walk(entry.all_fields):
            yield FieldSummary(
                key=f"{entry.key}/{path}",
                table=entry.key,
                path=path,
                type=field.catalog_type,
                native_type=field.native_type,
                nullable=field.mode == "NULLABLE",
                multivalued=field.repeated,
                description=field.description,
                policy_tags=field.policy_tags,
                data_policies=field.data_policies,
                governance_tags=field.governance_tags,
                protected=field.protected or path in through,
                protected_through=through.get(path),
                older_shards_only=path.lower() in older,
            )
