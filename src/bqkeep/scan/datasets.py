"""Scanning one dataset: list it, fetch what the plan asks for, and commit it in one transaction."""

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import Executor, wait
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial

from bqkeep.bigquery.failures import METADATA_VIEWER
from bqkeep.bigquery.metadata import get_dataset, get_dataset_with_access, get_table, list_tables
from bqkeep.bigquery.session import Session
from bqkeep.config.connection import Connection
from bqkeep.config.kept_values.rules import ValuePolicy
from bqkeep.model.changes import DATASET_ITSELF, Difference
from bqkeep.model.dataset_changes import dataset_creation, dataset_deletion, dataset_differences
from bqkeep.model.errors import BigQueryError
from bqkeep.model.families import is_family
from bqkeep.model.inventory import DELETED, DENIED, HIDDEN, UNREACHABLE, DatasetUpdate, KnownDataset
from bqkeep.model.refs import DatasetRef
from bqkeep.model.tables import Dataset, Fingerprint, Table, TableStub
from bqkeep.model.times import Clock
from bqkeep.scan.effort import LISTINGS_AT_ONCE
from bqkeep.scan.older_shards import examine
from bqkeep.scan.plan import DatasetPlan, is_current, plan_dataset, without_false_size
from bqkeep.scan.reconcile import (
    OlderShards,
    changed_groups,
    heads_to_load,
    hide_dataset,
    read_views,
    reconcile,
)
from bqkeep.scan.tally import Tally
from bqkeep.sql.views import ViewReads
from bqkeep.store import known as stored
from bqkeep.store.catalog import Catalog
from bqkeep.store.kept_values import review_dataset
from bqkeep.store.recording import next_moment, record_absence, record_scan

_SAVE_SECONDS = 0.5
_DENIALS = ("access_denied", "policy_violation")


