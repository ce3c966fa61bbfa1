"""The pages and their JSON twins, read without a browser."""

import html
import re
from datetime import date, datetime, timedelta
from itertools import pairwise
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bqkeep.model.jsonable import jsonable
from bqkeep.model.rhythms import Load, Rhythm
from bqkeep.web.charts import load_chart, round_top, share, time_chart
from tests.support.catalog import UNPACED
from tests.web.client import ODD_TABLE


def keys(document, name="tables"):
    return [item["key"] for item in document[name]]


def test_every_link_leads_somewhere_and_no_page_has_foreign_markup(web):
    seen, waiting = set(), ["/", "/search?q=größe"]
    while waiting:
        address = waiting.pop()
        response = web.get(address)
        assert response.status_code == 200, address
        if response.headers["content-type"].startswith("text/html"):
            assert "<script>" not in response.text and "<img src=x" not in response.text
            for link in re.findall(r'(?:href|src)="([^"#]+)', response.text):
                assert link.startswith("/") and not link.startswith("//"), link
                link = html.unescape(link)
                # One past time of each table stands for them all.
                kind = re.sub(r"at=[^&]+", "at=", link)
                is_past_detail = "at=" in link and not link.startswith("/tables/")
                is_more = "sort=" in link or link.startswith(("/api/v1/changes?", "/api/v1/lineage/"))
                if not (kind in seen or is_past_detail or is_more):
                    seen.add(kind)
                    waiting.append(link)
    assert {"/tables/c/analytics/events_*", "/tables/c/shop/coupons", "/api/v1/browse/c/shop"} <= seen
    assert "/tables/c/shop/%C3%A9tude%202%20%E8%A1%A8/gr%C3%B6%C3%9Fe%20%25" in seen


@pytest.mark.parametrize(
    ("path", "command"),
    [
        ("/tables/c/shop/customers", ["show", "c/shop/customers"]),
        ("/lineage/c/shop/orders", ["lineage", "c/shop/orders"]),
        ("/search?q=order", ["search", "order"]),
        ("/changes?breaking=true", ["changes", "--breaking"]),
    ],
)
def test_a_twin_holds_what_its_command_prints(estate, web, path, command):
    printed, served = estate.home.json(*command), web.api(path)
    assert {key: served[key] for key in printed} == printed


def test_browsing_lists_what_ls_does(estate, web):
    for prefix, deleted in (("", False), ("c", False), ("c/shop", False), ("c/shop", True)):
        served = web.api(f"/browse/{prefix}", deleted=deleted)["tables"]
        for table in served:
            del table["description"]
        assert served == jsonable(estate.keep.ls(prefix, deleted=deleted)) != []


def test_a_dataset_is_browsed_by_its_bigquery_name_too(web):
    assert web.api("/browse/acme-shop.shop") == web.api("/browse/c/shop")


def test_browsing_sorts_filters_and_pages(estate, web):
    tables = estate.keep.ls()
    by_size = [table.key for table in sorted(tables, key=lambda table: -(table.bytes or 0))]
    pages = [web.api("/browse", sort="bytes", order="desc", limit=6, page=page) for page in (1, 2, 3)]
    assert [key for page in pages for key in keys(page)] == by_size
    assert [page["paging"]["more"] for page in pages] == [True, True, False]
    assert keys(web.api("/browse", sort="bytes", order="desc", limit=10_000)) == by_size
    assert keys(web.api("/browse", type="view")) == [table.key for table in tables if table.type == "VIEW"]
    core = [table.key for table in tables if estate.keep.show(table.key).labels.get("tier") == "core"]
    assert keys(web.api("/browse", label="tier:core")) == core != []
    assert set(core) <= set(keys(web.api("/browse", label="tier")))


def test_the_overview(estate, web):
    overview, tables = web.api("/overview"), estate.keep.ls()
    assert (overview["tables"], overview["rows"]) == (len(tables), sum(table.rows or 0 for table in tables))
    sizes = [point["bytes"] for point in overview["history"]]
    assert sizes[0] < sizes[1] < sizes[2] == overview["bytes"]
    assert keys(overview, "largest")[0] == "c/analytics/events_*"
    assert keys(overview, "stalest")[0] == "c/logistics/warehouses"
    assert set(keys(overview, "changes")) == {"c/shop/coupons", "c/shop/customers"}
    assert [run["job"] for run in overview["runs"]] == ["export", "profile", "scan"]


