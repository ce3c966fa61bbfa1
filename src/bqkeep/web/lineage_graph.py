"""Where the boxes and arrows of a lineage graph go: sources on the left, readers on the right.

An arrow that spans several columns gets a lane of its own in each, so none passes behind a box.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from unicodedata import east_asian_width

from bqkeep.model.graphs import Edge, Graph, Node
from bqkeep.web.formatting import type_name

# The text is monospaced, so its width is known here.
_LETTER, _LINE = 7.3, 16
_FEWEST_LETTERS, _MOST_LETTERS = 14, 28
_PADDING, _ACROSS, _DOWN, _MARGIN = 10, 48, 14, 12
_SWEEPS = 3

# A node's key, or an edge's lane in the column of that number.
_Slot = str | tuple[Edge, int]


@dataclass(frozen=True)
class Box:
    """`lines` have their style and text. `told` is the box and its arrows in words."""

    node: Node
    x: float
    y: float
    width: float
    height: float
    lines: Sequence[tuple[str, str]]
    told: str


@dataclass(frozen=True)
class Arrow:
    edge: Edge
    path: str


@dataclass(frozen=True)
class Drawing:
    """Its `boxes` are in reading order, by column."""

    width: float
    height: float
    boxes: Sequence[Box]
    arrows: Sequence[Arrow]


def lay_out(graph: Graph) -> Drawing:
    nodes = {node.key: node for node in graph.nodes}
    ranks = _ranks(graph)
    routes = {edge: _route(edge, ranks) for edge in graph.edges if edge.source != edge.target}
    columns: list[list[_Slot]] = [[] for _ in range(max(ranks.values()) + 1)]
    for key in nodes:
        columns[ranks[key]].append(key)
    for route in routes.values():
        for lane in route[1:-1]:
            columns[int(lane[1])].append(lane)
    _untangle(columns, list(routes.values()))

    lines = {key: _lines(node) for key, node in nodes.items()}
    heights: dict[_Slot, float] = defaultdict(float)
    heights.update((key, len(text) * _LINE + _PADDING + 2) for key, text in lines.items())
    tallest = max(_stacked(column, heights) for column in columns)
    frames: dict[_Slot, tuple[float, float, float]] = {}
    left: float = _MARGIN
    for column in columns:
        texts = (text for slot in column if isinstance(slot, str) for _, text in lines[slot])
        width = round(max([_FEWEST_LETTERS, *map(_letters, texts)]) * _LETTER) + 2 * _PADDING
        top = _MARGIN + (tallest - _stacked(column, heights)) / 2
        for slot in column:
            frames[slot] = left, left + width, top + heights[slot] / 2
            top += heights[slot] + _DOWN
        left += width + _ACROSS

    def box(key: str) -> Box:
        (start, end, middle), height = frames[key], heights[key]
        return Box(
            nodes[key], start, middle - height / 2, end - start, height, lines[key], _told(nodes[key], graph)
        )

    boxes = {slot: box(slot) for column in columns for slot in column if isinstance(slot, str)}

    def path(edge: Edge) -> str:
        if edge not in routes:
            own = boxes[edge.source]
            return f"M{own.x + own.width - 40:g} {own.y:g}c0 -15 24 -15 24 -1"
        return _curve([frames[slot] for slot in routes[edge]], backwards=routes[edge][0] != edge.source)

    arrows = [Arrow(edge, path(edge)) for edge in graph.edges]
    return Drawing(left - _ACROSS + _MARGIN, tallest + 2 * _MARGIN, list(boxes.values()), arrows)


def _ranks(graph: Graph) -> dict[str, int]:
    """Each node's column: right of all its sources, but for an edge that closes a cycle."""
    after, before = defaultdict(list), defaultdict(list)
    for edge in graph.edges:
        after[edge.source].append(edge.target)
        before[edge.target].append(edge.source)
    finished: list[str] = []
    entered: set[str] = set()

    def visit(key: str) -> None:
        if key not in entered:
            entered.add(key)
            for target in after[key]:
                visit(target)
            finished.append(key)

    for node in sorted(graph.nodes, key=lambda node: node.depth):
        visit(node.key)
    ranks: dict[str, int] = {}
    for key in reversed(finished):
        ranks[key] = max((ranks[source] + 1 for source in before[key] if source in ranks), default=0)
    # What is upstream moves up to its first reader.
    upstream = {node.key for node in graph.nodes if node.depth < 0}
    for key in filter(upstream.__contains__, finished):
        ranks[key] = min(
            (ranks[one] - 1 for one in after[key] if ranks[one] > ranks[key]), default=ranks[key]
        )
    used = sorted(set(ranks.values()))
    return {key: used.index(rank) for key, rank in ranks.items()}


