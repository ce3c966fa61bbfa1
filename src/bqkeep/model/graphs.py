"""The part of a lineage that is drawn. Field names are JSON keys."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Node:
    """A table, or its field of `path`. One outside the catalog has its full name as `table`, and no `type`.

    `depth` is negative upstream. With `more`, something beyond it is left out.
    """

    key: str
    table: str
    path: str | None
    type: str | None
    family: bool
    dropped: bool
    depth: int
    more: bool


@dataclass(frozen=True, order=True)
class Edge:
    """`target` is made from `source`: by its definition, or else `by_job`."""

    source: str
    target: str
    by_job: bool


@dataclass(frozen=True)
class Graph:
    """The subject, then its nearest relatives, with every edge between any two of them."""

    nodes: tuple[Node, ...]
    edges: tuple[Edge, ...]
    notes: tuple[str, ...]