def test_meeting_one_connection_after_another_is_no_growth(sandbox, home, keep, calendar, start):
    for project in ("acme-shop", "acme-labs"):
        sandbox.add_table(f"{project}.shop.orders", "id INT64", [{"id": 1}])
    home.connect("labs", project="acme-labs", extra=UNPACED)
    web = start()
    keep.scan()
    assert [point["rows"] for point in web.api("/overview")["history"]] == [2]
    calendar.offset += timedelta(days=1)
    keep.scan()
    assert {point["rows"] for point in web.api("/overview")["history"]} == {2}


def test_the_overview_tells_the_catalogs_age_after_a_failed_scan(sandbox, keep, calendar, start):
    sandbox.add_table("acme-shop.shop.orders", "id INT64", [{"id": 1}])
    calendar.offset = timedelta(days=-4)
    keep.scan()
    calendar.offset = timedelta(days=-3, hours=-1)
    with sandbox.deny("*", on="acme-shop"):
        keep.scan()
    calendar.offset = timedelta()
    sandbox.fail("datasets.list", status=400, reason="invalid")
    keep.scan()
    web = start()
    assert [point["rows"] for point in web.api("/overview")["history"]] == [1]
    page = web.page("/")
    assert 'class="badge failed"' in page
    assert re.search(r"Last scan</dt><dd>\s*<time [^>]+>4 days ago<", page)


def test_the_feed_pages_through_every_change(estate, web):
    every = jsonable(estate.keep.changes())
    pages = [web.api("/changes", limit=len(every) - 1, page=page) for page in (1, 2)]
    assert pages[0]["changes"] + pages[1]["changes"] == every
    assert [page["paging"]["more"] for page in pages] == [True, False]


def test_what_a_tables_page_shows(estate, web):
    extras = web.api("/tables/c/shop/customers")["extras"]
    rows = estate.keep.show("c/shop/customers").rows
    assert [(export["copied"], export["rows"]) for export in extras["exports"]] == [(1, rows)]
    assert len(extras["history"]) == 3 and extras["history"][-1]["rows"] == rows
    assert web.api("/tables/c/shop/products")["extras"]["exports"] == []
    assert 'href="/tables/c/shop/customers/customer_id#found"' in web.page("/tables/acme-shop.shop.orders")
    assert "Dropped from BigQuery" in web.page("/tables/c/shop/coupons")
    assert "SELECT" in web.page("/tables/c/reporting/customer_value")
    assert "{{ 7 * 7 }}" in web.page(f"/tables/c/shop/{ODD_TABLE}")
    assert '"name">loyalty_tier' in web.page("/tables/c/shop/customers", at="12h")
    assert web.get("/tables/c/shop").url.endswith("/browse/c/shop")


@pytest.mark.parametrize(
    ("path", "status", "code"),
    [
        ("/tables/c/shop/order", 404, "not_found"),
        ("/tables/c/shop/orders?at=soon", 400, "bad_time"),
        ("/browse/c/sho", 404, "not_found"),
        ("/browse?sort=colour", 400, "bad_request"),
        ("/browse?page=0", 400, "bad_request"),
        ("/changes?page=99999999999999999999", 400, "bad_request"),
        ("/changes?kind=odd&page=2", 400, "bad_kind"),
        ("/changes?since=1d&until=7d", 400, "bad_time"),
        ("/nowhere", 404, "not_found"),
    ],
)
def test_a_mistake_is_explained(web, path, status, code):
    (problem,) = web.api(path, status)["problems"]
    assert problem["code"] == code
    assert problem["reason"] in html.unescape(web.page(path, status))


def test_extreme_profiles_are_drawn_inside_their_charts(web):
    profile = web.page("/tables/c/shop/extremes").partition('id="profile"')[2]
    assert re.findall(r"<h3>(\w+)", profile) == ["wild", "same", "day", "hour", "tags", "nan", "nothing"]
    positions = [float(text) for text in re.findall(r' (?:x|x1|x2|y|width|height)="([^"]+)%"', profile)]
    assert positions and all(0 <= position <= 100 for position in positions)


