"""Any answer comes in pages of bounded size, which together are the answer."""

import json
from random import Random

import pytest

from bqkeep import SettingsError
from bqkeep.mcp.batches import packed
from bqkeep.mcp.pages import Pages, as_text


def anything(random, budget):
    kind = random.choice("tldr") if budget > 40 else random.choice("tn")
    if kind == "n":
        return random.choice((None, True, 12345))
    if kind == "t":
        return "".join(random.choices(random.choice(("ab ", 'é"\\\n\x01😀')), k=random.randint(0, budget)))
    count = random.choice((2, 40, budget // 20)) if kind != "r" else 6
    items = [anything(random, budget // count * random.choice((1, 1, 2))) for _ in range(count)]
    stem = "k" * random.choice((1, 1, 200)) if count < 200 else "k"
    return items if kind == "l" else {f"{stem}{at}": item for at, item in enumerate(items)}


@pytest.mark.parametrize("seed", range(20))
def test_random_answers(seed, join):
    random, pages = Random(seed), Pages()
    answer = {"a": anything(random, 60_000), "b": anything(random, 30_000)}
    listed = [anything(random, random.choice((10, 10, 300))) for _ in range(random.choice((0, 100, 250)))]

    def received(page):
        text = as_text(page)
        assert len(json.dumps(text, ensure_ascii=False)) < 29_000
        return json.loads(text)

    first = received(pages.first({}, answer | {"c": packed(listed)}))
    assert join(first, lambda cursor: received(pages.following({}, cursor))) == answer | {"c": listed}


def test_a_cursor_can_be_used_again_until_twenty_later_answers():
    pages, answer = Pages(), {"text": "x" * 40_000}
    cursor = pages.first({}, answer)["more"][0]["cursor"]
    assert pages.following({}, cursor) == pages.following({}, cursor)
    for _ in range(20):
        pages.first({}, answer)
    with pytest.raises(SettingsError, match="Ask again"):
        pages.following({}, cursor)
