"""The part of Keep that the pages about many tables need."""

from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from bqkeep.api.questions import Questions
from bqkeep.model.errors import NotFoundError, SettingsError
from bqkeep.model.results import Change

if TYPE_CHECKING:
    from bqkeep.api.browsing import Listing, Overview, SortColumn
    from bqkeep.store.browse import DatasetListings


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

    def overview(self) -> "Overview":
        from bqkeep.api.browsing import overview

        with self._home.reading() as scope:
            return overview(scope, self._listings.read(scope))

    def warm(self) -> None:
        """Load what `browse` and `overview` hold in memory, so that the next caller does not wait for it."""
        with self._home.reading() as scope:
            self._listings.read(scope)

    @cached_property
    def _listings(self) -> "DatasetListings":
        from bqkeep.store.browse import DatasetListings

        return DatasetListings()
