"""The part of Keep that the pages about many tables need."""

from collections.abc import Collection, Hashable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

from bqkeep.api.held import Held, HeldAnswers, HeldSettings
from bqkeep.api.questions import Questions, Time
from bqkeep.model.errors import BqkeepError, NotFoundError, SettingsError
from bqkeep.model.findings import MorningReport
from bqkeep.model.results import Change

if TYPE_CHECKING:
    from bqkeep.api.browsing import Findings, Listing, Overview, SortColumn
    from bqkeep.model.usage import CostReport
    from bqkeep.store.browse import DatasetListings

# A page of them, and the one that tells whether more follow.
_FIRST_CHANGES = 51
_BYS = ("table", "user", "tool")


class CatalogPages(Questions):
    def browse(
        self,
        prefix: str = "",
        *,
        type: str = "",
        label: str = "",
        deleted: bool = False,
        sort: "SortColumn" = "key",
        descending: bool = False,
        page: int = 1,
        limit: int = 50,
    ) -> "Listing":
        """One page of the tables under a prefix, with its totals. A `label` is `key` or `key:value`."""
        from bqkeep.api.browsing import TableQuery, listing

        query = TableQuery(type, label, deleted, sort, descending, page, limit)
        with self._home.reading() as scope:
            return listing(scope, self._listings.read(scope), prefix.strip("/"), query)

    def change(self, id: int) -> Change:
        """The one that has this `id`."""
        with suppress(SettingsError):
            for found in self.changes(after=id - 1, limit=1):
                if found.id == id:
                    return found
        remedy = "It may have been thinned out or forgotten. `bqkeep changes` lists those that are kept."
        raise NotFoundError(f"Change {id}", "not_found", "The catalog has no such change.", remedy)

    def overview(self, *, kind: str = "", page: int = 1, limit: int = 10, wait: bool = True) -> "Overview":
        """With one page of the report's findings, of one `kind` or of all. `wait` is as for `held_report`."""
        from bqkeep.api.browsing import findings_page, overview

        try:
            report = self.held_report(wait=wait)
        except NotFoundError:
            report = Held(MorningReport((), self.now()), self.now())
        with self._home.reading() as scope:
            make = partial(findings_page, scope, report.value, kind, page, limit)
            found = self._findings.get(
                (kind, page, limit), (report.time, report.value), make, wait=True
            ).value
            found = replace(found, outdated=report.time) if report.outdated else found
            return overview(scope, self._listings.read(scope), found)

    def held_report(self, *, wait: bool = True) -> "Held[MorningReport]":
        """As `report()`, worked out again once the catalog or the settings change, or some minutes pass.

        Where that takes over a second, one who will not `wait` gets the one before, marked as outdated.
        """
        from bqkeep.api.report import morning_report

        setting, state = self._state()
        return self._reports.get(setting, state, partial(morning_report, self._home, None, ()), wait=wait)

    def held_cost(
        self,
        prefix: str | None = None,
        *,
        since: Time = "30d",
        by: str = "table",
        unread: Time | None = None,
        wait: bool = True,
    ) -> "Held[CostReport]":
        """As `cost`, held as `held_report` is. Connection files are read without their keys."""
        # The whole catalog's are worked out together, since the cost page shows them all.
        bys = (by,) if prefix or unread or by not in _BYS else _BYS
        held = self._held_costs(prefix, since, bys, unread, wait)
        return Held(held.value[by], held.time, held.outdated)

    def held_costs(
        self, prefix: str | None = None, *, since: Time = "30d", wait: bool = True
    ) -> "Held[dict[str, CostReport]]":
        """As `held_cost`, by table, by user and by tool."""
        return self._held_costs(prefix, since, _BYS, None, wait)

    def _held_costs(
        self, prefix: str | None, since: Time, bys: tuple[str, ...], unread: Time | None, wait: bool
    ) -> "Held[dict[str, CostReport]]":
        from bqkeep.api.costs import CostQuery, cost_reports

        def make() -> "dict[str, CostReport]":
            query = CostQuery.parse(prefix, since, bys[0], unread, self.now())
            return cost_reports(self._home, query, self._settings.loaded(), bys)

        setting, state = self._state(("scan", "usage"))
        answers = self._costs_under if prefix else self._costs
        return answers.get((setting, prefix, since, bys, unread), state, make, wait=wait)

    def warm(self) -> None:
        """Load what the pages hold in memory, so that the next caller does not wait for it."""
        with self._home.reading() as scope:
            self._listings.read(scope)
            self._readership.read(scope)
            is_empty = not scope.codes
        # Whoever asks is told what is wrong.
        with suppress(BqkeepError):
            if not is_empty:
                self.overview()
                for breaking in (False, True):
                    self.changes(breaking=breaking, limit=_FIRST_CHANGES)
                self.held_costs()
                self.held_cost(unread="30d")

    def _state(self, jobs: Collection[str] = ()) -> tuple[Hashable, Hashable]:
        """Of the settings, and of the catalog. No answer outlives the first, even as an outdated one."""
        from bqkeep.store.states import state_of

        with self._home.reading() as scope:
            return (self._settings.state(), tuple(scope.codes)), state_of(scope, jobs)

    @cached_property
    def _settings(self) -> HeldSettings:
        return HeldSettings(self.home, self.now)

    @cached_property
    def _reports(self) -> HeldAnswers[MorningReport]:
        return HeldAnswers(self.now, 1)

    @cached_property
    def _findings(self) -> "HeldAnswers[Findings]":
        return HeldAnswers(self.now, 16)

    @cached_property
    def _costs(self) -> "HeldAnswers[dict[str, CostReport]]":
        return HeldAnswers(self.now, 6)

    @cached_property
    def _costs_under(self) -> "HeldAnswers[dict[str, CostReport]]":
        """Apart, so that a look at many tables does not push out the whole catalog's."""
        return HeldAnswers(self.now, 24)

    @cached_property
    def _listings(self) -> "DatasetListings":
        from bqkeep.store.browse import DatasetListings

        return DatasetListings()
