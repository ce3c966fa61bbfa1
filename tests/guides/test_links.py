"""The manual hangs together. tests/shipped/guides follows the guides' steps."""

import re

import pytest

from tests.shipped.guides.page import GUIDES, is_true

ROOT = GUIDES.parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.S | re.M)


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {file}#{anchor}")
    assert broken == []


def test_each_guide_is_in_the_readme_and_has_a_test():
    guides = {page.stem for page in GUIDES.glob("*.md")}
    tests = "".join(file.read_text() for file in (ROOT / "tests/shipped/guides").glob("test_*.py"))
    assert set(re.findall(r"docs/guides/([\w-]+)\.md", (ROOT / "README.md").read_text())) == guides
    assert set(re.findall(r'follow\("([\w-]+)"\)', tests)) == guides


@pytest.mark.parametrize(
    ("shown", "printed", "true"),
    [
        ("Copied 3 units in 0.6 s.", "Copied  3 units in 12 s.", True),
        ("Copied 3 units in 0.6 s.", "Copied 4 units in 0.6 s.", False),
        ("Seen 2026-03-01T08:00:00Z", "Seen 2027-01-01T09:30:00Z", True),
        ("Seen 2026-03-01T08:00:00Z", "Seen never", False),
        ("a\n…\nd", "a\nb\nc\nd", True),
        ("a … d", "a b\nc d", False),
        ("a", "a\nA warning.", False),
        ("", "A warning.", False),
    ],
)
def test_shown_output_may_differ_only_in_what_varies(shown, printed, true):
    assert is_true(shown, printed) == true
