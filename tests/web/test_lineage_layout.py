"""Whatever the graph, its drawing hides nothing."""

import random
import re
from itertools import combinations

import pytest

from bqkeep.model.graphs import Edge, Graph, Node
from bqkeep.web.lineage_graph import lay_out


def points(path):
    """Along a path of M, C and H."""
    x = y = 0
    for command, text in re.findall(r"([MCH])([^MCH]+)", path):
        numbers = [float(one) for one in text.split()]
        ends = {"M": numbers * 4, "H": [x, y, x, y, *[numbers[0], y] * 2], "C": [x, y, *numbers]}[command]
        for t in (step / 10 for step in range(11)):
            weights = ((1 - t) ** 3, 3 * t * (1 - t) ** 2, 3 * t**2 * (1 - t), t**3)
            x, y = (sum(w * v for w, v in zip(weights, ends[axis::2], strict=True)) for axis in (0, 1))
            yield x, y


def covers(box, point, room):
    x, y = point
    return box.x - room < x < box.x + box.width + room and box.y - room < y < box.y + box.height + room


@pytest.mark.parametrize("seed", range(40))
def test_each_arrow_joins_its_boxes_and_passes_behind_none(seed):
    chance = random.Random(seed)
    keys = [
        f"c/d/{number}" + chance.choice(["", "_x" * 30, "表" * 40]) for number in range(chance.randint(2, 12))
    ]
    nodes = [
        Node(key, key, None, "VIEW", False, False, at and chance.choice([-1, 1]), False)
        for at, key in enumerate(keys)
    ]
    edges = sorted({Edge(*chance.sample(keys, 2), False) for _ in range(2 * len(keys))})
    drawing = lay_out(Graph(tuple(nodes), tuple(edges), ()))
    boxes = {box.node.key: box for box in drawing.boxes}
    assert [arrow.edge for arrow in drawing.arrows] == edges
    for key in keys:
        assert "".join(text for style, text in boxes[key].lines if style != "kind") == key
    for one, other in combinations(drawing.boxes, 2):
        assert one.x != other.x or one.y + one.height < other.y or other.y + other.height < one.y
    for arrow in drawing.arrows:
        line = list(points(arrow.path))
        assert covers(boxes[arrow.edge.source], line[0], 3) and covers(boxes[arrow.edge.target], line[-1], 3)
        assert not any(covers(box, point, -1) for box in drawing.boxes for point in line)
        assert all(0 <= x <= drawing.width and 0 <= y <= drawing.height for x, y in line)