def _route(edge: Edge, ranks: dict[str, int]) -> list[_Slot]:
    """From left to right, whichever way it points."""
    first, last = sorted((edge.source, edge.target), key=ranks.__getitem__)
    return [first, *((edge, rank) for rank in range(ranks[first] + 1, ranks[last])), last]


def _untangle(columns: list[list[_Slot]], routes: Sequence[Sequence[_Slot]]) -> None:
    """Sorts each column by where its neighbours are, there and back, so that few arrows cross."""
    lefts, rights = defaultdict(list), defaultdict(list)
    for route in routes:
        for left, right in pairwise(route):
            lefts[right].append(left)
            rights[left].append(right)

    def places(column: Sequence[_Slot]) -> dict[_Slot, float]:
        return {slot: (row + 0.5) / len(column) for row, slot in enumerate(column)}

    for neighbours, order in ((rights, columns[::-1]), (lefts, columns)) * _SWEEPS:
        for settled, column in pairwise(order):
            there, here = places(settled), places(column)
            wishes = {
                slot: fmean([there[one] for one in neighbours[slot]] or [here[slot]]) for slot in column
            }
            column.sort(key=wishes.__getitem__)


def _stacked(column: Sequence[_Slot], heights: dict[_Slot, float]) -> float:
    return sum(heights[slot] + _DOWN for slot in column) - _DOWN


def _curve(frames: Sequence[tuple[float, float, float]], *, backwards: bool) -> str:
    """Through frames of a left, a right and a height. One that runs back is lower, to clear its opposite."""
    if backwards:
        frames = [
            (right, left, y + 8 * (at in (0, len(frames) - 1)))
            for at, (left, right, y) in enumerate(frames[::-1])
        ]
    way = -1 if backwards else 1
    path = f"M{frames[0][1]:g} {frames[0][2]:g}"
    for at, ((_, start, y1), (end, beyond, y2)) in enumerate(pairwise(frames), 2):
        middle, stop = (start + end) / 2 - 4 * way, end - 2 * way if at == len(frames) else beyond
        path += f"C{middle:g} {y1:g} {middle:g} {y2:g} {end - 8 * way:g} {y2:g}H{stop:g}"
    return path


def _lines(node: Node) -> list[tuple[str, str]]:
    place, mark, name = node.table.rpartition("/" if node.type else ".")
    above, name = (node.table, node.path) if node.path else (place + mark, name)
    return [
        *(("place", line) for line in _wrapped(above)),
        *(("name", line) for line in _wrapped(name)),
        *(("kind", line) for line in _wrapped(" · ".join(_kind(node)))),
    ]


def _kind(node: Node) -> list[str]:
    kind = "Not in the catalog" if not node.type else "Family" if node.family else type_name(node.type)
    return [kind, *["dropped"] * node.dropped, *["more beyond"] * node.more]


def _told(node: Node, graph: Graph) -> str:
    sources = [edge.source + " by a job" * edge.by_job for edge in graph.edges if edge.target == node.key]
    made = f". Made from {', '.join(sources)}" if sources else ""
    return f"{node.key}: {', '.join(_kind(node))}{made}"


def _wrapped(text: str) -> list[str]:
    """All of it, broken after a mark where there is one."""
    lines = []
    while _letters(text) > _MOST_LETTERS:
        end = max(end for end in range(1, _MOST_LETTERS + 1) if _letters(text[:end]) <= _MOST_LETTERS)
        mark = max(text.rfind(letter, _MOST_LETTERS // 3, end) for letter in "/._- ")
        end = mark + 1 or end
        lines.append(text[:end])
        text = text[end:]
    return [*lines, text] if text else lines


def _letters(text: str) -> int:
    return len(text) if text.isascii() else sum(1 + (east_asian_width(one) in "WF") for one in text)
