"""Diffs, spans and suggestions as the pages write them."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bqkeep.model.changes import Detail
from bqkeep.model.errors import Problem
from bqkeep.model.narration import in_days, narrate
from bqkeep.web.remedies import remedy_parts
from bqkeep.web.text_diff import diff_lines

TEXTS = st.text("ab ,\n\r", max_size=60)


@given(TEXTS, TEXTS)
def test_a_diff_turns_the_old_text_into_the_new(before, after):
    old, new = before.split("\n") if before else [], []
    for line in diff_lines(before, after):
        text = "".join(piece.text for piece in line.pieces)
        if line.style == "skipped":
            new += [old.pop(0) for _ in range(line.count)]
            continue
        if line.style != "added":
            assert old.pop(0) == text
        if line.style != "removed":
            new.append(text)
    assert (old, "\n".join(new)) == ([], after)


@pytest.mark.parametrize("between", [" ", "\n"])
def test_an_edit_far_into_a_long_text_is_shown_and_little_else(between):
    before = between.join(f"word{n}" for n in range(20_000))
    pieces = [one for line in diff_lines(before, before.replace("word15000", "other")) for one in line.pieces]
    shown = " ".join(one.text for one in pieces)
    assert "word15000" in shown and "other" in shown and len(shown) < 400


@pytest.mark.parametrize(
    ("seconds", "words"),
    [
        (3600, "1 hour"),
        (86_400, "1 day"),
        (129_600, "1 day 12 hours"),
        (90, "1 minute 30 seconds"),
        (0, "none"),
    ],
)
def test_a_span_is_told_in_whole_units(seconds, words):
    assert in_days(1000 * seconds) == words


def test_the_expiry_of_partitions_is_not_told_in_milliseconds():
    detail = Detail("partitioning", None, {"expiration_ms": 3_600_000}, {"expiration_ms": 172_800_000})
    assert narrate(detail) == "partitioning: expiry=1 hour -> expiry=2 days"


def test_a_suggested_name_may_hold_the_word_or():
    problem = Problem("x", "not_found", "", "Did you mean c/d/this or that or c/d/other?")
    assert [part.text for part in remedy_parts(problem) if part.kind == "key"] == [
        "c/d/this or that",
        "c/d/other",
    ]
