"""REST rows, gathered into one Arrow column of text for each field at any depth."""

import hashlib
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from bqkeep.model.fields import Field, Schema
from bqkeep.model.profiles import KEPT_CHARACTERS, MOST_CATEGORIES

_UNBOUNDED_TYPES = frozenset({"STRING", "BYTES", "JSON", "GEOGRAPHY"})
_CHUNK_VALUES = 256


class SchemaMismatch(Exception):
    """The rows do not have the shape of the schema."""


class Column:
    """The values of one field that are not null. A long one is kept as its start and a digest.

    `rows_by_value` counts the rows that have each text, until there are too many texts for a category.
    """

    def __init__(self, path: str, field: Field) -> None:
        self.path, self.field = path, field
        self.count = 0
        self.lengths = array("q")
        self.array_lengths = array("q")
        self.children = [Column(f"{path}.{child.name}", child) for child in field.fields]
        self.rows_by_value: Counter[str] = Counter()
        self._chunks: list[pa.Array] = []
        self._pending: list[str] = []

    def add(self, cells: Sequence[Any], rows: Sequence[int]) -> int:
        """`rows` numbers each cell's row. Returns roughly how many bytes BigQuery holds these values in."""
        if self.field.repeated:
            self.array_lengths.extend(len(cell or ()) for cell in cells)
            rows = [row for row, cell in zip(rows, cells, strict=True) for _ in cell or ()]
            cells = [item["v"] for cell in cells for item in cell or ()]
        self.count += len(cells)
        present = [cell for cell in cells if cell is not None]
        if self.children:
            self._keep([_digest(repr(cell)) for cell in present])
            return _spread(self.children, cells, rows)
        if self.field.type not in _UNBOUNDED_TYPES:
            self._keep(list(map(str, present)))
            return 8 * len(present)
        lengths = list(map(_decoded_length if self.field.type == "BYTES" else len, present))
        self.lengths.extend(lengths)
        texts = [text if len(text) <= KEPT_CHARACTERS else _shortened(text) for text in present]
        self._keep(texts)
        if self.field.type == "STRING" and len(self.rows_by_value) <= MOST_CATEGORIES:
            owners = (row for row, cell in zip(rows, cells, strict=True) if cell is not None)
            self.rows_by_value.update(text for text, _ in set(zip(texts, owners, strict=True)))
        return sum(lengths)

    def values(self) -> pa.ChunkedArray:
        return pa.chunked_array([*self._chunks, pa.array(self._pending, pa.string())])

    def walk(self) -> Iterator["Column"]:
        yield self
        for child in self.children:
            yield from child.walk()

    def _keep(self, texts: list[str]) -> None:
        self._pending += texts
        if len(self._pending) >= _CHUNK_VALUES:
            self._chunks.append(pa.array(self._pending, pa.string()))
            self._pending = []


class Sample:
    def __init__(self, schema: Schema) -> None:
        self._columns = [Column(field.name, field) for field in schema]
        self.rows = 0
        self.size = 0

    def add(self, rows: Sequence[Any]) -> None:
        self.size += _spread(self._columns, rows, range(len(rows)))
        self.rows += len(rows)

    def columns(self) -> Iterator[Column]:
        """Depth first."""
        for column in self._columns:
            yield from column.walk()


def _spread(columns: Sequence[Column], records: Sequence[Any], numbers: Sequence[int]) -> int:
    """The fields of a null struct are null, as they are in SQL."""
    absent = [{"v": None}] * len(columns)
    try:
        rows = [absent if record is None else record["f"] for record in records]
        if any(len(row) != len(columns) for row in rows):
            raise SchemaMismatch
        return sum(column.add([row[i].get("v") for row in rows], numbers) for i, column in enumerate(columns))
    except (TypeError, KeyError):
        raise SchemaMismatch from None


def _shortened(text: str) -> str:
    return text[:KEPT_CHARACTERS] + _digest(text)


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()


def _decoded_length(base64: str) -> int:
    return len(base64.rstrip("=")) * 3 // 4
