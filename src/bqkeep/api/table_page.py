"""The part of Keep that a table's page and the lineage page need. Each answers for now, or `at` a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from decimal import Decimal
from importlib import import_module
from typing import TYPE_CHECKING

from bqkeep.api.catalog_pages import CatalogPages
from bqkeep.api.questions import Time
from bqkeep.model.graphs import Graph
from bqkeep.model.results import Lineage, TableDetails
from bqkeep.model.usage import Cost
from bqkeep.sql.lineage import trace

if TYPE_CHECKING:
    from bqkeep.api.table_extras import TableExtras
    from bqkeep.store.moments import Moment
    from bqkeep.store.scope import Scope

_RELATIVES = 40
# What the pages load only when asked, so that a command starts quickly.
_MODULES = ("api.table_extras", "api.versions.copies", "api.versions.reads", "sql.statements", "store.search")


class TablePage(CatalogPages):
    def warm(self) -> None:
        for name in _MODULES:
            import_module(f"bqkeep.{name}")
        super().warm()

    def table_extras(self, table: TableDetails, *, at: Time | None = None) -> "TableExtras":
        from bqkeep.api.table_extras import table_extras

        with self._reading(at) as scope:
            extras = table_extras(scope, table, self.now())
        if at is not None:
            return extras
        report, priced = self.held_report(wait=False), self.held_cost(table.key).value
        findings = [one for one in report.value.findings if table.key == one.key or table.key in one.also]
        # What is dropped, and had no jobs, is not listed.
        nothing = Decimal() if table.deleted else None
        unlisted = Cost(table.key, nothing, nothing if table.usage else None, None)
        cost = next((one for one in priced.costs if one.key == table.key), unlisted)
        outdated = report.time if report.outdated else None
        return replace(
            extras, findings=findings, findings_outdated=outdated, cost=cost, cost_notes=priced.notes
        )

    def table_moment(self, key: str, *, at: Time) -> "tuple[str, Moment] | None":
        """The entry's own key, and where a time lies in its life. None if it was never cataloged."""
        from bqkeep.store.entries import find_entry, find_entry_of_field
        from bqkeep.store.moments import moment_in

        with self._reading(at) as scope:
            stored = find_entry(scope, key) or find_entry_of_field(scope, key)
            return (stored.entry.key, moment_in(scope, stored.id)) if stored else None

    def lineage_at(self, key: str, *, at: Time | None, columns: bool = False) -> Lineage:
        """`lineage`, by the views of that time and the jobs that had run by then."""
        from bqkeep.store.answers import lineage_of

        with self._reading(at) as scope:
            return lineage_of(scope, key, trace, columns=columns)

    def drawn_lineage(
        self, key: str, *, at: Time | None = None, columns: bool = False
    ) -> tuple[Lineage, Graph]:
        """`lineage_at`, and a graph of the nearest relatives with every edge among them."""
        from bqkeep.store.answers import drawn_lineage_of

        with self._reading(at) as scope:
            return drawn_lineage_of(scope, key, trace, _RELATIVES, columns=columns)

    @contextmanager
    def _reading(self, at: Time | None) -> Iterator["Scope"]:
        with self._home.reading() as scope:
            yield replace(scope, as_of=self._time(at))
