"""From a request and a copy to what is to be restored, as of the chosen moment. BigQuery is not asked."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache

from bqkeep.config.export_options import refusal
from bqkeep.copy.definitions.documents import Json, member_definition
from bqkeep.copy.definitions.history import Period
from bqkeep.copy.definitions.store import dataset_folder, table_folder
from bqkeep.copy.layout import data_key
from bqkeep.copy.manifest import Unit, Version
from bqkeep.copy.manifest_log import ManifestLog
from bqkeep.model.errors import BqkeepError, NotFoundError, Problem, SettingsError
from bqkeep.model.families import is_family
from bqkeep.model.narration import counted, some_of
from bqkeep.model.refs import DatasetRef, TableRef
from bqkeep.model.times import iso
from bqkeep.restore import versions
from bqkeep.restore.holdings import Defined, Holdings, has_ended, period_at
from bqkeep.restore.matching import match
from bqkeep.restore.report import Omission, Restored, RetainedUnit
from bqkeep.restore.request import Request
from bqkeep.restore.saved import SavedObject, SavedTable, Selection
from bqkeep.restore.saved_datasets import add_datasets
from bqkeep.restore.tables.protection import with_later_guards
from bqkeep.restore.wholeness import COLUMNS, missing_parts

_QUERIED_TYPES = ("VIEW", "MATERIALIZED_VIEW", "EXTERNAL")
_VIEW_ROWS = "These are the stored rows of a view or an external table."
_LONG_EXPORT = timedelta(hours=6)


@dataclass(frozen=True)
class _Rows:
    """A physical table in one version of a manifest. `suffix` is set if it was chosen with its family."""

    ref: TableRef
    log: ManifestLog
    version: Version
    units: Sequence[Unit]
    lacking: Sequence[str]
    suffix: str | None
    comes_back: bool

    @property
    def read(self) -> datetime:
        return max((unit.exported for unit in self.units), default=self.version.time)


def select(held: Holdings, request: Request) -> Selection:
    """Raises SettingsError or NotFoundError if the request does not fit the copy."""
    return _Selector(held, request).select()


class _Selector:
    def __init__(self, held: Holdings, request: Request) -> None:
        self._held, self._request, self._to = held, request, request.to
        self._meant = match(held, request.names)
        # `bqkeep versions` prints times cut to the second, and such a time is to mean that version.
        at = request.at
        self._at = at and at.replace(microsecond=at.microsecond or 999_999)
        self._version_times = cache(held.version_times)
        self._found = Selection(problems=list(held.problems))
        self._too_early: list[TableRef] = []
        self._revived: list[TableRef] = []
        self._guarded_later: list[TableRef] = []
        self._sources: dict[tuple[bool, TableRef], TableRef] = {}

    def select(self) -> Selection:
        meant, found = self._meant, self._found
        self._check_counts()
        rows: dict[TableRef, _Rows] = {}
        for ref, shards in sorted(meant.tables.items()):
            for one in self._physical_tables(ref, shards):
                # A shard may be in its family, and also a table of its own.
                if one.ref not in rows or one.read > rows[one.ref].read:
                    rows[one.ref] = one
        defined = sorted(meant.defined, key=lambda one: (one.ref, one.is_routine))
        views = {one.ref: one for one in defined if not one.is_routine}
        for ref, one in sorted(rows.items()):
            self._take_rows(one, views.pop(ref, None))
        for other in (*views.values(), *(one for one in defined if one.is_routine)):
            self._take_defined(other)
        add_datasets(found, self._held, meant, self._to, self._at)
        if self._too_early:
            found.notes.append(f"Left out, as first copied after that time: {some_of(self._too_early)}.")
        if self._revived:
            found.notes.append(f"Dropped by then, and taken as they last were: {some_of(self._revived)}.")
        if self._guarded_later:
            names = some_of(self._guarded_later)
            found.notes.append(f"Given the policy tags or row policies of their newest version: {names}.")
        found.notes += self._late_note(defined)
        if not (found.datasets or found.problems):
            reason = "The copy has nothing of that time." if self._at else "The copy has nothing to restore."
            remedy = "`bqkeep versions` lists what it keeps."
            if found.retained:
                reason, remedy = "All these shards had been dropped by then.", "--retained brings them back."
            raise NotFoundError(self._held.copy.url, "no_version", reason, remedy)
        return found

    def _period(self, defined: Defined) -> Period | None:
        """An export saves definitions as it ends. Only of its first is it known which versions it made."""
        at, dataset, first = self._at, defined.ref.parent, defined.periods[0]
        if (period := period_at(defined.periods, at)) or not at:
            return period
        is_of_first = [one.since for one in self._held.periods(dataset)[:1]] == [first.since]
        return first if is_of_first and any(time <= at for time in self._version_times(dataset)) else None

    def _late_note(self, defined: Sequence[Defined]) -> list[str]:
        """Of what the export that was running at that time may have saved as it ended."""
        if not (at := self._at):
            return []
        late = {
            one.ref: period.since
            for one in defined
            if (period := next((later for later in one.periods if later.since > at), None))
            and period.since <= at + _LONG_EXPORT
            and period != self._period(one)
            and any(
                timedelta() <= at - time < timedelta(seconds=1)
                for time in self._version_times(one.ref.parent)
            )
        }
        if not late:
            return []
        end = min(late.values())
        names = some_of([ref for ref, since in late.items() if since == end])
        return [
            f"Saved after that time, perhaps by the same export: {names}. "
            f"To take them too, give --at {iso(end.replace(microsecond=0))}."
        ]

    def _check_counts(self) -> None:
        meant = self._meant
        if self._held.problems and not meant.objects:
            return
        if self._request.version is not None and (len(meant.tables) != 1 or len(meant.objects) != 1):
            reason = "Each table numbers its own versions, so it takes the name of one table or family."
            raise refusal("version", reason, "For several, or for a view or a routine, use --at.")
        if self._to.table and len(meant.objects) > 1:
            reason = f"It names one table, and these were chosen: {some_of(sorted(meant.objects))}."
            raise refusal("to", reason, "Give one NAME, or let --to name a dataset.")

    def _physical_tables(self, ref: TableRef, shards: set[str] | None) -> list[_Rows]:
        log, named = self._held.logs[ref], self._meant.named
        manifest = log.manifest
        try:
            version = versions.choose(manifest, self._at, self._request.version)
        except NotFoundError:
            raise
        except BqkeepError as error:
            if self._was_view(ref):
                return []
            if error.code == "too_early" and ref not in named:
                self._too_early.append(ref)
            else:
                self._refuse(ref, self._to.for_dataset(ref.parent).table(ref.table), "TABLE", error.problem)
            return []
        if versions.may_be_stale(manifest, version, self._at):
            self._found.notes.append(
                f"{ref}: version {version.number}, of {iso(version.time)}, is the last that is kept from "
                "before that time. The one that followed it is not kept, and may have been current then."
            )
        lacking = versions.lacking_by_table(manifest, version)
        sources: dict[str, list[Unit]] = {name: [] for name in lacking}
        if not is_family(ref.table):
            sources[ref.table] = []
        for _, unit in sorted(manifest.units_at(version.number).items()):
            sources.setdefault(unit.source, []).append(unit)
        is_live = not all(map(_is_dropped, sources.values()))
        found = []
        for name, units in sources.items():
            if shards is None or name in shards:
                table = ref.parent.table(name)
                is_named = table in named
                suffix = name[len(ref.table) - 1 :] if is_family(ref.table) and not is_named else None
                back = self._request.retained or is_named or not (is_live and _is_dropped(units))
                found.append(_Rows(table, log, version, units, lacking.get(name, ()), suffix, back))
        for absent in sorted(named & {ref.parent.table(name) for name in (shards or set()) - set(sources)}):
            reason = f"Version {version.number} of {ref} does not have this shard."
            remedy = versions.nearest_good(self._held, log, absent.table, version)
            self._refuse(
                absent, self._to.for_object(absent), "TABLE", _problem(absent, "no_version", reason, remedy)
            )
        return found

    def _was_view(self, ref: TableRef) -> bool:
        """Whether it comes back as the view that it was at that time, and so needs no stored rows."""
        if not self._at or self._to.table not in (None, ref.table):
            return False
        periods = (self._period(one) for one in self._meant.defined if one.ref == ref and not one.is_routine)
        return any(period and not has_ended(period, self._at) for period in periods)

    def _take_rows(self, rows: _Rows, view: Defined | None) -> None:
        """Rows come back as a table, unless the name is a view's."""
        ref, to = rows.ref, self._to.for_object(rows.ref, rows.suffix)
        if not rows.comes_back:
            self._list_retained(ref, rows.units, restored=False)
            return
        definition, fault = self._definition(rows)
        kind = ((definition or {}).get("resource") or {}).get("type")
        of_view = kind in _QUERIED_TYPES or any(unit.queried for unit in rows.units)
        period = self._period(view) if view and self._request.version is None else None
        is_renamed = to.table != ref.table
        if (
            not is_renamed
            and view
            and period
            and period.since >= (rows.version.time if of_view else rows.read)
        ):
            self._take_defined(view)
        elif not is_renamed and definition and kind in _QUERIED_TYPES:
            self._claim(ref, to)
            self._found.objects.append(SavedObject(ref, to, kind, definition))
        else:
            self._take_table(rows, to, definition, fault, of_view)
            return
        why = "A view has this name. To get them as a table, give --to another table's name."
        self._found.omitted[to].append(Omission("the stored rows", why))

    def _definition(self, rows: _Rows) -> tuple[Json | None, Problem | None]:
        if not (name := rows.version.definition):
            return None, None
        folder = table_folder(rows.log.manifest)
        if (document := self._held.definition(folder, name)) is None:
            return None, self._held.damaged_definition(rows.ref, folder, name)
        return member_definition(document, rows.ref.table), None

    def _newest_definition(self, rows: _Rows) -> Json | None:
        """None if it is the version's own."""
        manifest = rows.log.manifest
        name = manifest.versions[-1].definition
        if not name or name == rows.version.definition:
            return None
        document = self._held.definition(table_folder(manifest), name)
        return document and member_definition(document, rows.ref.table)

    def _take_table(
        self, rows: _Rows, to: TableRef, definition: Json | None, fault: Problem | None, of_view: bool
    ) -> None:
        ref, log, version, found = rows.ref, rows.log, rows.version, self._found
        self._claim(ref, to)
        takes_all = self._request.retained or _is_dropped(rows.units)
        units = tuple(unit for unit in rows.units if takes_all or not unit.retained)
        left = tuple(unit for unit in rows.units if unit.retained and not takes_all)
        if unsound := self._unsound(rows, units):
            self._refuse(ref, to, "TABLE", unsound, version.number)
            return
        missing = missing_parts(log.manifest, version, ref, units, self._held.asks)
        partial = tuple(one.why for one in missing)
        partial += (_VIEW_ROWS,) * of_view + ("Its definition is missing or damaged.",) * bool(fault)
        found.problems += filter(None, [fault])
        self._revived += [ref] * _is_dropped(rows.units)
        self._list_retained(ref, [unit for unit in units if unit.retained], restored=True)
        self._list_retained(ref, left, restored=False)
        omitted = found.omitted[to]
        # The table's own plan names each column.
        omitted += (one for one in missing if one.what != COLUMNS)
        if erased := sum(unit.erased for unit in units):
            omitted.append(Omission(counted(erased, "row"), "They were erased from the copy."))
        if left:
            what = f"{counted(len(left), 'retained unit')} ({some_of([unit.name for unit in left])})"
            omitted.append(Omission(what, "BigQuery no longer had them. --retained brings them back."))
        if not (definition and definition.get("resource")):
            why = "The copy has no definition of this version, so the table is made from its manifest."
            omitted.append(Omission("labels, clustering, keys, options and grants", why))
        if streamed := [unit.name for unit in units if unit.provisional]:
            why = "Rows were still arriving when they were exported."
            omitted.append(Omission(f"late rows of {some_of(streamed)}", why))
        # Else an old version would show what its table has hidden since.
        newest = self._newest_definition(rows)
        guarded = with_later_guards(definition, newest) if definition and newest else definition
        self._guarded_later += [ref] * (guarded != definition)
        folder = log.manifest.folder
        found.tables.append(SavedTable(ref, to, folder, version, units, guarded, left, partial, newest))

    def _unsound(self, rows: _Rows, units: Sequence[Unit]) -> Problem | None:
        log, number, sizes = rows.log, rows.version.number, self._held.sizes(rows.log)
        if rows.lacking:
            code = "incomplete_version"
            reason = f"Version {number} is not complete: the export did not get {some_of(rows.lacking)}."
        elif bad := versions.spoiled(units, sizes):
            state = "damaged" if bad[0].path in sizes else "missing"
            url = f"{self._held.copy.url}/{data_key(log.manifest.folder, bad[0].path)}"
            code, reason = f"{state}_file", f"A file of version {number} is {state}: {url}."
        else:
            return None
        return _problem(
            rows.ref, code, reason, versions.nearest_good(self._held, log, rows.ref.table, rows.version)
        )

    def _take_defined(self, defined: Defined) -> None:
        ref, to = defined.ref, self._to.for_object(defined.ref)
        kind = "ROUTINE" if defined.is_routine else "VIEW"
        if not (period := self._period(defined)):
            if ref in self._meant.named:
                remedy = f"Its first definition is of {iso(defined.periods[0].since)}."
                self._refuse(
                    ref, to, kind, _problem(ref, "too_early", "It was first copied after that time.", remedy)
                )
            else:
                self._too_early.append(ref)
            return
        self._claim(ref, to, defined.is_routine)
        folder = dataset_folder(ref.parent)
        definition = self._held.definition(folder, period.definition) if period.definition else None
        if period.definition and not definition:
            self._refuse(ref, to, kind, self._held.damaged_definition(ref, folder, period.definition))
        elif not definition or not definition.get("resource"):
            reason = "The export could not read its definition."
            remedy = "Try another time with --at. docs/roles.md has the rights that an export needs."
            self._refuse(ref, to, kind, _problem(ref, "unknown_definition", reason, remedy))
        else:
            kind = kind if defined.is_routine else definition["resource"].get("type", kind)
            self._revived += [ref] * has_ended(period, self._at)
            self._found.objects.append(SavedObject(ref, to, kind, definition))

    def _claim(self, ref: TableRef, to: TableRef, is_routine: bool = False) -> None:
        if (other := self._sources.setdefault((is_routine, to), ref)) != ref:
            reason = f"Both {other} and {ref} would go there."
            raise SettingsError(
                str(to), "same_target", reason, "Restore them one at a time, with other names."
            )

    def _list_retained(self, ref: TableRef, units: Sequence[Unit], *, restored: bool) -> None:
        self._found.retained += (
            RetainedUnit(str(ref), unit.name, unit.retained or "dropped", unit.rows, restored)
            for unit in units
        )

    def _refuse(
        self, ref: TableRef, to: TableRef, kind: str, problem: Problem, version: int | None = None
    ) -> None:
        self._found.refused.append(Restored(str(ref), str(to), kind, "refused", version=version))
        self._found.problems.append(problem)


def _is_dropped(units: Sequence[Unit]) -> bool:
    """A table whose partitions have all expired is still there."""
    return all(unit.retained for unit in units) and any(unit.retained == "dropped" for unit in units)


def _problem(ref: TableRef | DatasetRef, code: str, reason: str, remedy: str) -> Problem:
    return Problem(str(ref), code, reason, remedy)
