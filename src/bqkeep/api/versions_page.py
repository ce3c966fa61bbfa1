"""The part of Keep that finds a table's versions in its copies."""

from functools import cached_property
from typing import TYPE_CHECKING

from bqkeep.api.questions import Questions, Time
from bqkeep.model.errors import SettingsError
from bqkeep.model.results import TableDetails

if TYPE_CHECKING:
    from bqkeep.api.versions.reads import Reads
    from bqkeep.model.kept_versions import TableVersions


class VersionsPage(Questions):
    def table_versions(
        self,
        key: str,
        *,
        at: Time | None = None,
        copy: str | None = None,
        in_place: bool = False,
        retained: bool = False,
        page: int | None = None,
        limit: int = 20,
        wait: float | None = None,
    ) -> "TableVersions":
        """A table's versions in each copy that the home knows, or in one, with their `restore` commands.

        A copy that takes over `wait` seconds is `reading`, and a later call takes up that read.
        """
        from bqkeep.api.versions.copies import table_versions

        if limit < 1 or (page is not None and page < 1):
            raise SettingsError("page", "bad_arguments", "It and the limit count from 1.", "Give 1 or more.")
        time, table = self._time(at), self.show(key)
        if not isinstance(table, TableDetails):
            reason = "This is a dataset, and each of its tables has versions of its own."
            raise SettingsError(key, "not_a_table", reason, "Give a table's key.")
        return table_versions(
            self._home,
            self._reads,
            table,
            at=time,
            copy=copy,
            in_place=in_place,
            retained=retained,
            page=page,
            limit=limit,
            wait=wait,
        )

    @cached_property
    def _reads(self) -> "Reads":
        from bqkeep.api.versions.reads import Reads

        return Reads()