def test_openapi_describes_the_keys_that_are_served(web):
    described = web.api("/openapi.json")
    for path in ("/overview", "/search", "/browse", "/changes", "/admin", "/runs"):
        content = described["paths"][f"/api/v1{path}"]["get"]["responses"]["200"]["content"]
        schema = described["components"]["schemas"][
            content["application/json"]["schema"]["$ref"].split("/")[-1]
        ]
        assert set(schema["properties"]) == set(web.api(path))
    table = described["components"]["schemas"]["Table"]
    assert set(table["properties"]) == set(web.api("/tables/c/shop/orders"))
    assert described["components"]["securitySchemes"]["token"]["scheme"] == "bearer"


def test_an_empty_home_is_served_and_left_empty(home, start):
    web = start()
    assert "The catalog is empty" in web.page("/")
    assert "The catalog is empty" in web.page("/browse")
    assert "No changes" in web.page("/changes")
    assert "Nothing matches" in web.page("/search", q="orders")
    assert "bqkeep init" in web.page("/admin")
    assert web.get("/healthz").json() == {"ok": True, "runs": [], "problems": []}
    assert not (home.path / "catalog.db").exists()


def test_pages_follow_scans_that_others_run(sandbox, home, keep, start):
    sandbox.add_table("acme-shop.shop.first")
    web = start()
    keep.scan()
    assert keys(web.api("/browse")) == ["c/shop/first"]
    sandbox.add_table("acme-shop.shop.second")
    sandbox.drop_table("acme-shop.shop.first")
    keep.scan()
    assert keys(web.api("/browse")) == ["c/shop/second"]
    (home.path / "connections" / "c.conf").unlink()
    assert keys(web.api("/browse")) == []


def test_a_wide_table_and_a_long_family_come_in_pages(sandbox, keep, start):
    nested = [{"name": f"c{n}", "type": "INT64"} for n in range(9_999)]
    sandbox.add_table("acme-shop.big.wide", [{"name": "all", "type": "RECORD", "fields": nested}])
    for n in range(3_000):
        sandbox.add_table(f"acme-shop.big.log_{date(2010, 1, 1) + timedelta(n):%Y%m%d}")
    assert keep.scan().problems == ()
    web = start()

    def fields(path, **parameters):
        text = web.page("/tables/c/big/wide" + path, **parameters)
        assert len(text) < 100_000
        return re.findall(r'class="name">(\w+)<', text)

    assert fields("") == ["all", *(f"c{n}" for n in range(199))]
    assert fields("", find="C9876") == ["all", "c9876"]
    assert fields("/all.c9998") == fields("", page=50) == ["all", *(f"c{n}" for n in range(9_799, 9_999))]
    family = web.page("/tables/c/big/log_*")
    assert "1–15 of 3,000" in family and 'stretch">log_20180319<' in family and len(family) < 100_000
    assert 'stretch">log_20100101<' in web.page("/tables/c/big/log_*", shards_page=200)


@given(st.integers(0, 2**63))
def test_an_axis_holds_its_values_and_halves_evenly(largest):
    top = round_top(largest)
    assert largest <= top <= max(2 * largest, 2) and top % 2 == 0


@given(st.lists(st.tuples(st.integers(0, 1439), st.booleans()), min_size=2, max_size=63))
def test_days_have_bars_of_one_width_that_do_not_overlap(days):
    times = [datetime(2024, 1, 1) + timedelta(day, minutes=minute) for day, (minute, _) in enumerate(days)]
    times = [time for day, time in enumerate(times) if day < 2 or days[day][1]]
    loads = [Load(time, 5, None, None, None, True) for time in times]
    bars = load_chart(Rhythm("ok", times[-1], loads=loads)).bars
    edges = [0, *(edge for bar in bars for edge in (bar.x, bar.x + bar.slot)), 100]
    assert all(left <= right + 0.02 for left, right in pairwise(edges))
    assert len({bar.slot for bar in bars}) == 1 and bars[0].slot > 1.5


@pytest.mark.parametrize(
    ("values", "base", "top"), [((10**12, 10**12 + 40), 10**12, 40), ((50, 100), 0, 100), ((8, 8), 0, 8)]
)
def test_only_growth_that_would_look_flat_is_drawn_close_up(values, base, top):
    sizes = [SimpleNamespace(time=datetime(2024, 1, 1 + day), rows=rows) for day, rows in enumerate(values)]
    chart = time_chart(sizes, "rows", close_up=True)
    assert (chart.base, chart.top, chart.end_y, time_chart(sizes, "rows").base) == (base, top, 0, 0)


@given(st.floats(), st.floats(), st.floats())
def test_nothing_is_drawn_outside_a_chart(value, high, low):
    assert 0 <= share(value, high, low) <= 100
