"""Chromium, as an admin uses it."""

import re
import threading

import pytest
from playwright.sync_api import expect

from bqkeep.web.server import serving
from tests.report.sending.conftest import Webhook
from tests.support.catalog import UNPACED
from tests.web.chromium import LOOPBACK_ONLY, signed_in


@pytest.fixture(autouse=True)
def shop(sandbox, keep):
    sandbox.add_table("acme-shop.shop.orders", "id INT64", [{"id": number} for number in range(100)])
    assert not keep.scan().problems


@pytest.mark.slow
def test_back_after_signing_out_shows_no_page(browser, chromium, start):
    web = start()
    # Playwright turns off the cache that a user's Back button has.
    flags = {
        "args": ["--disable-gpu", *LOOPBACK_ONLY],
        "ignore_default_args": ["--disable-back-forward-cache"],
    }
    with browser.browser_type.launch(executable_path=chromium, **flags) as own, signed_in(own, web) as page:
        page.goto("/browse")
        page.get_by_role("link", name="Admin", exact=True).click()
        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("heading", level=1)).to_have_text("Sign in")
        for address in ("admin", "browse"):
            page.go_back(wait_until="commit")
            expect(page).to_have_url(f"{web.url}/login?next=%2F{address}")


@pytest.mark.slow
def test_a_stopped_server_is_noticed_and_pages_carry_on_when_it_is_back(browser, sandbox, home):
    reached, released = threading.Event(), threading.Event()
    sandbox.before("tables.list", lambda _: (reached.set(), released.wait(90)), times=1)
    with browser.new_context() as context:
        page, other_tab = context.new_page(), context.new_page()
        with serving(home.path, schedule=False) as server:
            for tab in (page, other_tab):
                tab.goto(f"{server.url}/admin?token={server.token}")
            page.get_by_role("button", name="Scan now").click()
            assert reached.wait(90)
            expect(page.get_by_role("heading", name="Running: scan")).to_be_visible()
        released.set()
        expect(page.get_by_role("alert")).to_contain_text("Contact with the server is lost")
        with serving(home.path, port=int(server.url.rpartition(":")[2]), schedule=False):
            expect(page.locator("#history .badge")).to_have_text(["interrupted", "done"])
            expect(page.get_by_role("alert")).to_be_hidden()
            expect(page.locator("#activity")).to_be_hidden()
            other_tab.get_by_role("button", name="Scan now").click()
            expect(other_tab.locator("#history .badge")).to_have_text(["done", "interrupted", "done"])


@pytest.mark.slow
@pytest.mark.parametrize("job", ["export", "publish"])
def test_a_killed_run_of_the_command_line_turns_to_interrupted(browser, sandbox, home, start, job):
    arguments = {
        "export": ["shop.orders", "--to", home.path / "copy"],
        "publish": ["--table", "acme-shop.shop.tables"],
    }
    reached, released = threading.Event(), threading.Event()
    sandbox.before("tables.get", lambda _: (reached.set(), released.wait(90)), times=1)
    with signed_in(browser, start()) as page:
        command = home.spawn(job, *arguments[job])
        assert reached.wait(90)
        page.goto("/admin")
        expect(page.locator("#history li").first).to_contain_text(
            re.compile(rf"running\s+{job.title()}\s+c\s+by hand")
        )
        command.kill()
        released.set()
        expect(page.locator("#history .badge")).to_have_text(["interrupted", "done"])


@pytest.mark.slow
def test_a_table_is_profiled_on_a_phone_by_keyboard(browser, home, start):
    home.connect(extra=UNPACED + "fingerprint.sampling_amount = 20")
    with signed_in(browser, start(), viewport={"width": 375, "height": 700}) as page:
        page.goto("/profile/c/shop/orders")
        expect(page.locator(".stats")).to_contain_text(
            re.compile(r"Under \$0.01.*Bytes billed\s*10", re.DOTALL)
        )
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        page.get_by_role("button", name="Run the profile").press("Enter")
        expect(page.locator("#history li").first).to_contain_text(re.compile("1 table profiled, 10.* billed"))
        page.locator("#history").get_by_role("link", name="c/shop/orders").press("Enter")
        expect(page.locator("#profile article", has_text="id")).to_be_visible()


@pytest.mark.slow
def test_every_job_has_a_button_and_says_what_it_did(browser, sandbox, home, start):
    sandbox.add_dataset("acme-shop.meta")
    hook = Webhook()
    settings = f"""usage.enabled = true, profile.filter = always, publish.table = "acme-shop.meta.tables"
    exports = [{{dataset = shop, to = copy}}], report.notify = ["json://{hook.address}/"]"""
    home.connect(extra=UNPACED + settings)
    said = {
        "Read usage": r"\d+ new jobs? read",
        "Profile": "1 table profiled",
        "Publish": r"\d+ rows? written to acme-shop.meta.tables",
        "Export": r"1 unit \(100 rows\) copied to /.*/copy",
        "Send report": "Nothing new to send",
    }
    with signed_in(browser, start()) as page:
        page.goto("/admin")
        for action, summary in said.items():
            page.get_by_role("button", name=f"{action} now").click()
            expect(page.locator("#history li").first).to_contain_text(
                re.compile(f"done.*{summary}", re.DOTALL)
            )
        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 375
    hook.close()
