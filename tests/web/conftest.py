"""A home with some history, and servers on it."""

import math
from contextlib import ExitStack
from datetime import timedelta
from types import SimpleNamespace

import pytest
from playwright.sync_api import sync_playwright

from bqkeep import Keep
from bqkeep.sandbox import Sandbox
from bqkeep.sandbox.demo.company import Company
from bqkeep.web.server import serving
from tests.support.catalog import UNPACED, Calendar
from tests.support.home import Home
from tests.web.chromium import LOOPBACK_ONLY, signed_in
from tests.web.client import MARKUP, ODD_TABLE, Client
from tests.web.incidents import live_through


@pytest.fixture(scope="session")
def estate(tmp_path_factory):
    """The company after an ordinary day and an eventful one, profiled, exported and served."""
    calendar = Calendar()
    calendar.offset = timedelta(days=-2)
    with Sandbox(clock=calendar) as box, ExitStack() as stack:
        company = Company(box)
        box.add_table(
            f"acme-shop.shop.{ODD_TABLE}",
            [{"name": "größe %", "type": "STRING", "description": MARKUP}],
            [{"größe %": MARKUP}],
            description=MARKUP,
        )
        box.add_table(
            "acme-shop.shop.extremes",
            "wild FLOAT64, nan FLOAT64, same INT64, day DATE, hour TIME, tags ARRAY<STRING>, nothing STRING",
            [
                {
                    "wild": wild,
                    "nan": math.nan,
                    "same": 1,
                    "day": "0001-01-01",
                    "hour": "12:00:00",
                    "tags": [""],
                }
                for wild in (-1.7e308, 0.0, 1.7e308, math.inf)
            ],
        )
        home = Home(tmp_path_factory.mktemp("web") / "home", lambda: box)
        home.connect(extra=UNPACED + "profile.store_values = true")
        keep = stack.enter_context(Keep(home.path, clock=calendar))
        keep.scan()
        for day in (company.ordinary_day, company.eventful_day):
            calendar.offset += timedelta(days=1)
            day()
            keep.scan()
        assert keep.profile("c/shop/customers", "c/shop/extremes", f"c/shop/{ODD_TABLE}").problems == ()
        assert keep.export("shop.customers", to=home.path / "copy").problems == ()
        server = stack.enter_context(serving(home.path, schedule=False))
        yield SimpleNamespace(home=home, keep=keep, url=server.url, link=server.link, token=server.token)


@pytest.fixture(scope="session")
def incident(tmp_path_factory):
    """A home with findings of many kinds, and job history, served."""
    calendar = Calendar()
    with Sandbox(clock=calendar) as box, ExitStack() as stack:
        home = Home(tmp_path_factory.mktemp("incident") / "home", lambda: box)
        home.connect(extra=UNPACED)
        keep = stack.enter_context(Keep(home.path, clock=calendar))
        live_through(box, keep, calendar)
        calendar.offset = timedelta()
        server = stack.enter_context(serving(home.path, schedule=False))
        web = stack.enter_context(Client(server.link))
        yield SimpleNamespace(home=home, keep=keep, url=server.url, link=server.link, web=web)


@pytest.fixture
def web(estate):
    with Client(estate.link) as client:
        yield client


@pytest.fixture(scope="module")
def browser(chromium):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", *LOOPBACK_ONLY])


@pytest.fixture
def page(browser, estate):
    with signed_in(browser, estate) as page:
        yield page
