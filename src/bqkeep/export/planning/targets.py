"""From what was asked for to the tables and families that it means."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from bqkeep.bigquery.metadata import get_dataset, get_table, list_tables
from bqkeep.bigquery.session import Session
from bqkeep.bigquery.staging import is_staging
from bqkeep.config.connection import Connection
from bqkeep.config.names import is_glob
from bqkeep.config.text import suggest
from bqkeep.config.windows import Window
from bqkeep.copy.left_out import LeftOut
from bqkeep.copy.manifest import FORMAT, Manifest
from bqkeep.copy.manifest_log import ManifestLog
from bqkeep.copy.manifests import Manifests
from bqkeep.export.planning.datasets import Reach
from bqkeep.export.planning.dropped import dropped_tables, sources_ever
from bqkeep.export.planning.entries import Entry, Neighbours, narrowest
from bqkeep.export.planning.sources import QUERIED_TYPES, STORED_TYPES, WHOLE_DATASET, Target, omni_refusal
from bqkeep.model.errors import BqkeepError, Problem, SettingsError
from bqkeep.model.families import is_family, shard_date, shard_order, suffix_days
from bqkeep.model.narration import some_of
from bqkeep.model.refs import DatasetRef, TableRef
from bqkeep.model.tables import Table
from bqkeep.threads import each_or_error

_DIGITS = re.compile(r"[0-9]+")

# Each table's type, by its name.
Listing = Mapping[str, str]
Matcher = Callable[[str], bool]


@dataclass
class Resolution:
    """The targets that were found. `tables` were fetched on the way; `whole` are the datasets asked for.

    `meant` has the targets of each entry's name, and `unresolved` the names that may have more.
    `excluded` is what `--exclude` left out.
    """

    targets: dict[TableRef, Target] = field(default_factory=dict)
    tables: dict[TableRef, Table] = field(default_factory=dict)
    whole: dict[DatasetRef, Listing] = field(default_factory=dict)
    meant: dict[TableRef, set[TableRef]] = field(default_factory=lambda: defaultdict(set))
    unresolved: set[TableRef] = field(default_factory=set)
    excluded: set[TableRef] = field(default_factory=set)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class _Part:
    """What an entry asks of one dataset through one name, and which physical tables that `covers`."""

    entry: Entry
    present: Sequence[str]
    covers: Matcher
    named: bool
    prune: bool
    # In place of the entry's own, for one shard of a family.
    window: Window | None = None


def resolve(
    session: Session,
    connection: Connection,
    entries: Sequence[Entry],
    reach: Reach,
    manifests: Manifests,
    neighbours: Neighbours,
) -> Resolution:
    """A dataset is listed only for a glob, or for a name that is no table."""
    resolver = _Resolver(connection, manifests, entries)
    asked = [(one, ref) for one in entries for ref in reach.of(one) if resolver.may_cover(one, ref)]
    single = [one for one, ref in asked if one.names_a_table and resolver.allows(one, ref, one.name.table)]
    names = list(dict.fromkeys(one.name for one in single))
    fetched = dict(zip(names, each_or_error(lambda ref: get_table(session, ref), names), strict=True))
    unfound = [ref for one, ref in asked if one.name not in fetched or _is_missing(fetched[one.name])]
    datasets = list(dict.fromkeys(unfound))
    listings = dict(zip(datasets, each_or_error(lambda ref: _list(session, ref), datasets), strict=True))

    for entry, dataset in asked:
        table = fetched.get(entry.name)
        if isinstance(table, Table):
            resolver.found.tables[entry.name] = table
            resolver.take(entry, dataset, table.type)
        elif table and not _is_missing(table):
            resolver.fail(entry, table.problem)
        else:
            resolver.search(entry, dataset, listings[dataset])
    return resolver.finish(reach, neighbours)


def _list(session: Session, dataset: DatasetRef) -> Listing:
    listing = {table.name: table.type for table in list_tables(session, dataset)}
    # An Omni location holds no stored tables, so most datasets need no call to rule it out.
    only_external = "EXTERNAL" in listing.values() and STORED_TYPES.isdisjoint(listing.values())
    if only_external and (refusal := omni_refusal(dataset, get_dataset(session, dataset).location)):
        raise refusal
    return listing


def _is_missing(outcome: object) -> bool:
    return isinstance(outcome, BqkeepError) and outcome.code == "not_found"


class _Resolver:
    def __init__(self, connection: Connection, manifests: Manifests, entries: Sequence[Entry]) -> None:
        self._connection, self._manifests, self._entries = connection, manifests, entries
        self._families_asked = {entry.name for entry in entries if is_family(entry.name.table)}
        self._added: list[tuple[TableRef, _Part]] = []
        self._searched: dict[tuple[TableRef, DatasetRef, bool], list[tuple[TableRef, _Part]]] = {}
        self._listed: dict[DatasetRef, frozenset[str]] = {}
        self._views: dict[DatasetRef, frozenset[str]] = {}
        self._unused_globs = {glob for entry in entries for glob in entry.exclusions.globs}
        # The names whose lack of targets needs no more words.
        self._explained: set[TableRef] = set()
        self._hints: dict[TableRef, str] = {}
        self.found = Resolution()

    def may_cover(self, entry: Entry, dataset: DatasetRef) -> bool:
        """False, with the reason recorded, if the whole dataset is excluded or hidden."""
        if self._is_excluded(entry, dataset):
            return False
        if self._connection.filter.may_accept(project=dataset.project, dataset=dataset.dataset):
            return True
        if entry.name.table == WHOLE_DATASET:
            self.found.notes.append(f"{dataset}: passed over, since the connection's filter hides it.")
        else:
            self._refuse_hidden(entry)
        return False

    def allows(self, entry: Entry, dataset: DatasetRef, table: str) -> bool:
        return not self._is_excluded(entry, dataset, table) and self._accepts(dataset, table)

    def fail(self, entry: Entry, problem: Problem) -> None:
        self.found.problems.append(problem)
        self.found.unresolved.add(entry.name)

    def take(self, entry: Entry, dataset: DatasetRef, kind: str | None) -> None:
        """The table that the entry names, of this type; None if it is gone. A shard goes to its family."""
        name = entry.name.table
        part = _Part(entry, [name] if kind else [], name.__eq__, entry.names_a_table, entry.prune)
        family = self._family_of(dataset, name) if kind not in QUERIED_TYPES else None
        if family and (kind or name in sources_ever(self._manifest(dataset.table(family)))):
            days = suffix_days(name[len(family) - 1 :])
            self._add(dataset.table(family), replace(part, window=days and Window(*days)))
        if self._manifests.has(dataset.table(name)) or (kind and not family):
            self._add(dataset.table(name), part)

    def search(self, entry: Entry, dataset: DatasetRef, listed: Listing | BqkeepError) -> None:
        """A tables file may give one name thousands of times, each with its own day."""
        if (key := (entry.name, dataset, entry.prune)) in self._searched:
            for ref, part in self._searched[key]:
                self._add(ref, replace(part, entry=entry))
            return
        first = len(self._added)
        self._search(entry, dataset, listed)
        self._searched[key] = self._added[first:]

    def _search(self, entry: Entry, dataset: DatasetRef, listed: Listing | BqkeepError) -> None:
        if isinstance(listed, BqkeepError) and not _is_missing(listed):
            self.fail(entry, listed.problem)
            return
        listing = {} if isinstance(listed, BqkeepError) else listed
        if dataset not in self._listed:
            self._listed[dataset] = frozenset(listing)
            self._views[dataset] = frozenset(n for n, kind in listing.items() if kind in QUERIED_TYPES)
        glob = entry.name.table
        if glob == WHOLE_DATASET:
            self._whole_dataset(entry, dataset, listing)
        elif not is_glob(glob):
            self._name(entry, dataset, listing)
        elif glob.endswith("*") and not is_glob(glob[:-1]):
            self._stem(entry, dataset, listing)
        else:
            self._each(entry, dataset, listing, lambda name: fnmatchcase(name, glob))
        # To prune by name what went with its dataset is no failure.
        pruning = entry.prune and glob != WHOLE_DATASET and self.found.meant[entry.name]
        if isinstance(listed, BqkeepError) and not entry.spans_datasets and not pruning:
            self.fail(entry, listed.problem)

    def finish(self, reach: Reach, neighbours: Neighbours) -> Resolution:
        found = self.found
        found.problems += reach.problems
        found.unresolved |= {entry.name for entry in self._entries if entry.spans_datasets and reach.problems}
        by_target = defaultdict(list)
        for ref, part in self._added:
            by_target[ref].append(part)
        logs = self._manifests.open(by_target)
        for ref, parts in by_target.items():
            log = logs[ref]
            target = self._target(ref, parts, log.manifest if isinstance(log, ManifestLog) else Manifest(""))
            for selection in neighbours.selections(target):
                target = replace(target, selection=narrowest(target.selection, selection))
            found.targets[ref] = target
        for entry in self._entries:
            name = entry.name
            is_dataset = name.table == WHOLE_DATASET and reach.of(entry)
            if not (found.meant[name] or is_dataset or name in found.unresolved or name in self._explained):
                remedy = f"{self._hints.get(name, '')}Names are case-sensitive."
                self.fail(entry, Problem(str(name), "not_found", "No such table or shards.", remedy))
        if self._unused_globs and not found.unresolved:
            found.notes.append(f"--exclude matches nothing here: {', '.join(sorted(self._unused_globs))}.")
        return found

    def _add(self, ref: TableRef, part: _Part) -> None:
        self._added.append((ref, part))
        self.found.meant[part.entry.name].add(ref)

    def _target(self, ref: TableRef, parts: Sequence[_Part], manifest: Manifest) -> Target:
        """Windows, policies and pruning add up. A column that any entry leaves out stays out."""
        entries = [part.entry for part in parts]
        named = [part.entry for part in parts if part.named and not part.window]
        if odd := next((one for one in named if one.selection != named[0].selection), None):
            reason = f"An earlier entry asks for other columns of {ref}."
            remedy = "Give both the same columns, or export them to two destinations."
            raise SettingsError(odd.origin, "bad_tables_file", reason, remedy)
        selection = entries[0].selection
        for entry in entries:
            selection = narrowest(selection, entry.selection)
        own = [part.window or part.entry.window for part in parts]
        missed = [window for part in parts if not part.window for window in part.entry.missed]
        policies = [entry.keep for entry in entries if entry.keep is not None]
        present = {
            name for names in {id(part.present): part.present for part in parts}.values() for name in names
        }
        sources = _sources(manifest)
        lacking = manifest.newest.lacking if manifest.newest and is_family(ref.table) else ()
        known = sources | {ref.table[:-1] + name.partition("/")[0].replace("-", "") for name in lacking}
        # What no entry covers is not known to be gone.
        aside = {name for name in known - present if not any(part.covers(name) for part in parts)}
        listed = self._listed.get(ref.parent, frozenset())
        return Target(
            ref,
            present=tuple(sorted(present, key=shard_order)),
            listed=listed | aside if aside else listed,
            views=frozenset(sources - aside) & self._views.get(ref.parent, frozenset()),
            windows=tuple(sorted({*filter(None, own), *missed})) if all(own) else None,
            selection=selection,
            named=any(part.named for part in parts),
            origin=entries[-1].origin,
            keep=tuple(dict.fromkeys(rule for one in policies for rule in one)) if policies else None,
            prune=tuple(dict.fromkeys(window for window, part in zip(own, parts, strict=True) if part.prune)),
            dated=is_family(ref.table) and _are_months_or_hours(ref.table, present | sources),
            inherited=self._left_out_of(ref, present, manifest),
        )

    def _left_out_of(self, ref: TableRef, names: Iterable[str], own: Manifest) -> LeftOut:
        """For a new target: what the copy leaves out of its tables on their own, and what was erased.

        An erasure could not note its column in a manifest of format 1 either.
        """
        if own.table and own.format == FORMAT:
            return {}
        members = [ref.parent.table(name) for name in sorted(names)]
        earlier = [] if own.table else map(self._manifest, members)
        left_out = {path: why for manifest in earlier for path, why in manifest.left_out.items()}
        if members and (erasures := self._manifests.erasures):
            left_out.update(dict.fromkeys(erasures.dropped_from([ref, *members]), "erased"))
        return left_out

    def _name(self, entry: Entry, dataset: DatasetRef, listing: Listing) -> None:
        """A name that is no table, or that was not fetched, stands for its date shards."""
        name = entry.name.table
        if self._is_excluded(entry, dataset, name):
            return
        hidden = not self._accepts(dataset, name)
        if name in listing:
            if hidden:
                self._refuse_hidden(entry)
            elif listing[name] in STORED_TYPES:
                self.take(entry, dataset, listing[name])
            return
        self._hints[entry.name] = suggest(name, listing) if entry.names_a_table else ""
        members, others = _split(entry.family, listing)
        dates = [one for one in members if len(one) == len(entry.family) + 7 and shard_date(one)]
        # A hidden name that is no table can still stand for shards that pass.
        if hidden and not dates:
            self._refuse_hidden(entry)
            return
        if self._family(entry, dataset, listing, dates):
            self._pass_over(dataset.table(entry.family), {*members, *others} - set(dates))
        if not hidden:
            self.take(replace(entry, prune=self._may_prune(entry, dataset, listing)), dataset, None)

    def _stem(self, entry: Entry, dataset: DatasetRef, listing: Listing) -> None:
        """`stem*` is the family of `stem` + digits. Unless those are times, it is the other tables too."""
        family, stem = entry.name.table, entry.name.table[:-1]
        members, others = _split(family, listing)
        self._hints[entry.name] = "" if members or others else suggest(family, listing)
        known = self._manifests.has(dataset.table(family))
        # `events_2024*` is some of the family `events_*`.
        is_part = (
            stem[-1].isdigit()
            and members
            and (all(map(shard_date, members)) or self._family_of(dataset, members[0]))
        )
        if is_part and not known:
            self._each(entry, dataset, listing, lambda name: name.startswith(stem))
            return
        self._family(entry, dataset, listing, members)
        if not (any(suffix_days(name[len(stem) :]) for name in members) or (known and not members)):
            self._each(
                entry, dataset, listing, lambda n: n.startswith(stem) and not _DIGITS.fullmatch(n, len(stem))
            )
            return
        held = self._keep_up(entry, dataset, [name for name in others if listing[name] in STORED_TYPES])
        self._pass_over(dataset.table(family), set(others) - set(held))

    def _keep_up(self, entry: Entry, dataset: DatasetRef, names: Sequence[str]) -> list[str]:
        """Adds those that came in before their family, and so are tables of their own in the copy."""
        held = [name for name in names if self._manifests.has(dataset.table(name))]
        for name in held:
            if self.allows(entry, dataset, name):
                self._add(dataset.table(name), _Part(entry, [name], name.__eq__, False, entry.prune))
        return held

    def _family(self, entry: Entry, dataset: DatasetRef, listing: Listing, members: Sequence[str]) -> bool:
        """Adds the entry's family, if BigQuery or the copy has it."""
        ref = dataset.table(entry.family)
        shown = [name for name in members if self.allows(entry, dataset, name)]
        if members and not shown:
            if not any(self._is_excluded(entry, dataset, name) for name in members):
                self._refuse_hidden(entry)
            return False
        if not members and not self._manifests.has(ref):
            return False
        named = not entry.spans_datasets
        prune = entry.prune if named else self._may_prune(entry, dataset, listing)
        self._add(ref, _Part(entry, shown, lambda name: self.allows(entry, dataset, name), named, prune))
        self._keep_up(entry, dataset, shown)
        return True

    def _pass_over(self, family: TableRef, names: Iterable[str]) -> None:
        if shown := sorted(name for name in names if self._accepts(family.parent, name)):
            self.found.notes.append(
                f"{family}: passed over, since they are not its shards: {some_of(shown)}."
            )

    def _whole_dataset(self, entry: Entry, dataset: DatasetRef, listing: Listing) -> None:
        self.found.whole[dataset] = listing
        self._each(entry, dataset, listing, lambda _: True)
        known = STORED_TYPES | QUERIED_TYPES
        if others := sorted(
            f"{name or 'one with no name'} ({kind})" for name, kind in listing.items() if kind not in known
        ):
            self.found.notes.append(f"{dataset}: passed over, since they are not tables: {some_of(others)}.")
        if not listing and not entry.spans_datasets:
            self.found.notes.append(f"{dataset}: it has no tables.")

    def _each(self, entry: Entry, dataset: DatasetRef, listing: Listing, matches: Matcher) -> None:
        """Adds the stored tables that match, with shards in families, and those that only the copy has."""

        def covers(name: str) -> bool:
            return matches(name) and self.allows(entry, dataset, name)

        present: dict[str, list[str]] = defaultdict(list)
        for name, kind in listing.items():
            if kind in STORED_TYPES and not is_staging(name) and covers(name):
                present[self._entry_name(dataset, name)].append(name)
        if queried := sorted(n for n, kind in listing.items() if kind in QUERIED_TYPES and covers(n)):
            note = f"{dataset}: views and external tables are exported only when named: {some_of(queried)}."
            self.found.notes.append(note)
        dropped = dropped_tables(self._held(entry, dataset), listing, covers)
        prune = self._may_prune(entry, dataset, listing) if any(dropped.values()) else entry.prune
        for name in sorted({*present, *dropped}):
            self._add(dataset.table(name), _Part(entry, present[name], covers, False, prune))
            if is_family(name):
                self._keep_up(entry, dataset, present[name])

    def _may_prune(self, entry: Entry, dataset: DatasetRef, listing: Listing) -> bool:
        """A dataset with no table left may be one that is being rebuilt, or was dropped by mistake."""
        tables = (name for name, kind in listing.items() if kind in STORED_TYPES and not is_staging(name))
        if not entry.prune or entry.names_a_table or any(tables):
            return entry.prune
        reason = "BigQuery lists no table in it, so nothing of its copy is pruned."
        remedy = "If its tables are gone for good, name them: bqkeep export dataset.table --prune."
        self.found.problems.append(Problem(str(dataset), "prune_refused", reason, remedy))
        return False

    def _entry_name(self, dataset: DatasetRef, name: str) -> str:
        if self._connection.shards.enabled and shard_date(name):
            return name[:-8] + "*"
        return self._family_of(dataset, name) or name

    def _family_of(self, dataset: DatasetRef, name: str) -> str | None:
        """The family that has a place for this table, in the copy or among this run's names."""
        if shard_date(name):
            ref = dataset.table(name[:-8] + "*")
            asked = {ref, dataset.table(WHOLE_DATASET)} if self._connection.shards.enabled else {ref}
            if self._manifests.has(ref) or asked & self._families_asked:
                return ref.table
        stem = name.rstrip("0123456789")
        held = self._manifest(dataset.table(stem + "*")).table if stem != name else None
        return held.ref.table if held and held.layout == "members" else None

    def _manifest(self, ref: TableRef) -> Manifest:
        log = self._manifests.open([ref])[ref] if self._manifests.has(ref) else None
        return log.manifest if isinstance(log, ManifestLog) else Manifest("")

    def _held(self, entry: Entry, dataset: DatasetRef) -> list[Manifest]:
        logs = self._manifests.in_dataset(dataset)
        if entry.name.table == WHOLE_DATASET:
            self.found.problems += [log.problem for log in logs if isinstance(log, BqkeepError)]
        return [log.manifest for log in logs if isinstance(log, ManifestLog)]

    def _refuse_hidden(self, entry: Entry) -> None:
        self._explained.add(entry.name)
        if not entry.spans_datasets:
            reason = f"The filter of the connection {self._connection.code} hides it."
            remedy = "To export it, change the filter or use another connection."
            self.fail(entry, Problem(str(entry.name), "filtered_out", reason, remedy))

    def _is_excluded(self, entry: Entry, dataset: DatasetRef, table: str | None = None) -> bool:
        if globs := entry.exclusions.matching(dataset, table):
            self._unused_globs -= set(globs)
            self._explained.add(entry.name)
            if table:
                self.found.excluded.add(dataset.table(table))
        return bool(globs)

    def _accepts(self, dataset: DatasetRef, table: str) -> bool:
        return self._connection.filter.accepts(project=dataset.project, dataset=dataset.dataset, table=table)


def _sources(manifest: Manifest) -> set[str]:
    return {unit.source for unit in manifest.units.values()}


def _split(family: str, listing: Listing) -> tuple[list[str], list[str]]:
    """The names that start with a family's stem: the stored tables that go on with digits, and the rest."""
    stem = family[:-1]
    members: list[str] = []
    others: list[str] = []
    for name in sorted(name for name in listing if name.startswith(stem)):
        fits = _DIGITS.fullmatch(name, len(stem)) and listing[name] in STORED_TYPES
        (members if fits else others).append(name)
    return members, others


def _are_months_or_hours(family: str, members: Iterable[str]) -> bool:
    suffixes = [name[len(family) - 1 :] for name in members]
    return {len(suffix) for suffix in suffixes} in ({6}, {10}) and all(map(suffix_days, suffixes))
