"""The part of Keep that a table's page needs."""

from typing import TYPE_CHECKING

from bqkeep.api.questions import Questions
from bqkeep.model.results import TableDetails

if TYPE_CHECKING:
    from bqkeep.api.table_extras import TableExtras


class TablePage(Questions):
    def table_extras(self, table: TableDetails) -> "TableExtras":
        from bqkeep.api.table_extras import table_extras

        with self._home.reading() as scope:
            return table_extras(scope, table)
