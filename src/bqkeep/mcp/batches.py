"""A list that may be too long to hold as it is. It is fixed when it is made, and read a batch at a time."""

import json
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

BATCH = 100


@dataclass(frozen=True)
class Batches:
    """`load` gives the JSON values of the batch that starts at a place."""

    total: int
    load: Callable[[int], list[Any]]

    def __len__(self) -> int:
        return self.total

    def items_from(self, start: int) -> Iterator[Any]:
        for first in range(start - start % BATCH, self.total, BATCH):
            yield from self.load(first)[max(start - first, 0) :]


def packed(values: Iterable[Any]) -> Batches:
    """Compressed, two million fields take tens of megabytes."""
    remaining, total, batches = iter(values), 0, []
    while batch := list(islice(remaining, BATCH)):
        batches.append(zlib.compress(json.dumps(batch).encode(), 1))
        total += len(batch)
    return Batches(total, lambda first: json.loads(zlib.decompress(batches[first // BATCH])))
