"""The tools. Each class is one: its docstring and fields are what the assistant reads."""

from abc import abstractmethod
from array import array
from dataclasses import fields, replace
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field

from bqkeep.api.keep import Keep
from bqkeep.mcp.batches import BATCH, Batches, packed
from bqkeep.mcp.pages import Json
from bqkeep.model.changes import KINDS
from bqkeep.model.errors import SettingsError
from bqkeep.model.jsonable import jsonable
from bqkeep.model.results import FieldDetails, FieldSummary, TableDetails

_MATCHES_COUNTED = 300
_TIME = "a date, an ISO time, or an age such as 7d or 12h"
_FIELD_KEYS = {kind: [one.name for one in fields(kind)] for kind in (FieldDetails, FieldSummary)}

Texts = Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Key = Annotated[
    str,
    Field(
        min_length=1,
        description="A key as `search` and `ls` give it (connection/dataset/table, and /field for a field), "
        "or project.dataset.table. It is case-sensitive.",
    ),
]
Prefix = Annotated[
    str | None,
    Field(description="Only this connection, project, dataset or table: a key, or project.dataset[.table]."),
]
At = Annotated[str | None, Field(description=f"As scans had seen it by then: {_TIME}.")]


class Tool(BaseModel):
    model_config = ConfigDict(extra="forbid", str_max_length=4000)

    cursor: str | None = Field(
        None, description="Continues an answer that was cut: a `cursor` from its `more`."
    )

    @abstractmethod
    def answer(self, keep: Keep) -> Json:
        """All of it, however long."""


class Search(Tool):
    """Find BigQuery tables, columns and datasets by name, description or label, best first. Start here when
    you do not know a key. An exact name comes first, and among equals the most read table. What was dropped
    is found too, with `deleted` and the id of that `change`.
    """

    words: Annotated[str, BeforeValidator(lambda words: _joined(words))] = Field(
        min_length=1,
        description="Words or their beginnings, all of which must match, such as 'orders customer'; or a "
        "key, project.dataset.table, or a shard's name. It knows no synonyms.",
    )
    limit: int = Field(20, ge=1, le=10_000, description="The most results.")

    def answer(self, keep: Keep) -> Json:
        counted = max(self.limit, _MATCHES_COUNTED)
        found = keep.search(self.words, limit=counted + 1)
        notes = [] if found else ["Nothing matches all of those words. Try fewer or others, or `ls`."]
        if len(found) > self.limit:
            total = f"at least {len(found):,}"
            notes = [f"These are the best {self.limit:,} of {total}. For others, raise `limit` or add words."]
        return {"total": len(found), "notes": notes, "results": jsonable(found[: self.limit])}


class Ls(Tool):
    """List tables and views with their type, rows, bytes and last modification, in key order. With `fields`,
    a data dictionary instead: every column, nested ones too, with its type, description and tags. Date
    shards are one family, such as events_*. In a large catalog, give a `prefix`.
    """

    prefix: Prefix = None
    at: At = None
    deleted: bool = Field(False, description="List the dropped tables instead.")
    fields: bool = Field(False, description="List the tables' columns.")
    undocumented: bool = Field(False, description="With `fields`: only those with no description.")
    protected: bool = Field(
        False,
        description="With `fields`: only those that a tag or a data policy protects, through views too.",
    )

    def answer(self, keep: Keep) -> Json:
        found = keep.ls(**self.model_dump(exclude={"cursor"}))
        items = packed(_field(one) if isinstance(one, FieldSummary) else jsonable(one) for one in found)
        if not items:
            # It refuses a prefix that was never cataloged.
            keep.changes(self.prefix, limit=1)
        return {"total": len(items), "fields" if self.fields else "tables": items}


class Show(Tool):
    """Describe one table or view: its columns, description, size, partitioning, keys, SQL, last ten changes
    (`timeline`), and who reads and writes it (`usage`). Use it before writing SQL. For a dataset: its
    settings, access and tables. It gives no rows, and no profile.
    """

    key: Key
    at: At = None

    def answer(self, keep: Keep) -> Json:
        found = keep.show(self.key, at=self.at)
        if not isinstance(found, TableDetails):
            return dict(jsonable(found))
        notes = ["Its profile is withheld. The user can see it with `bqkeep show`."] if found.profile else []
        details: Json = jsonable(replace(found, profile=None, fields=()))
        return details | {"fields": [_field(one) for one in found.fields], "notes": notes}


