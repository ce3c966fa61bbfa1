"""The files under `_bqkeep/definitions/`."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable

import msgspec

from bqkeep.copy.definitions.documents import Json, canonical, digest
from bqkeep.copy.definitions.history import DatasetHistory
from bqkeep.copy.destinations.base import Destination, DestinationError
from bqkeep.copy.layout import DEFINITIONS
from bqkeep.copy.manifest import Manifest
from bqkeep.copy.manifest_json import format_of
from bqkeep.model.errors import BqkeepError
from bqkeep.model.refs import DatasetRef

_HISTORY = re.compile(r"history-([0-9]{10})")
_OF_VERSION = re.compile(r"([0-9]+)-[0-9a-f]{64}")


def has_definitions(destination: Destination) -> bool:
    try:
        return bool(destination.listing(DEFINITIONS))
    except DestinationError:
        return False


def table_folder(manifest: Manifest) -> str:
    return f"tables/{manifest.folder}"


def dataset_folder(ref: DatasetRef) -> str:
    return f"datasets/{digest(str(ref).encode())[:32]}"


class DefinitionStore:
    """The definitions as of one listing. A definition's name ends in the SHA-256 of its file.

    With `only`, that one folder is listed.
    """

    def __init__(self, destination: Destination, only: str | None = None) -> None:
        self._destination = destination
        self._names: dict[str, set[str]] = defaultdict(set)
        if only:
            self._list_again(only)
            return
        for key in destination.listing(DEFINITIONS):
            folder, _, name = key.rpartition("/")
            self._names[folder].add(name.removesuffix(".json"))

    @property
    def dataset_folders(self) -> list[str]:
        return sorted(folder for folder in self._names if folder.startswith("datasets/"))

    def has(self, folder: str, name: str) -> bool:
        return name in self._names[folder]

    def url(self, folder: str, name: str) -> str:
        return f"{self._destination.url}/{_key(folder, name)}"

    def read(self, folder: str, name: str) -> Json | None:
        """None if it is missing or damaged."""
        content = self._destination.get(_key(folder, name)) if self.has(folder, name) else None
        return dict(json.loads(content)) if content and name.endswith(digest(content)) else None

    def write(self, folder: str, name: str, definition: Json, run: str) -> None:
        self._destination.put(_key(folder, name), canonical(definition), run)

    def read_history(self, folder: str) -> DatasetHistory | None:
        """Raises BqkeepError if it is damaged, or of a later format."""
        name = _history_name(self._head(folder))
        if not self.has(folder, name):
            return None
        url, content = self.url(folder, name), self._destination.get(_key(folder, name))
        if content is None:
            self._list_again(folder)
            return None if self.has(folder, name) else self.read_history(folder)
        try:
            if isinstance(json.loads(content), dict):
                format_of(content, url)
            return msgspec.json.decode(content, type=DatasetHistory)
        except (ValueError, msgspec.DecodeError) as error:
            remedy = "Restore it from a backup, or move it away: the next export then starts a new history."
            reason = f"This history of a dataset's definitions cannot be read: {error}."
            raise BqkeepError(url, "damaged_definition", reason, remedy) from None

    def write_history(self, folder: str, history: DatasetHistory, run: str) -> bool:
        """False if another run wrote one first, which `read_history` then gives."""
        number = self._head(folder) + 1
        created = self._destination.create(
            _key(folder, _history_name(number)), msgspec.json.encode(history), run
        )
        self._list_again(folder)
        if not created or self._head(folder) != number:
            return False
        self._delete(folder, (_history_name(one) for one in self._numbers(folder) if one < number))
        return True

    def delete_unnamed(self, manifest: Manifest) -> None:
        """A name starts with the version that it was written for. Once that is past, no run can use it."""
        folder, named = table_folder(manifest), {version.definition for version in manifest.versions}
        unnamed = filter(None, map(_OF_VERSION.fullmatch, self._names[folder] - named))
        self._delete(folder, (match[0] for match in unnamed if int(match[1]) < manifest.next_number))

    def _delete(self, folder: str, names: Iterable[str]) -> None:
        if keys := [_key(folder, name) for name in names]:
            self._destination.delete(keys)

    def _list_again(self, folder: str) -> None:
        listing = self._destination.listing(f"{DEFINITIONS}{folder}/")
        self._names[folder] = {name.removesuffix(".json") for name in listing}

    def _numbers(self, folder: str) -> list[int]:
        return [int(match[1]) for name in self._names[folder] if (match := _HISTORY.fullmatch(name))]

    def _head(self, folder: str) -> int:
        return max(self._numbers(folder), default=0)


def _history_name(number: int) -> str:
    return f"history-{number:010d}"


def _key(folder: str, name: str) -> str:
    return f"{DEFINITIONS}{folder}/{name}.json"
