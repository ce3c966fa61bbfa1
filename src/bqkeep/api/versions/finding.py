"""What one copy holds of one table. It lists the table's dataset, and not all the copy's tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from string import digits

from bqkeep.copy.definitions.history import Period
from bqkeep.copy.definitions.store import DefinitionStore, dataset_folder
from bqkeep.copy.destinations import open_destination
from bqkeep.copy.destinations.base import Destination
from bqkeep.copy.layout import MANIFESTS, Folders
from bqkeep.copy.manifest import Manifest
from bqkeep.copy.manifest_log import manifests_in, read_log
from bqkeep.model.errors import BqkeepError
from bqkeep.model.families import is_family
from bqkeep.model.refs import DatasetRef, TableRef


@dataclass(frozen=True)
class Sought:
    """A table, a shard, or a family with its `shards`, newest first. A view is kept as its definition."""

    ref: TableRef
    is_view: bool
    shards: Sequence[str] = field(default=(), compare=False)


@dataclass(frozen=True)
class Found:
    """`manifest` is the table's own, or its family's. `shards` are those that have one of their own."""

    manifest: Manifest | None
    periods: Sequence[Period]
    shards: Sequence[str]


def find(url: str, sought: Sought, expected: Sequence[str]) -> Found:
    """Raises BqkeepError, also if none is there of the `expected` tables, which an export left there."""
    copy, ref = open_destination(url), sought.ref
    listed = _folders_in(copy, ref.parent)
    folders = Folders(listed)

    def has(name: str) -> bool:
        return folders.of(ref.parent.table(name)) in listed

    manifests = (
        read_log(copy, folders.of(ref.parent.table(name))).manifest for name in _names(sought) if has(name)
    )
    found = Found(
        next((one for one in manifests if _holds(one, sought)), None),
        _periods(copy, ref) if sought.is_view else (),
        list(filter(has, sought.shards)),
    )
    is_empty = not (found.manifest or found.periods or found.shards)
    if is_empty and expected and not any(has(name.rpartition(".")[2]) for name in expected):
        reason = f"An export put {expected[0]} here, and it is not here now."
        remedy = "Mount the copy or put it back. If it has moved, `bqkeep versions URL` reads it there."
        raise BqkeepError(url, "copy_gone", reason, remedy)
    return found


def _folders_in(copy: Destination, dataset: DatasetRef) -> set[str]:
    plain = Folders(()).of_dataset(dataset)
    # The folder that it got, if a dataset whose name differs only by case came first.
    project, _, name = plain.partition("/")
    second = Folders([f"{project}/{name.swapcase()}"]).of_dataset(dataset)
    listing = {
        f"{folder}/{key}": file
        for folder in {plain, second}
        for key, file in copy.listing(f"{MANIFESTS}{folder}/").items()
    }
    return set(manifests_in(listing))


def _names(sought: Sought) -> Iterator[str]:
    """Its own, and then those of the families that it could be in: a catalog may group shards otherwise."""
    yield sought.ref.table
    member = sought.shards[0] if sought.shards else sought.ref.table
    yield from (member[:end] + "*" for end in range(len(member.rstrip(digits)), len(member)))


def _holds(manifest: Manifest, sought: Sought) -> bool:
    if manifest.ref is None or manifest.ref == sought.ref:
        return manifest.ref is not None
    members = {sought.ref.table, *sought.shards}
    return is_family(manifest.name) and any(span.unit.source in members for span in manifest.spans)


def _periods(copy: Destination, ref: TableRef) -> Sequence[Period]:
    folder = dataset_folder(ref.parent)
    history = DefinitionStore(copy, only=folder).read_history(folder)
    return history.objects.get(f"tables/{ref.table}", ()) if history else ()