class Changes(Tool):
    """What changed, newest first: tables created, deleted or recreated, and changes of data, schema and
    metadata. Each has its `details`, who made it (`by`), and the columns, tables and people that it `breaks`.
    `time` is when a scan saw it. `problems` name what the last scans missed.
    """

    prefix: Prefix = None
    since: str | None = Field(None, description=f"Seen at or after this time: {_TIME}.")
    until: str | None = Field(
        None, description=f"Seen at or before this time: {_TIME}. A date is its midnight."
    )
    kind: Texts = Field(
        [], validation_alias=AliasChoices("kind", "kinds"), description=f"Only these: {', '.join(KINDS)}."
    )
    breaking: bool = Field(False, description="Only changes that break readers.")
    limit: int | None = Field(None, ge=1, le=10**9, description="Only the first so many.")
    after: int | None = Field(None, ge=0, description="Only those after the change of this id, oldest first.")
    exclude: Texts = Field([], description="Globs of tables and datasets to leave out, such as tmp_*.")

    def answer(self, keep: Keep) -> Json:
        kinds = [kind.strip() for text in self.kind for kind in text.split(",")]
        filters = self.model_dump(exclude={"cursor", "kind", "limit"})
        found = keep.change_ids(kinds=kinds, **filters)
        ids = array("q", found[: self.limit])

        # Saying who made a change and what it breaks takes time, so it waits until its page is asked for.
        def load(first: int) -> list[Any]:
            wanted = ids[first : first + BATCH]
            by_id = {change.id: change for change in keep.changes(ids=wanted)}
            if len(by_id) < len(wanted):
                reason = "Some of its changes have since been erased, or their connection retired."
                raise SettingsError("cursor", "bad_cursor", reason, "Ask again with no cursor.")
            return [jsonable(by_id[one]) for one in wanted]

        limited = f"`limit` leaves {len(ids):,} of {len(found):,}. For the others, raise it or leave it out."
        return {
            "total": len(found),
            "notes": [limited] if len(ids) < len(found) else [],
            "problems": jsonable(keep.scan_gaps(self.prefix, until=self.until)),
            "changes": Batches(len(ids), load),
        }


class Lineage(Tool):
    """What a table or view is made from (`upstream`) and what reads it (`downstream`), through views and
    jobs, at every depth. With `columns`, the source columns of all its columns, in this one call. A field's
    key gives that column's own lineage, both ways. `notes` say why either side may be short.
    """

    key: Key
    columns: bool = Field(False, description="Also give each column's sources, one step up.")

    def answer(self, keep: Keep) -> Json:
        return dict(jsonable(keep.lineage(self.key, columns=self.columns)))


class Cost(Tool):
    """What storage and jobs cost, in dollars, dearest first: `storage` for a month, and `compute` over the
    period. With `unread`, the tables that no job has read for so long. Null is not known. Read `notes` and
    `problems` for the limits of the figures, above all before advising to delete a table.
    """

    prefix: Prefix = None
    since: str = Field("30d", description=f"When the period of compute starts: {_TIME}.")
    by: Literal["table", "user", "tool"] = Field(
        "table", description="Whether each line is a table, a user or a tool."
    )
    unread: str | None = Field(None, description="An age, such as 90d. It needs `by` to be table.")

    def answer(self, keep: Keep) -> Json:
        found = keep.cost(self.prefix, since=self.since, by=self.by, unread=self.unread)
        lines = {"total": len(found.costs), "costs": packed(map(jsonable, found.costs))}
        return dict(jsonable(replace(found, costs=()))) | lines


class Report(Tool):
    """What needs a person now, worst first: data that is exposed, broke, shrank, is late or surged, tables
    about to expire, stale copies and failed jobs. Each finding has its `reason`, who did it (`by`) and whom
    it `hurts`. Tables in `learning` have too little history to be called fine. It sends nothing.
    """

    since: str | None = Field(None, description=f"What counts as new: {_TIME}. By default, the last day.")
    connection: Texts = Field(
        [],
        validation_alias=AliasChoices("connection", "codes"),
        description="Only the connections of these codes.",
    )

    def answer(self, keep: Keep) -> Json:
        found = keep.report(since=self.since, codes=self.connection)
        return {"total": len(found.findings), **jsonable(found)}


TOOLS: dict[str, type[Tool]] = {
    tool.__name__.lower(): tool for tool in (Search, Ls, Show, Changes, Lineage, Cost, Report)
}


def _joined(words: object) -> object:
    return " ".join(map(str, words)) if isinstance(words, list) else words


def _field(field: FieldDetails | FieldSummary) -> Json:
    """Less what is unset, which would be three quarters of a table's description."""
    values = ((key, getattr(field, key)) for key in _FIELD_KEYS[type(field)])
    return {key: jsonable(value) for key, value in values if value or key == "nullable"}
