"""Chromium, as an admin uses it when runs fail and servers stop."""

import re
import threading
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from bqkeep.web.server import serving
from tests.automation.test_restarts import EXPORTING, once_soon
from tests.web.chromium import signed_in

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def shop(sandbox, home, keep):
    sandbox.add_table("acme-shop.shop.orders", "id INT64", [{"id": 1}])
    home.connect(extra=EXPORTING)


def run_now(page, action):
    """Presses a job's button, and gives its run's row once that has ended."""
    page.goto("/admin")
    ended = page.locator("#history .badge:not(.running)")
    before = ended.count()
    page.get_by_role("button", name=f"{action} now").click()
    expect(ended).to_have_count(before + 1)
    return " ".join(page.locator("#history .runs > li").first.text_content().split())


def healthy(page):
    return page.request.get("/healthz").json()["ok"]


def test_a_failed_run_says_why_and_health_follows_the_facts(browser, sandbox, home, keep, start):
    keep.scan()
    home.connect(extra=EXPORTING + "profile.filter = always")
    with signed_in(browser, start()) as page:
        for action, denied in (("Scan", "*"), ("Profile", "tables.getData"), ("Export", "tables.getData")):
            with sandbox.deny(denied, on="acme-shop"):
                assert re.match(f"failed {action} .*denied", run_now(page, action), re.IGNORECASE)
            assert not keep.export("shop.orders", to=home.path / "by-hand").problems
            assert not healthy(page)
            assert run_now(page, action).startswith("done") and healthy(page)
        for text, ok in (("{{{", False), ("""profile.filter = "table = 'ordres'" """, True)):
            home.connect(extra=EXPORTING + text)
            page.reload()
            expect(page.get_by_text("Not in use")).to_have_count(0 if ok else 1)
            assert healthy(page) == ok
        assert re.match("failed Profile .*profile.filter selects no table", run_now(page, "Profile"))


def test_a_second_server_takes_up_the_first_scheduled_export(browser, sandbox, home, start, eventually):
    reached, released = threading.Event(), threading.Event()
    sandbox.before("storage.createReadSession", lambda _: (reached.set(), released.wait(90)), times=1)
    with ExitStack() as first:
        first.enter_context(serving(home.path))
        with signed_in(browser, start(schedule=True)) as page:
            once_soon(home, "launch-inventory")
            assert reached.wait(90)
            page.goto("/admin")
            standby = page.get_by_text("Another server on this home keeps the schedule")
            outcomes = page.locator("#history .badge")
            expect(standby).to_be_visible()
            expect(outcomes).to_have_text(["running", "done"])
            first.close()
            released.set()
            eventually(lambda: page.reload() and outcomes.count() == 3)
            expect(outcomes).to_have_text(["done", "interrupted", "done"])
            expect(standby).to_be_hidden()
