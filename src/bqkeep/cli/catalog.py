"""`ls`, `search` and `lineage`."""

import shlex
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bqkeep.cli import options
from bqkeep.cli.listings import print_csv, print_json_list
from bqkeep.cli.options import Invocation
from bqkeep.cli.output import moment, number, print_json, print_table, say, shortened, size, tell
from bqkeep.model.errors import NotFoundError, SettingsError

if TYPE_CHECKING:
    from bqkeep.api.keep import Keep
    from bqkeep.model.results import FieldSummary, Lineage, Relative, SearchResult, TableSummary

_ALIGNED_TOGETHER = 5000


def ls(
    call: Invocation,
    prefix: options.Prefix = None,
    at: options.At = None,
    deleted: Annotated[bool, typer.Option("--deleted", help="List the dropped tables instead.")] = False,
    fields: Annotated[
        bool, typer.Option("--fields", help="List the tables' columns: a data dictionary.")
    ] = False,
    undocumented: Annotated[
        bool, typer.Option("--undocumented", help="With --fields: only those with no description.")
    ] = False,
    protected: Annotated[
        bool,
        typer.Option("--protected", help="With --fields: only those that a tag or a data policy protects."),
    ] = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print the result as CSV.")] = False,
) -> None:
    """List the catalog's tables, or their columns."""
    from bqkeep.model.results import FieldSummary, TableSummary

    if as_csv and call.as_json:
        raise SettingsError(
            "--csv", "bad_arguments", "It cannot be combined with --json.", "Give only one of them."
        )
    found: Iterator[Any] = iter(
        call.keep.ls(
            prefix, at=at, deleted=deleted, fields=fields, undocumented=undocumented, protected=protected
        )
    )
    # Whatever keeps the catalog from being read shows here, before anything is printed.
    if not (first := list(islice(found, 1))):
        tell(_why_nothing(call.keep, prefix, "No fields." if fields else "No tables."))
    found = chain(first, found)
    if as_csv:
        print_csv(FieldSummary if fields else TableSummary, found)
    elif call.as_json and fields:
        print_json_list("fields", FieldSummary, found)
    elif call.as_json:
        print_json({"tables": list(found)})
    elif fields:
        _print_fields(found)
    elif first:
        print_tables(list(found))


def _why_nothing(keep: "Keep", prefix: str | None, nothing: str) -> str:
    try:
        scanned = keep.changes(prefix, limit=1)
    except NotFoundError as error:
        return str(error)
    return nothing if scanned or prefix else f"The catalog in {keep.home} is empty. Run `bqkeep scan`."


def print_tables(tables: Sequence["TableSummary"]) -> None:
    dropped = any(table.deleted for table in tables)
    rows = (
        (
            table.key,
            f"{table.type} x{table.shards:,}" if table.shards else table.type,
            number(table.rows),
            size(table.bytes),
            moment(table.deleted or table.modified),
        )
        for table in tables
    )
    print_table(
        ("Key", "Type", "Rows", "Size", "Found missing" if dropped else "Modified"), rows, ("Rows", "Size")
    )


def _print_fields(found: Iterator["FieldSummary"]) -> None:
    rows = (
        (
            one.key,
            f"ARRAY<{one.native_type}>" if one.multivalued else one.native_type,
            "(in older shards only) " * one.older_shards_only + (one.description or ""),
            ", ".join((*one.policy_tags, *one.data_policies, *one.governance_tags))
            or (one.protected_through and f"protected through {one.protected_through}"),
        )
        for one in found
    )
    # Tags follow the text, since a column for either would be as wide as its longest cell.
    lines = ((key, kind, f"{text} [{tags}]".lstrip() if tags else text) for key, kind, text, tags in rows)
    while some := list(islice(lines, _ALIGNED_TOGETHER)):
        print_table(("Key", "Type", "Description [tags]"), some)


def search(
    call: Invocation,
    words: Annotated[list[str], typer.Argument(metavar="WORDS", help="Words or their beginnings, or a key.")],
    limit: Annotated[
        int, typer.Option("--limit", metavar="N", min=1, max=10_000, help="The most results.")
    ] = 20,
) -> None:
    """Find tables, fields and datasets by key, name, description or label."""
    results = call.keep.search(" ".join(words), limit=limit)
    if call.as_json:
        print_json({"results": results})
    elif results:
        print_results(results)
    else:
        tell("Nothing matches all of those words.")


def print_results(results: Sequence["SearchResult"]) -> None:
    rows = ((one.key, one.type, _marks(one) + shortened(one.description, 60)) for one in results)
    print_table(("Key", "Type", "Description"), rows)
    if dropped := next((one for one in results if one.deleted), None):
        parent = shlex.quote(dropped.table or dropped.key)
        tell(f"For a removal, and who made it: bqkeep changes {parent}")


def _marks(one: "SearchResult") -> str:
    marks = (
        one.shard and f"shard {one.shard}",
        one.deleted and f"dropped, found missing {moment(one.deleted)}",
        one.older_shards_only and "in older shards only",
    )
    return "".join(f"({mark}) " for mark in marks if mark)


def lineage(
    call: Invocation,
    key: options.Key,
    columns: Annotated[bool, typer.Option("--columns", help="Also give each column's sources.")] = False,
) -> None:
    """Show what a table or a field is made from, and what reads it."""
    call.finish(call.keep.lineage(key, columns=columns), print_lineage)


def print_lineage(found: "Lineage") -> None:
    for title, relatives in ((f"{found.key} reads", found.upstream), ("It is read by", found.downstream)):
        say(title if relatives else f"{title} nothing that is known.", "bold")
        next_to: dict[str, list[Relative]] = {}
        for relative in relatives:
            next_to.setdefault(relative.via, []).append(relative)
        stack = next_to.get(found.key, [])[::-1]
        while stack:
            relative = stack.pop()
            say(
                "  " * relative.depth + relative.key + ("" if relative.cataloged else " (not in the catalog)")
            )
            stack += next_to.get(relative.key, [])[::-1]
    if found.columns:
        say("")
        rows = (
            ("" if at else column.path, source)
            for column in found.columns
            for at, source in enumerate(column.sources or [""])
        )
        print_table(("Column", "Comes from"), rows)
