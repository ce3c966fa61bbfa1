"""The entries whose definitions read a table. A dataset's are loaded once for a question."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from sqlalchemy import Row, bindparam, func, select

from bqkeep.model.inventory import HIDDEN, OK
from bqkeep.model.refs import DatasetRef, TableRef
from bqkeep.model.tables import VIEW_TYPES
from bqkeep.store.entries import KEY, LATEST
from bqkeep.store.scope import Scope, valid_at
from bqkeep.store.sqlite import among
from bqkeep.store.tables import changes, datasets, entries, members, reads, versions

# No view reads most datasets, and this tells so at the least cost.
_ANY_READER = (
    select(reads.c.entry_id)
    .where(reads.c.project == bindparam("project"), func.lower(reads.c.dataset) == bindparam("dataset"))
    .limit(1)
)
_IN_PROJECT = select(datasets.c.id, datasets.c.case_insensitive).where(
    datasets.c.connection.in_(bindparam("codes", expanding=True)), datasets.c.project == bindparam("project")
)
# A dataset's name is ASCII, which is all that SQLite lowers.
_LOOSELY = datasets.c.case_insensitive.is_(True), func.lower(datasets.c.name) == func.lower(bindparam("name"))
# With OR, neither index would serve, and a project can have had thousands of CI datasets.
_NAMED = _IN_PROJECT.where(datasets.c.name == bindparam("name")).union(_IN_PROJECT.where(*_LOOSELY))


def direct_readers(scope: Scope, ref: TableRef, views_only: bool) -> Iterator[tuple[TableRef, str]]:
    """Each with its key, in the order of the keys."""
    if ref.parent not in scope.readers:
        scope.readers[ref.parent] = _DatasetReaders(scope, ref.parent)
    for reader in scope.readers[ref.parent].of(scope, ref.table):
        if reader.is_view or not views_only:
            yield reader.ref, reader.key


def datasets_named(scope: Scope, ref: DatasetRef) -> Sequence[Row[int, bool]]:
    """One for each connection that covers the dataset."""
    if ref not in scope.parents:
        named = {"codes": list(scope.codes), "project": ref.project, "name": ref.dataset}
        scope.parents[ref] = scope.db.execute(_NAMED, named).all()
    return list(scope.parents[ref])


def is_read(read: str, name: str, case_insensitive: bool) -> bool:
    if case_insensitive:
        read, name = read.lower(), name.lower()
    return name.startswith(read[:-1]) if read.endswith("*") else name == read


class _Reader(NamedTuple):
    key: str
    ref: TableRef
    is_view: bool


class _Edited:
    """The entries whose `reads` may not be those of a past moment, and what they read then."""

    def __init__(self, scope: Scope, moment: datetime) -> None:
        # A list of datasets lets the search go by kind, past the many changes of data.
        since = (
            changes.c.dataset_id.in_(select(datasets.c.id).where(scope.in_use())),
            changes.c.kind.in_(("metadata", "recreated", "deleted")),
            changes.c.time > moment,
        )
        same = (entries.c.dataset_id == changes.c.dataset_id) & (entries.c.name == changes.c.name)
        changed = select(entries.c.id).join_from(changes, entries, same).where(*since)
        hidden = select(entries.c.id).where(entries.c.state == HIDDEN)
        self.ids = scope.db.scalars(changed.union(hidden)).all()
        sources = versions.c.document["reads"]
        statement = (
            select(KEY, datasets.c.project, datasets.c.name, entries.c.name, versions.c.type, sources)
            .select_from(datasets.join(entries).join(versions, versions.c.entry_id == entries.c.id))
            .where(among(entries.c.id, self.ids), valid_at(versions, moment), sources[0].as_string() != "")
        )
        self.by_dataset: dict[tuple[str, str], list[tuple[TableRef, _Reader]]] = defaultdict(list)
        for key, project, dataset, name, kind, refs in scope.db.execute(statement):
            reader = _Reader(key, TableRef(project, dataset, name), kind in VIEW_TYPES)
            for ref in (TableRef(*parts) for parts in refs if key.partition("/")[0] in scope.codes):
                self.by_dataset[ref.project, ref.dataset.lower()].append((ref, reader))


class _DatasetReaders:
    """What reads any table of one dataset, by the name or the wildcard that it reads."""

    def __init__(self, scope: Scope, ref: DatasetRef) -> None:
        self._by_read: dict[str, list[_Reader]] = defaultdict(list)
        if scope.as_of and None not in scope.readers:
            scope.readers[None] = _Edited(scope, scope.as_of)
        edited: _Edited | None = scope.readers.get(None)
        former = edited.by_dataset.get((ref.project, ref.dataset.lower()), []) if edited else []
        named = {"project": ref.project, "dataset": ref.dataset.lower()}
        if not (former or scope.db.scalar(_ANY_READER, named)):
            return
        self._parents = datasets_named(scope, ref)
        loose = self._loose = any(dataset.case_insensitive for dataset in self._parents)
        statement = (
            select(KEY, datasets.c.project, datasets.c.name, entries.c.name, versions.c.type, reads.c.name)
            .select_from(LATEST.join(reads, reads.c.entry_id == entries.c.id))
            .where(
                scope.in_use(),
                entries.c.state == OK,
                reads.c.project == ref.project,
                func.lower(reads.c.dataset) == ref.dataset.lower()
                if loose
                else reads.c.dataset == ref.dataset,
            )
        )
        if edited and scope.as_of:
            then = versions.alias()
            existed = select(then.c.id).where(then.c.entry_id == entries.c.id, valid_at(then, scope.as_of))
            statement = statement.where(existed.exists(), ~among(entries.c.id, edited.ids))
        for source, reader in former:
            if loose or source.dataset == ref.dataset:
                self._by_read[source.table.lower() if loose else source.table].append(reader)
        for key, project, dataset, name, kind, read in scope.db.execute(statement):
            reader = _Reader(key, TableRef(project, dataset, name), kind in VIEW_TYPES)
            self._by_read[read.lower() if loose else read].append(reader)
        self._stem_lengths = {len(read) - 1 for read in self._by_read if read.endswith("*")}

    def of(self, scope: Scope, table: str) -> list[_Reader]:
        if not self._by_read:
            return []
        names = {table}
        if "*" in table:
            inside = members.c.dataset_id.in_([dataset.id for dataset in self._parents])
            names.update(scope.db.scalars(select(members.c.name).where(inside, members.c.entry == table)))
        if self._loose:
            names = {name.lower() for name in names}
        wildcards = {f"{name[:length]}*" for name in names for length in self._stem_lengths}
        return sorted(reader for read in names | wildcards for reader in self._by_read.get(read, ()))
