"""From what a copy holds of a table to a page of its versions. Pure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import zip_longest

from bqkeep.api.versions.commands import Commands, aside, name_in_copy
from bqkeep.api.versions.finding import Found
from bqkeep.copy.definitions.history import Period
from bqkeep.copy.manifest import Manifest, Span, Version
from bqkeep.copy.retention import holds
from bqkeep.model.families import is_family
from bqkeep.model.kept_versions import KeptVersion
from bqkeep.model.refs import TableRef
from bqkeep.model.results import Paging, cut
from bqkeep.model.times import iso
from bqkeep.restore.versions import lacking_by_table, may_be_stale


@dataclass(frozen=True)
class Listing:
    versions: Sequence[KeptVersion]
    paging: Paging
    notes: Sequence[str]


def list_versions(
    url: str,
    ref: TableRef,
    found: Found,
    commands: Commands,
    at: datetime | None,
    page: int | None,
    limit: int,
) -> Listing:
    """With no `page`, the one that has the version of `at`, or else the first."""
    rows = found.manifest and _Rows(url, ref, found.manifest, commands)
    # As in `restore --at`, a time that is cut to the second means the version of that second.
    at = at and at.replace(microsecond=at.microsecond or 999_999)
    kinds = (rows.outlines() if rows else [], list(_definitions(url, ref, found, commands)))
    every = [one for kind in kinds for one in _marked(kind, at)]
    every = sorted(every, key=lambda one: one.time)[::-1]
    then = next((place for place, one in enumerate(every) if one.of_then), None)
    shown, paging = cut(every, page or (then or 0) // limit + 1, limit)
    return Listing(
        [rows.filled(one) if rows and one.kind == "rows" else one for one in shown],
        paging,
        list(_notes(found.manifest, at, is_too_early=bool(at and every and then is None))),
    )


def _marked(versions: Sequence[KeptVersion], at: datetime | None) -> list[KeptVersion]:
    """`versions` are oldest first."""
    then = next((one for one in reversed(versions) if at and one.time <= at), None)
    return [replace(one, of_then=True) if one is then else one for one in versions]


def _notes(manifest: Manifest | None, at: datetime | None, *, is_too_early: bool) -> Iterator[str]:
    earlier = [one for one in manifest.versions if at and one.time <= at] if manifest else []
    if is_too_early:
        yield "This copy keeps no version from that time or before it."
    elif manifest and earlier and may_be_stale(manifest, earlier[-1], at):
        yield f"Version {earlier[-1].number + 1} is no longer kept, and may have been current at that time."
    if manifest and manifest.has_draft:
        yield "An export is under way or was cut short. Its work is in no version yet."


class _Rows:
    """The versions of a manifest's table or family, or of one shard in that family."""

    def __init__(self, url: str, ref: TableRef, manifest: Manifest, commands: Commands) -> None:
        self._url, self._manifest, self._commands = url, manifest, commands
        self._is_shard = is_family(manifest.name) and not is_family(ref.table)
        self._ref = ref if self._is_shard else manifest.ref or ref
        self._spans = [one for one in manifest.spans if not self._is_shard or one.unit.source == ref.table]
        self._name = name_in_copy(self._ref, {span.unit.source for span in self._spans})
        self._holds = holds(manifest)

    def outlines(self) -> list[KeptVersion]:
        """Oldest first, without what takes a look at every unit. A shard has those in which it changed."""
        found: list[KeptVersion] = []
        last: tuple[list[Span], Sequence[str]] = [], ()
        for version in self._manifest.versions:
            lacking = self._lacking(version)
            if self._is_shard:
                state = [span for span in self._spans if span.covers(version.number)], lacking
                is_new, last = state != last and any(state), state
                if not is_new:
                    continue
            found.append(
                KeptVersion("rows", version.number, version.time, complete=not lacking, lacking=lacking)
            )
        return found

    def filled(self, outline: KeptVersion) -> KeptVersion:
        number, commands = outline.version, self._commands
        units = [span.unit for span in self._spans if span.covers(number)]
        retained = [unit for unit in units if unit.retained]
        dropped = len(retained) == len(units) and any(unit.retained == "dropped" for unit in units)
        # Under a view's own name, `restore` gives the view and not its rows.
        in_place = commands.in_place and not any(unit.queried for unit in units)
        target = None if in_place else aside(self._ref, f"v{number}")
        choice = ["--version", str(number), *(["--retained"] if commands.retained and retained else [])]
        # In a family, only the shards that a version lacks are refused.
        is_sound = outline.complete or is_family(self._ref.table)
        return replace(
            outline,
            rows=sum(unit.rows for unit in units),
            bytes=sum(file.bytes for unit in units for file in unit.files),
            held=number in self._holds,
            held_as=tuple(self._holds.get(number, ())),
            retained=len(retained),
            retained_rows=sum(unit.rows for unit in retained),
            erased=sum(unit.erased for unit in units),
            dropped=dropped,
            to=(target or str(self._ref)) if is_sound else None,
            command=commands.restore(self._url, self._name, target, choice, self._ref) if is_sound else None,
        )

    def _lacking(self, version: Version) -> tuple[str, ...]:
        if self._is_shard:
            return tuple(lacking_by_table(self._manifest, version).get(self._ref.table, ()))
        return version.lacking


def _definitions(url: str, ref: TableRef, found: Found, commands: Commands) -> Iterator[KeptVersion]:
    """Oldest first. One that the export was not allowed to read is not complete."""
    for number, (period, following) in enumerate(zip_longest(found.periods, found.periods[1:]), 1):
        dropped = period.until is not None and (following is None or following.since > period.until)
        version = KeptVersion("definition", number, period.since, complete=False, dropped=dropped)
        if period.definition:
            # Under another name, a view whose rows are stored comes back as a table of them.
            target = None if commands.in_place else aside(ref, None if found.manifest else f"def{number}")
            command = commands.restore(url, str(ref), target, ["--at", _time_of(period, following)], ref)
            version = replace(version, complete=True, to=target or str(ref), command=command)
        yield version


def _time_of(period: Period, following: Period | None) -> str:
    """To the second, unless the next began in that second too."""
    second = period.since.replace(microsecond=0)
    return iso(period.since if following and following.since.replace(microsecond=0) == second else second)
