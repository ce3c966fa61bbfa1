"""`cost`: storage and compute in dollars, and what no job has read."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Self

from bqkeep.api.home import Home
from bqkeep.config.connection import Connection
from bqkeep.config.coverage_digest import coverage_digest
from bqkeep.config.home import Loaded, project_connection
from bqkeep.config.prices import LIST_PRICES, Prices
from bqkeep.model.errors import NotFoundError, Problem, SettingsError
from bqkeep.model.narration import counted
from bqkeep.model.times import iso, parse_time
from bqkeep.model.usage import Cost, CostReport, Coverage, JobPlace
from bqkeep.store.connections import registrations
from bqkeep.store.costs import Bill, CostFacts, Holding, Name, Touched
from bqkeep.store.entries import is_known, nearest_keys
from bqkeep.store.job_places import coverages, dataset_places, unread_place
from bqkeep.store.scope import Scope

OTHER, NO_TOOL = "(other)", "(none)"
# Job history that ends earlier than this may hide a reader.
_FRESH = timedelta(days=2)
_UNSEEN = (
    "the Storage Read API, previews, copies, extracts, Analytics Hub's subscribers and other projects' jobs"
)


@dataclass(frozen=True)
class CostQuery:
    """`unread` is the time since which no job may have read a table."""

    prefix: str | None
    since: datetime
    by: str
    unread: datetime | None
    now: datetime

    @classmethod
    def parse(
        cls, prefix: str | None, since: str | datetime, by: str, unread: str | datetime | None, now: datetime
    ) -> Self:
        query = cls(
            prefix, parse_time(since, now), by, None if unread is None else parse_time(unread, now), now
        )
        if by not in ("table", "user", "tool"):
            raise SettingsError("--by", "bad_arguments", f"It cannot be {by!r}.", "Use table, user or tool.")
        if query.unread and by != "table":
            raise SettingsError("--unread", "bad_arguments", "It lists tables.", "Leave out --by.")
        for flag, moment in (("--since", query.since), ("--unread", query.unread)):
            if moment and moment >= now:
                raise SettingsError(flag, "bad_time", "It is not in the past.", "Give an age, such as 90d.")
        return query


def cost_reports(home: Home, query: CostQuery, loaded: Loaded, bys: Iterable[str]) -> dict[str, CostReport]:
    """One for each way of summing, from one reading of the catalog."""
    with home.reading() as scope:
        if (prefix := query.prefix) and not is_known(scope, prefix):
            remedy = "Look for it with `bqkeep search` or `bqkeep ls`."
            if nearest := nearest_keys(scope, prefix):
                remedy = f"Did you mean {' or '.join(nearest)}?"
            raise NotFoundError(prefix, "not_found", "The catalog has nothing under this key.", remedy)
        fileless = [project_connection(one.code) for one in registrations(scope.db) if one.file is None]
        pricing = Pricing(scope, {one.code: one for one in (*fileless, *loaded.connections)}, query)
        reports = {by: pricing.summed_by(by).report() for by in bys}
    return {by: replace(one, problems=(*loaded.problems, *one.problems)) for by, one in reports.items()}


@dataclass
class Pricing:
    """One question. `connections` has each one's settings, by its code."""

    scope: Scope
    connections: Mapping[str, Connection]
    query: CostQuery
    _facts: CostFacts | None = None
    _notes: list[str] = field(default_factory=list, init=False)
    _problems: list[Problem] = field(default_factory=list, init=False)

    @cached_property
    def facts(self) -> CostFacts:
        return self._facts or CostFacts(self.scope, self.query.prefix, self.query.since)

    def summed_by(self, by: str) -> "Pricing":
        """It shares what has been read."""
        return replace(self, query=replace(self.query, by=by), _facts=self.facts)

    def report(self) -> CostReport:
        query = self.query
        held, shapes = self.facts.held, self.facts.shapes
        known, trusted = self._coverage(held.values())
        compute, last_jobs = self._compute(held, shapes)
        if query.by == "table":
            rows = list(self._tables(held, shapes, compute, known, trusted))
        else:
            rows = [Cost(key, None, _dollars(total), last_jobs.get(key)) for key, total in compute.items()]
        rows.sort(key=lambda row: (-(row.storage or 0) - (row.compute or 0), row.key))
        return CostReport(
            costs=tuple(rows),
            by=query.by,
            since=query.since,
            storage=_sum(row.storage for row in rows),
            compute=_sum(row.compute for row in rows),
            notes=tuple(dict.fromkeys(self._notes)),
            problems=tuple(dict.fromkeys(self._problems)),
        )

    def _prices(self, code: str) -> Prices:
        return self.connections[code].prices if code in self.connections else LIST_PRICES

    def _tables(
        self,
        held: dict[Name, Holding],
        shapes: dict[int, Touched],
        compute: dict[str, float],
        known: set[int],
        trusted: set[int],
    ) -> Iterator[Cost]:
        last_reads: dict[Name, datetime] = {}
        for shape in shapes.values():
            for name in shape.read:
                if shape.last:
                    last_reads[name] = max(shape.last, last_reads.get(name, shape.last))
        cutoff = self.query.unread
        for name, one in held.items():
            last = last_reads.get(name)
            if cutoff:
                is_old = one.exists and one.created is not None and one.created <= cutoff
                if not is_old or one.dataset_id not in trusted or (last and last >= cutoff):
                    continue
                # BigQuery answers from one unasked, so no job need name it.
                if one.type == "MATERIALIZED_VIEW":
                    continue
            elif not one.exists and not compute.get(one.key):
                continue
            if one.billed is None:
                self._notes.append(
                    "Some tables' billed sizes are not known. `scan --full` fetches physical sizes."
                )
            elif one.type in ("CLONE", "SNAPSHOT"):
                self._notes.append(
                    "Clones and snapshots are priced in full, but bill only what differs from their base."
                )
            storage = one.billed and self._prices(one.connection).of_storage(
                *one.billed, physical=one.physical
            )
            spent = compute.get(one.key, 0 if one.dataset_id in known else None)
            yield Cost(
                one.key,
                None if storage is None else _dollars(storage),
                None if spent is None else _dollars(spent),
                last,
            )
        if not cutoff and _dollars(compute.get(OTHER, 0)):
            yield Cost(OTHER, None, _dollars(compute[OTHER]), None)

    def _compute(
        self, held: dict[Name, Holding], shapes: dict[int, Touched]
    ) -> tuple[dict[str, float], dict[str, datetime]]:
        """Dollars by key; and for users or tools, when each last read a table."""
        query, hidden = self.query, 0
        prefix = (query.prefix or "").rstrip("/") or None
        totals: dict[str, float] = defaultdict(float)
        last_reads: dict[str, datetime] = {}
        splits: dict[tuple[int, tuple[int, ...]], dict[str, float]] = {}
        for bill in self.facts.bills(by_actor=query.by != "table"):
            if (split := splits.get((bill.shape, bill.twins))) is None:
                shares = _shares(bill, shapes, self.facts.sizes)
                split = {held[name].key: share for name, share in shares.items() if name in held}
                if prefix in (None, bill.connection) and not bill.twins:
                    split[OTHER] = 1 - sum(split.values())
                elif bill.twins and (prefix is None or prefix in self.scope.codes):
                    split[OTHER] = -sum(split.values())
                splits[bill.shape, bill.twins] = split
            prices = self._prices(bill.connection)
            dollars = prices.of_query(bill.bytes) + prices.of_slots(bill.slot_ms)
            hidden += bill.hidden if split and not bill.twins else 0
            if bill.slot_ms and split:
                self._notes.append(
                    "A reservation's jobs are priced by slot time, which is a share and no saving."
                )
            if query.by == "table":
                for key, share in split.items():
                    totals[key] += dollars * share
            elif split:
                key = (bill.principal if query.by == "user" else bill.tool) or NO_TOOL
                totals[key] += dollars * sum(split.values())
                if shapes[bill.shape].read:
                    last_reads[key] = max(bill.last, last_reads.get(key, bill.last))
        if hidden:
            self._notes.append(
                f"BigQuery hides the bytes of {counted(hidden, 'job')}, as under row security. "
                f"{'It is' if hidden == 1 else 'They are'} left out."
            )
        return totals, last_reads

    def _coverage(self, held: Iterable[Holding]) -> tuple[set[int], set[int]]:
        """The ids of the datasets with some job history, and of those with no gap since `unread`."""
        known, trusted, query = set(), set(), self.query
        claims: list[str] = []
        wanted = {(one.connection, one.dataset_id) for one in held if one.exists}
        for code in sorted({code for code, _ in wanted}):
            stored, homes = coverages(self.scope.db, code), dataset_places(self.scope.db, code)
            if not stored and not query.unread:
                self._notes.append(f"The compute of {code} is not known: run `bqkeep usage`.")
                continue
            connection = self.connections.get(code)
            projects = sorted(
                {home.project for home in homes.values()}
                | set(connection.usage.projects if connection else ())
            )
            for region in sorted({home.region for at, home in homes.items() if (code, at) in wanted}):
                places = {
                    (place := JobPlace(project, region)): stored.get(place, Coverage())
                    for project in projects
                }
                gaps = [gap for place, one in places.items() if (gap := self._gap(place, one, connection))]
                self._problems += gaps
                inside = {at for at, home in homes.items() if home.region == region}
                if any(one.end for one in places.values()):
                    known |= inside
                if query.unread and not gaps:
                    trusted |= inside
                    # A job that was still running is not stored yet, so the claim ends where it began.
                    until = min(one.cursor or query.now for one in places.values()).replace(microsecond=0)
                    claims.append(f"of {', '.join(projects)} in {region} up to {iso(until)}")
        if claims:
            self._notes.append(
                f"Unread means by no job {'; '.join(dict.fromkeys(claims))}. It says nothing of {_UNSEEN}."
            )
        return known, trusted

    def _gap(self, place: JobPlace, coverage: Coverage, connection: Connection | None) -> Problem | None:
        query = self.query
        if coverage.gap or not coverage.start or not coverage.end:
            return coverage.gap or unread_place(place)
        start = query.unread or query.since
        if coverage.start > start:
            reason = f"Its jobs are known only from {coverage.start:%Y-%m-%d %H:%M}."
            remedy = f"Run `bqkeep usage --since {start:%Y-%m-%d}`, or ask about a shorter period."
        elif coverage.end < max(query.now - _FRESH, start):
            reason, remedy = (
                f"Its jobs are known only up to {coverage.end:%Y-%m-%d %H:%M}.",
                "Run `bqkeep usage`.",
            )
        elif not connection or coverage.settings != coverage_digest(connection):
            reason, remedy = (
                "Its jobs may have been read before a scan, or under another filter.",
                "Run `bqkeep usage`.",
            )
        else:
            return None
        if query.unread:
            return Problem(
                str(place), "usage_incomplete", f"{reason} No table there can be called unread.", remedy
            )
        self._notes.append(f"{place}: {reason} {remedy}")
        return None


def _shares(bill: Bill, shapes: dict[int, Touched], sizes: Mapping[Name, int | None]) -> dict[Name, float]:
    """Each table's share of a job, by size where all sizes are known; less those that a twin has charged."""
    shape = shapes[bill.shape]
    parts = len(shape.charged) + shape.unnamed
    if bill.twins:
        taken = {name for twin in bill.twins for name in shapes[twin].charged}
        return {name: 1 / parts for name in shape.charged if name not in taken}
    known = [sizes.get(name) or 0 for name in shape.charged]
    weights = known if all(known) else [1] * len(known)
    scale = len(weights) / parts / sum(weights) if weights else 0
    return {name: weight * scale for name, weight in zip(shape.charged, weights, strict=True)}


def _dollars(amount: float) -> Decimal:
    return Decimal(f"{max(amount, 0):.9f}").normalize()


def _sum(amounts: Iterable[Decimal | None]) -> Decimal | None:
    known = [amount for amount in amounts if amount is not None]
    return sum(known, Decimal()).normalize() if known else None
