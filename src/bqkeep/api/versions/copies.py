"""The copies that a home knows a table to have, and its versions in each."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from string import digits

from bqkeep.api.home import Home
from bqkeep.api.versions.commands import Commands
from bqkeep.api.versions.finding import Found, Sought
from bqkeep.api.versions.listing import list_versions
from bqkeep.api.versions.reads import Reads
from bqkeep.config.home import load_connections
from bqkeep.copy.destinations import normal_url
from bqkeep.model.errors import NotFoundError, Problem, SettingsError
from bqkeep.model.kept_versions import TableVersions, VersionsInCopy
from bqkeep.model.refs import TableRef
from bqkeep.model.results import TableDetails
from bqkeep.store import trends
from bqkeep.store.connections import registrations
from bqkeep.store.destinations import LatestExport, destinations_of
from bqkeep.store.entries import find_entry
from bqkeep.store.scope import Scope

_DEFINED_TYPES = ("VIEW", "MATERIALIZED_VIEW", "EXTERNAL")
_SHARDS_NAMED = 20


def table_versions(
    home: Home,
    reads: Reads,
    table: TableDetails,
    *,
    at: datetime | None,
    copy: str | None,
    in_place: bool,
    retained: bool,
    page: int | None,
    limit: int,
    wait: float | None,
) -> TableVersions:
    code, place = table.key.partition("/")[0], table.key.rpartition("/")[0]
    ref = TableRef(table.project, table.dataset, table.shard.name if table.shard else table.table)
    deleted = table.shard.deleted if table.shard else table.deleted
    with home.reading() as scope:
        stored = find_entry(scope, table.key) if table.shards and not table.shard else None
        shards = [shard.name for shard in trends.shards(scope, stored)] if stored else []
        sought = Sought(ref, table.type in _DEFINED_TYPES, shards)
        recorded = _recorded(scope, sought)
        has_file = any(one.code == code and one.file for one in registrations(scope.db))
    configured, problems = _configured(home, code) if has_file else ([], [])
    known = {url: recorded[url].left if url in recorded else [] for url in (*configured, *recorded)}
    if copy is not None:
        if copy not in known:
            reason = "This home knows of no such copy of the table."
            raise NotFoundError("copy", "unknown_copy", reason, "`bqkeep versions URL` reads any copy.")
        known = {copy: known[copy]}
    context = ["-c" if has_file else "--project", code, "--home", str(home.path)]
    commands = Commands(context, deleted is not None, in_place, retained)
    outcomes = reads.outcomes(sought, known, wait)

    def in_copy(url: str) -> VersionsInCopy:
        blank, outcome = VersionsInCopy(url, url in configured, "read"), outcomes.get(url)
        if export := recorded.get(url):
            failed = _names_it(export.failed, ref)
            exported = export.time if failed or _names_it(export.left, ref) else None
            blank = replace(blank, exported=exported, export_failed=failed)
        if isinstance(outcome, Problem):
            return replace(blank, state="failed", problem=outcome)
        if not isinstance(outcome, Found):
            slow = Problem(url, "copy_slow", "It has not answered yet.", "Ask again: the read goes on.")
            return replace(blank, state="reading", problem=slow)
        listing = list_versions(url, ref, outcome, commands, at, page, limit)
        return replace(
            blank,
            versions=listing.versions,
            paging=listing.paging,
            notes=listing.notes,
            shards=[f"{place}/{name}" for name in outcome.shards[:_SHARDS_NAMED]],
            shard_count=len(outcome.shards),
        )

    copies = list(map(in_copy, known))
    return TableVersions(
        key=f"{place}/{ref.table}",
        table=str(ref),
        deleted=deleted,
        at=at,
        copies=copies,
        export_command=None if deleted else commands.export(ref, is_view=sought.is_view),
        problems=[*problems, *(one.problem for one in copies if one.problem)],
    )


def _recorded(scope: Scope, sought: Sought) -> dict[str, LatestExport]:
    """A run names no view, but saves it with its dataset's tables. It names a shard or its family."""
    ref = sought.ref
    stem = "" if sought.is_view else ref.table.partition("*")[0].rstrip(digits)
    return destinations_of(scope.db, f"{ref.parent}.{stem}", is_prefix=stem != ref.table)


def _names_it(tables: Sequence[str], ref: TableRef) -> bool:
    """Whether one is the table itself, or for a shard its family."""
    name = str(ref)
    return any(one == name or (one.endswith("*") and name.removeprefix(one[:-1]).isdigit()) for one in tables)


def _configured(home: Home, code: str) -> tuple[list[str], Sequence[Problem]]:
    """A connection file that is broken hides none of the copies that the catalog knows."""
    try:
        loaded = load_connections(home.path, [code], offline=True)
        items = (item for one in loaded.connections for item in one.exports if not item.dry_run)
        return [normal_url(item.to) for item in items if item.to], loaded.problems
    except SettingsError as error:
        return [], [error.problem]