@dataclass(frozen=True)
class DatasetScanner:
    """Scans datasets, on many threads. `resume_from` is when a lately interrupted scan began.

    Until a connection has been `scanned_before`, a dataset that is not on record is no news.
    """

    connection: Connection
    session: Session
    catalog: Catalog
    fetchers: Executor
    tally: Tally
    clock: Clock
    resume_from: datetime | None
    stopped: threading.Event
    scanned_before: bool
    column_sets: Callable[[Dataset], Mapping[str, str]]
    # Any more threads only wait for fingerprints, and need no connection.
    _listing: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(LISTINGS_AT_ONCE))

    def scan(self, listed: Dataset, read_bulk: Callable[[], Mapping[str, Fingerprint] | None]) -> None:
        ref, code = listed.ref, self.connection.code
        with self._listing:
            try:
                listing = list_tables(self.session, ref)
            except BigQueryError as error:
                # If it was dropped since its project was listed, the next listing will say so.
                if error.code != "not_found" or not self._is_gone(ref):
                    self.report_failure([ref], error)
                return
            with self.catalog.read() as db:
                known = stored.known_dataset(db, code, ref)
                saved = stored.saved_fetches(db, code, ref, self.resume_from) if self.resume_from else {}
            if not all(table.name for table in listing):
                listing = self._without_nameless(ref, listing, known)
            dataset = self._describe(listed, known)
        bulk = read_bulk()
        if bulk is None:
            bulk = self._seen_before_interruption(known, saved)
        plan = plan_dataset(self.connection, ref, known, listing, bulk, self.clock())
        fetched = {name: table for name, table in saved.items() if is_current(table, bulk.get(name))}
        failed = self._fetch(ref, plan, fetched)
        read = (any(table.name not in failed for table in group.listed) for group in plan.groups)
        self.tally.count_read(sum(read))
        own, views = self._news_of(dataset, known), self._read_views(ref, fetched)
        older = self._examine_families(dataset, plan, fetched, failed)
        self._commit(
            ref, lambda now: self._update(ref, plan, fetched, failed, now, own, views, older), dataset
        )

    def resolve_missing(self, ref: DatasetRef, *, in_scope: bool) -> None:
        """A dataset on record that no complete listing holds. Only a 404 proves that it was deleted."""
        try:
            dataset = get_dataset(self.session, ref)
        except BigQueryError as error:
            if error.code == "not_found":
                self.delete(ref)
            elif in_scope or error.code not in (*_DENIALS, "api_disabled"):
                remedy = f"Grant {METADATA_VIEWER} on it again, or leave it out with the connection's filter."
                if error.code == "access_denied":
                    error = BigQueryError(error.object, error.code, error.reason, remedy)
                self.report_failure([ref], error)
            else:
                self.hide(ref)
            return
        if in_scope:
            self.scan(dataset, lambda: None)
        else:
            self.hide(ref)

    def delete(self, ref: DatasetRef) -> None:
        """Record that a dataset is gone, with those of its tables that the filter accepts."""
        known = self._known(ref)
        plan = plan_dataset(self.connection, ref, known, (), {}, self.clock())

        def update(now: datetime) -> DatasetUpdate:
            own = [] if known.state == DELETED else [dataset_deletion(known.listed, now)]
            return self._update(ref, plan, {}, (), now, own, {}, {})

        self._commit(ref, update, DELETED)

    def hide(self, ref: DatasetRef) -> None:
        self._commit(ref, lambda _: hide_dataset(self._known(ref)), HIDDEN)

    def report_failure(self, refs: Collection[DatasetRef], error: BigQueryError) -> None:
        """Record that these datasets could not be read. Their entries stay as they were, marked."""
        self.tally.problems.append(error.problem)
        for ref in refs:
            self._commit(ref, lambda _: DatasetUpdate(), DENIED if error.code in _DENIALS else UNREACHABLE)

    def _is_gone(self, ref: DatasetRef) -> bool:
        try:
            get_dataset(self.session, ref)
        except BigQueryError as error:
            return error.code == "not_found"
        return False

    def _without_nameless(
        self, ref: DatasetRef, listing: Collection[TableStub], known: KnownDataset
    ) -> tuple[TableStub, ...]:
        """A row with no name could be any table on record, so only a 404 shows that one is gone."""
        self.tally.notes.append(f"The listing of {ref} has an object with no table name. It was passed over.")
        tables = {table.name: table for table in listing if table.name}
        for name in known.tables.keys() - tables.keys():
            try:
                get_table(self.session, ref.table(name))
            except BigQueryError as error:
                if error.code == "not_found":
                    continue
            tables[name] = TableStub(name, known.tables[name].member.type)
        return tuple(tables.values())

    def _known(self, ref: DatasetRef) -> KnownDataset:
        with self.catalog.read() as db:
            return stored.known_dataset(db, self.connection.code, ref)

    def _describe(self, listed: Dataset, known: KnownDataset) -> Dataset:
        """What cannot be read stays as it was last seen, so that a change to it shows once it can."""
        last = known.dataset if known.state != DELETED else None
        try:
            found = self._get_dataset(listed.ref)
        except BigQueryError as error:
            if error.code != "not_found":
                self.tally.problems.append(error.problem)
            return replace(last, labels=listed.labels) if last else listed
        return replace(found, access=last.access) if last and found.access is None else found

    def _get_dataset(self, ref: DatasetRef) -> Dataset:
        try:
            return get_dataset_with_access(self.session, ref)
        except BigQueryError as error:
            if error.code != "access_denied":
                raise
        dataset = get_dataset(self.session, ref)
        self.tally.notes.append(
            f"Changes of access to datasets of {ref.project} may go unseen. "
            "Grant bigquery.datasets.getIamPolicy to see them."
        )
        return dataset

    def _news_of(self, dataset: Dataset, known: KnownDataset) -> list[Difference]:
        if known.dataset and known.state != DELETED:
            return dataset_differences(known.dataset, dataset)
        return [dataset_creation(dataset)] if self.scanned_before or known.dataset else []

    def _seen_before_interruption(
        self, known: KnownDataset, saved: Mapping[str, Table]
    ) -> dict[str, Fingerprint]:
        """With no fingerprints to tell what moved, what the interrupted scan read is taken as read."""
        seen = {
            name: record.member.fingerprint
            for name, record in known.tables.items()
            if self.resume_from and record.fetched and record.fetched >= self.resume_from
        }
        seen |= {name: table.fingerprint for name, table in saved.items()}
        if seen:
            self.tally.notes.append(
                "This scan finished an interrupted one, and kept the tables that it had already read."
            )
        return seen

    def _fetch(self, ref: DatasetRef, plan: DatasetPlan, fetched: dict[str, Table]) -> set[str]:
        """Adds to `fetched`, and returns the names that could not be fetched."""
        failed: set[str] = set()
        remaining = sum(len(group.listed) for group in plan.groups)
        self.tally.advance(found=remaining)
        while names := plan.to_fetch(fetched, failed):
            pending = {self.fetchers.submit(self._get, ref, name): name for name in names}
            while pending and not self.stopped.is_set():
                done = {pending.pop(future): future.result() for future in wait(pending, _SAVE_SECONDS).done}
                arrived = {name: table for name, table in done.items() if table}
                fetched |= arrived
                failed |= done.keys() - arrived.keys()
                remaining -= len(done)
                self.tally.advance(done=len(done))
                if pending and arrived:
                    with self.catalog.write() as db:
                        stored.save_fetches(db, self.connection.code, arrived.values(), self.clock())
            failed.update(pending.values())
        self.tally.advance(done=remaining)
        return failed

    def _get(self, dataset: DatasetRef, name: str) -> Table | None:
        try:
            return without_false_size(get_table(self.session, dataset.table(name)))
        except BigQueryError as error:
            # Dropped since it was listed; the next listing will say so.
            if error.code != "not_found":
                self.tally.problems.append(error.problem)
            return None

    def _read_views(self, ref: DatasetRef, fetched: Mapping[str, Table]) -> Mapping[str, ViewReads]:
        """Parsing is slow, so it is done before the write lock is taken."""
        views = {name: table for name, table in fetched.items() if table.view_sql}
        if not views or not self.connection.view_lineage:
            return {}
        with self.catalog.read() as db:
            entries = stored.entries_headed_by(db, self.connection.code, ref, views.keys())
        return read_views(views.values(), entries)

    def _examine_families(
        self, dataset: Dataset, plan: DatasetPlan, fetched: Mapping[str, Table], failed: Collection[str]
    ) -> Mapping[str, OlderShards]:
        ref, groups = dataset.ref, tuple(group for group in plan.groups if is_family(group.name))
        if not groups or not (
            work := changed_groups(replace(plan, groups=groups), fetched, failed, self.clock())
        ):
            return {}
        with self.catalog.read() as db:
            entries = stored.entries_headed_by(
                db, self.connection.code, ref, [one.group.name for one in work]
            )
        return examine(
            work,
            {entry.name: entry for entry in entries if entry.name in plan.known.heads},
            fetched,
            lambda names: list(self.fetchers.map(partial(self._get, ref), set(names).difference(failed))),
            partial(self.column_sets, dataset),
        )

    def _update(
        self,
        ref: DatasetRef,
        plan: DatasetPlan,
        fetched: Mapping[str, Table],
        failed: Collection[str],
        now: datetime,
        own: Sequence[Difference],
        views: Mapping[str, ViewReads],
        families: Mapping[str, OlderShards],
    ) -> DatasetUpdate:
        """`own` is what changed of the dataset itself."""
        work = changed_groups(plan, fetched, failed, now)
        with self.catalog.read() as db:
            entries = stored.entries_headed_by(db, self.connection.code, ref, heads_to_load(plan, work))
        update = reconcile(self.connection, plan, work, fetched, entries, now, views, families)
        update.differences[:0] = ((DATASET_ITSELF, difference) for difference in own)
        return update

    def _commit(
        self, ref: DatasetRef, make: Callable[[datetime], DatasetUpdate], outcome: Dataset | str
    ) -> None:
        """`outcome` is the dataset as found, or the state that its absence leaves it in.

        The time is taken under the write lock, so whoever has seen one change has seen all earlier ones.
        """
        code = self.connection.code
        with self.catalog.write() as db:
            if self.stopped.is_set():
                return
            now = next_moment(db, code, ref, self.clock())
            update = make(now)
            if isinstance(outcome, Dataset):
                record_scan(db, code, self.connection.dataset_key(ref), outcome, update, now)
            else:
                record_absence(db, code, ref, outcome, update, now)
            if update.entries or update.refreshed or update.ended_entries or update.dropped_tables:
                review_dataset(db, code, ref, ValuePolicy.of(self.connection))
        self.tally.count(update)
