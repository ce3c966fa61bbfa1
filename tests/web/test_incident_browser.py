"""Following an incident, and narrowing lists, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.web.chromium import signed_in


@pytest.fixture
def page(browser, incident):
    with signed_in(browser, incident) as page:
        yield page


def tab_to(page, target):
    expect(target).to_be_visible()
    for _ in range(80):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    raise AssertionError(f"The keyboard does not reach {target}")


def test_from_the_overview_to_the_table_as_it_was_by_keyboard(page):
    page.goto("/?kind=broke")
    finding = page.locator("#findings li", has_text="Column tier was dropped")
    tab_to(page, finding.get_by_role("link", name="The change"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text("customers had its schema changed")
    expect(page.locator(".diff .removed")).to_contain_text("tier STRING")
    for name in ("dev@example.com", "c/bi/tiers/level", "ann@example.com"):
        expect(page.get_by_role("link", name=name)).to_be_visible()
    tab_to(page, page.get_by_role("link", name="Table before"))
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile(r"/tables/c/shop/customers\?at="))
    expect(page.locator("#fields")).to_contain_text("tier")


def test_finding_the_day_of_a_views_edit_and_reading_its_diff(page, incident):
    day = f"{incident.keep.changes('c/bi/sums')[0].time:%Y-%m-%d}"
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto("/changes?limit=3")
    page.get_by_label("Key").fill("c/bi")
    page.get_by_label("Since").fill(day)
    page.get_by_label("Until").fill(day)
    page.keyboard.press("Enter")
    expect(page).to_have_url(re.compile("limit=3.*until=.*23%3A59"))
    expect(page.get_by_label("Until")).to_have_value(day)
    expect(page.locator(".diff .skipped")).to_have_text("79 lines unchanged")
    expect(page.locator(".diff .removed .line")).to_have_text(re.compile("WHERE id > 5$"))
    expect(page.locator(".diff ins")).to_have_text(["=", "50"])
    assert page.evaluate("document.documentElement.scrollWidth") == 375


def test_browsing_keeps_its_choices_and_its_controls_true(page):
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto("/browse/c?limit=1")
    kind, rows = page.get_by_label("Type"), page.locator("tbody tr")
    page.get_by_role("link", name="Modified").click()
    kind.select_option("VIEW")
    page.get_by_role("button", name="Filter").click()
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text("bi/sums")
    expect(rows.get_by_text("View", exact=True)).to_be_visible()
    expect(rows.locator("time")).to_be_visible()
    page.go_back()
    expect(kind).to_have_value("")
    page.go_forward()
    page.get_by_role("link", name="Next").click()
    expect(rows).to_contain_text("bi/tiers")
    page.get_by_role("navigation", name="Datasets").get_by_role("link", name="bi").click()
    expect(page).to_have_url(re.compile(r"/browse/c/bi\?type=VIEW&sort=modified&order=desc&limit=1$"))
    expect(kind).to_have_value("VIEW")


@pytest.mark.slow
def test_from_a_datasets_cost_to_its_unread_tables(page):
    page.goto("/cost")
    expect(page.get_by_role("figure", name="By user")).to_contain_text("bob@example.com")
    page.get_by_label("Key").fill("c/old")
    page.keyboard.press("Enter")
    expect(page.get_by_role("figure", name="By user")).to_contain_text("No jobs")
    page.get_by_role("link", name="Unread tables").click()
    expect(page.locator("tbody .key")).to_have_text(["c/old/archive"])
    expect(page.locator(".caveats")).to_contain_text("It says nothing of the Storage Read API")
