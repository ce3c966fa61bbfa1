"""Chromium, as an analyst uses it."""

import re
import threading

import pytest
from playwright.sync_api import Error, expect

from tests.support.catalog import UNPACED
from tests.web.client import MARKUP, ODD_TABLE


def test_from_search_to_a_field_its_profile_and_a_schema_diff_by_keyboard(page):
    page.goto("/")
    page.keyboard.type("/customers city")
    expect(page.locator(".suggestions .key").first).to_have_text("c/shop/customers/address.city")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text("customers")
    city = page.locator("#found")
    expect(city).to_contain_text("city")
    expect(city).to_be_in_viewport()
    page.locator("summary", has_text="address").press("Enter")
    expect(city).to_be_hidden()

    page.get_by_role("link", name="Profile", exact=True).press("Enter")
    numbers = page.locator("#profile article", has_text="customer_id")
    expect(numbers.get_by_role("img", name="Histogram from 1 to")).to_be_in_viewport()
    expect(numbers.get_by_role("img", name="Box plot")).to_be_visible()
    expect(page.locator("#profile article", has_text="address.city")).to_contain_text("New York")

    expect(page.locator("#history .diff .removed")).to_contain_text("loyalty_tier STRING")
    expect(page.locator("#history").get_by_title("c/reporting/revenue_by_tier", exact=True)).to_have_count(1)
    page.locator("#lineage a", has_text="customer_value").press("Enter")
    expect(page.locator("#sql")).to_contain_text("loyalty_tier")


def test_scan_now_shows_progress_and_then_the_result(page, sandbox, home, start):
    sandbox.add_table("acme-shop.shop.orders")
    released = threading.Event()
    sandbox.before("tables.get", lambda _: released.wait(90))
    home.connect(extra=UNPACED)
    page.goto(start().link)
    page.get_by_role("link", name="Admin", exact=True).click()
    page.get_by_role("button", name="Scan now").click()
    expect(page.get_by_role("progressbar", name="Scanning c")).to_be_visible()
    released.set()
    expect(page.locator("#activity")).to_be_hidden()
    expect(page.locator("#history")).to_contain_text(re.compile(r"done\s+Scan c\s+1 table, 1 new"))
    page.get_by_role("link", name="Browse").click()
    expect(page.get_by_role("link", name="c/shop/orders")).to_be_visible()


def test_the_printed_link_signs_in_and_its_token_goes_no_further(browser, estate, home):
    link = re.search(r"http://\S+", home.spawn("serve", "--port", 0).stdout.readline())[0]
    url, token = link.split("/?token=")
    with browser.new_context() as context:
        page, sent = context.new_page(), []
        page.goto(url)
        expect(page.get_by_role("main")).to_contain_text("serve-token")
        page.on("request", lambda request: sent.append(request))
        page.goto(link)
        expect(page).to_have_url(url + "/")
        page.get_by_role("link", name="Admin", exact=True).click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Admin")
        assert [each.url for each in sent if token in each.url + str(each.all_headers())] == [link]

        # A second server on the same host neither takes the first one's cookie nor replaces it.
        page.goto(estate.url)
        page.get_by_placeholder("Token").fill(estate.token)
        page.keyboard.press("Enter")
        expect(page).to_have_url(estate.url + "/")
        page.goto(url + "/admin")
        expect(page.get_by_role("heading", level=1)).to_have_text("Admin")


def test_chromium_resolves_no_name(browser, estate):
    with browser.new_context() as context, pytest.raises(Error, match="ERR_NAME_NOT_RESOLVED"):
        context.new_page().goto(estate.url.replace("127.0.0.1", "localhost"))


def test_a_description_stays_text_in_live_search(page):
    page.goto("/search?limit=5")
    page.get_by_role("searchbox").fill("etude")
    expect(page.locator("#results .about").first).to_have_text(MARKUP)
    expect(page).to_have_url(re.compile(r"\?q=etude&limit=5$"))
    page.locator("#results a").first.click()
    expect(page).to_have_title(f"shop.{ODD_TABLE} · bqkeep")
    expect(page.locator(".lede")).to_have_text(MARKUP)


def test_no_page_is_wider_than_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    tables = ("/tables/c/shop/customers", "/tables/c/analytics/events_*")
    for path in ("/", "/browse/c", "/changes", "/cost", "/admin", "/search?q=order", *tables):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360, path


def test_searching_and_filtering_need_no_javascript(browser, estate):
    with browser.new_context(base_url=estate.url, java_script_enabled=False) as context:
        page = context.new_page()
        page.goto(f"/browse?token={estate.token}")
        page.get_by_label("Type").select_option("SNAPSHOT")
        page.get_by_role("button", name="Filter").click()
        expect(page.locator("tbody .key")).to_have_text(["c/backups/customers_before_migration"])
        page.get_by_role("searchbox").fill("warehouses")
        page.keyboard.press("Enter")
        expect(page.locator("#results .key").first).to_have_text("c/logistics/warehouses")
