"""The commands that a reader copies into a POSIX shell. Pure."""

import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from bqkeep.model.families import is_family
from bqkeep.model.refs import TableRef

# BigQuery's longest name, less room for what is added to it.
_STEM_BYTES = 1000


@dataclass(frozen=True)
class Commands:
    """`context` are the options that pick the home and the connection. The rest is the reader's choice.

    Unless it is `in_place`, a restore goes into a dataset of its own. Beside the table it could be matched by
    wildcard queries and by exports, and would be refused if its row policies are unknown.
    """

    context: Sequence[str]
    is_dropped: bool
    in_place: bool
    retained: bool

    def export(self, ref: TableRef, *, is_view: bool) -> str:
        """Naming a view would run it, where naming its dataset saves its definition."""
        what = ["--dataset", str(ref.parent)] if is_view else [str(ref)]
        return shlex.join(["bqkeep", "export", *what, "--to", "s3://BUCKET/PREFIX", *self.context])

    def restore(self, url: str, name: str, aside: str | None, choice: Sequence[str], ref: TableRef) -> str:
        """`aside` is the target, or None for the object's own place. `choice` picks the version."""
        replace = [] if aside or self.is_dropped else ["--replace"]
        words = [url, name, *choice, "--to", aside or ref.project, *replace]
        return shlex.join(["bqkeep", "restore", *words, *self.context])


def aside(ref: TableRef, mark: str | None) -> str:
    """Where a version goes so as to touch nothing. `mark` tells it from others, in its name."""
    table = ref.table
    if mark:
        stem = _cut(table.removesuffix("*").removesuffix("_") if is_family(table) else table)
        table = (f"{stem}_{mark}" if stem else mark) + ("_*" if is_family(table) else "")
    return f"{ref.project}.{_cut(ref.dataset)}_restored.{table}"


def name_in_copy(ref: TableRef, shards: Collection[str]) -> str:
    """A NAME that means this object alone. As a glob, `events_*` would also take `events_intraday_*`."""
    if not is_family(ref.table):
        return str(ref)
    stem = ref.table.removesuffix("*")
    if stem.endswith("_"):
        return f"{ref.parent}.{stem}"
    suffixes = {shard.removeprefix(stem) for shard in shards}
    starts, lengths = {suffix[:1] for suffix in suffixes}, set(map(len, suffixes))
    start = starts.pop() if len(starts) == 1 else "?"
    return f"{ref.parent}.{stem}{start}" + ("?" * (lengths.pop() - 1) if len(lengths) == 1 else "*")


def _cut(name: str) -> str:
    return name.encode()[:_STEM_BYTES].decode(errors="ignore")
