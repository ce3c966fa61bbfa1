"""A table's page and the lineage page, over two weeks of history."""

import html
import re
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from bqkeep import Keep
from bqkeep.model.jsonable import jsonable
from bqkeep.model.times import iso
from bqkeep.sandbox import Sandbox
from bqkeep.web.server import serving
from tests.support.catalog import UNPACED, Calendar, clean_scan
from tests.support.home import Home
from tests.web.chromium import signed_in
from tests.web.client import Client
from tests.web.story import LONG, P, Story

ORDERS = "/tables/c/raw/orders"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    calendar = Calendar()
    with Sandbox(clock=calendar) as box:
        home = Home(tmp_path_factory.mktemp("story") / "home", lambda: box)
        home.connect(extra=UNPACED)
        with Keep(home.path, clock=calendar) as keep:
            story = Story(keep, box, calendar)
            with serving(home.path, schedule=False) as server:
                yield SimpleNamespace(story=story, keep=keep, url=server.url, link=server.link)


@pytest.fixture
def web(served):
    with Client(served.link) as client:
        yield client


def words(page, section=None):
    if section:
        page = page.partition(f'id="{section}"')[2].partition("</section>")[0]
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page.replace("<wbr>", ""))).split())


def arrows(graph):
    return {(edge["source"].removeprefix("c/"), edge["target"].removeprefix("c/")) for edge in graph["edges"]}


@pytest.mark.parametrize("day", [2, 8, 12])
def test_a_past_time_is_told_as_it_was_told_then(served, web, day):
    def lasting(table):
        extras = table["extras"]
        return {
            **{name: table[name] for name in ("rows", "fields", "view_sql", "shards", "timeline")},
            **{name: extras[name] for name in ("lineage", "changes", "inherited", "referenced")},
            "people": (table["usage"]["readers"], table["usage"]["writers"]),
            "members": [(shard["name"], shard["rows"]) for shard in extras["members"]],
            "history": [(size["time"][:16], size["rows"]) for size in extras["history"]],
            "rhythm": extras["rhythm"] and extras["rhythm"] | {"checked": extras["rhythm"]["checked"][:16]},
            "since": extras["moment"]["since"],
        }

    for key, then in served.story.seen[day].items():
        again = web.api(f"/tables/{key}", at=iso(served.story.times[day]))
        assert lasting(again) == lasting(then), key
        assert again["extras"]["cost"] is None


def test_a_view_that_was_since_dropped_or_edited_is_a_reader_of_its_time(served, web):
    def readers(**at):
        return {one["key"] for one in web.api("/lineage/c/raw/orders/id", **at)["downstream"]}

    then, now = readers(at=iso(served.story.times[2])), readers()
    assert then - now == {"c/mart/old/id", "c/mart/moved/id"}
    assert now - then == {"c/mart/daily/id", f"c/mart/{LONG}/id"}


def test_a_shard_written_since_keeps_only_its_rows(served, web):
    at = iso(served.story.times[2])
    shards = web.api("/tables/c/raw/events_*", at=at)["extras"]["members"]
    assert [(shard["rows"], bool(shard["modified"])) for shard in shards] == [
        (502, True),
        (501, False),
        (500, True),
    ]
    assert "only the rows of that time" in web.page("/tables/c/raw/events_*", at=at)


def test_a_shard_that_search_finds_has_its_own_figures(web):
    shard = web.api("/tables/c/raw/events_*")["extras"]["members"][-1]
    link = re.search(r'href="(/tables/[^"]+)', web.page("/search", q=shard["name"]))[1]
    page = web.page(link)
    assert f"{shard['name']} is a shard of this family, with {shard['rows']} rows" in words(page)
    assert f'href="/versions/c/raw/{shard["name"]}"' in page


@pytest.mark.parametrize("path", ["/tables/c/raw/rates", "/lineage/c/raw/rates"])
def test_a_time_at_which_it_was_not_there_leads_to_those_at_which_it_was(served, web, path):
    times = served.story.times
    early = web.page(path, 404, at="2001-01-01")
    assert f"A scan first saw it on {times[0]:%Y-%m-%d} 07:00" in words(early)
    gone = web.page(path, 404, at=iso(times[5]))
    assert f"missed it on {times[4]:%Y-%m-%d} 07:00 UTC, and it was back on {times[6]:%Y-%m-%d}" in words(
        gone
    )
    links = dict(re.findall(r'rel="(prev|next)" href="([^"]+)"', gone))
    assert [web.api(links[way])["fields"][1]["name"] for way in ("prev", "next")] == ["rate", "factor"]
    assert "dropped by that time" in web.api(path, 404, at=iso(times[5]))["problems"][0]["reason"]
    assert "no such column at that time" in web.page(path + "/factor", 404, at=iso(times[2]))


def test_a_dropped_table_holds_nothing_until_it_is_made_again(served, web):
    history = web.api("/tables/c/raw/rates", at=iso(served.story.times[8]))["extras"]["history"]
    assert [size["rows"] for size in history] == [1, 0, 30, 30]


def test_a_printed_time_includes_its_minute_and_a_date_is_as_on_the_command_line(served, web):
    day = f"{served.story.times[1]:%Y-%m-%d}"
    assert web.api(ORDERS, at=f"{day} 07:00 UTC")["rows"] == 52_040
    assert web.api(ORDERS, at=day)["rows"] == served.keep.show("c/raw/orders", at=day).rows == 51_000
    assert web.get(ORDERS, params={"at": " ", "typed": "true"}).url.endswith(ORDERS)
    assert "This is not a time" in web.page(ORDERS, 400, at="soon", typed="true")


def test_the_rhythm_agrees_with_the_report(served, web):
    found = {one.key: jsonable(one) for one in served.keep.report().findings}
    late, thin, fine = (
        web.api(f"/tables/c/raw/{name}")["extras"] for name in ("orders", "clicks", "events_*")
    )
    assert late["findings"] == [found["c/raw/orders"]] and fine["findings"] == []
    assert (late["rhythm"]["due"], late["rhythm"]["usual_rows"]) == (found["c/raw/orders"]["since"], 1040)
    assert [load["rows"] for load in thin["rhythm"]["loads"] if load["odd"]] == [100]
    assert fine["rhythm"]["due"][:13] == f"{served.story.times[-1] + timedelta(days=1):%Y-%m-%d}T04"
    assert re.search(
        r"usually written by 03:\d\d UTC every day.*been late since", words(web.page(ORDERS), "rhythm")
    )
    assert "shrank 100" in words(web.page("/tables/c/raw/clicks"), "rhythm")
    assert "broke Dropped" in words(web.page("/tables/c/raw/rates"), "findings")


def test_it_was_late_only_once_a_scan_saw_that(served, web):
    def signs(at):
        return [one["kind"] for one in web.api(ORDERS, at=iso(at))["extras"]["findings"]]

    missed = served.story.times[-2]
    assert (signs(missed - timedelta(hours=3)), signs(missed)) == ([], ["late"])
    version = datetime.fromisoformat(web.api(ORDERS)["extras"]["moment"]["since"])
    assert signs(version - timedelta(microseconds=1)) == []


def test_readers_writers_and_cost(served, web):
    (cost,) = served.keep.cost("c/raw/orders").costs
    assert web.api(ORDERS)["extras"]["cost"] == jsonable(cost)
    text = words(web.page(ORDERS), "usage")
    assert "Storage, a month $20.48" in text and "priced by slot time" in text
    assert re.search(
        r"Readers 11 jobs dbt@example.com dbt 10 jobs.* ann@example.com 1 job,.*Writers 13 jobs loader@", text
    )
    assert "Compute, last 30 days $31.25" in words(web.page("/tables/c/mart/daily"), "usage")


def test_the_lineage_twin_is_the_commands(served, web):
    for key, columns in (("c/mart/joined", False), ("c/mart/joined", True), ("c/mart/joined/total", False)):
        wanted = jsonable(served.keep.lineage(key, columns=columns))
        assert web.api(f"/lineage/{key}", columns=columns) == wanted | {"problems": []}
    assert "contact c/mart/left/ email" in words(web.page("/lineage/c/mart/joined", columns=True), "columns")


def test_boxes_tell_type_and_state_and_jobs_are_told_from_views(web):
    graph = web.api(f"/tables/c/mart/{LONG}")["extras"]["lineage"]
    nodes = {node["key"]: (node["type"], node["dropped"]) for node in graph["nodes"]}
    assert (nodes["c/raw/rates"], nodes["partner.fx.days"]) == (("TABLE", True), (None, False))
    assert [(edge["source"], edge["target"]) for edge in graph["edges"] if edge["by_job"]] == [
        ("c/mart/joined", "c/mart/daily")
    ]


def test_inherited_protection_is_marked(served, web):
    joined, at = "/tables/c/mart/joined", iso(served.story.times[8])
    assert web.api(joined, at=at)["extras"]["inherited"]["fields"] == {"contact": f"{P}.raw.orders.email"}
    assert f"email STRING protected through {P}.raw.orders.email" in words(web.page("/tables/c/mart/left"))
    # One of the tables behind it has been dropped since.
    assert "may inherit protection" in web.page(joined)
    assert "protect" not in words(web.page("/tables/c/mart/moved"), "fields")


def test_plain_words(web):
    assert "kept for 1 hour" in words(web.page("/tables/c/raw/hour"))


def test_a_new_catalog_says_what_to_do_and_draws_every_edge(sandbox, keep, start):
    reads = {"a": "t", "b": "ta", "c": "ab", "x": "cy", "y": "x", "z": "z" + "c"}
    sandbox.add_table(f"{P}.d.t")
    for name, sources in reads.items():
        sandbox.add_view(
            f"{P}.d.{name}", " UNION ALL ".join(f"SELECT id FROM d.{one}" for one in sources), "id INT64"
        )
    sandbox.add_table(f"{P}.d.hub")
    for number in range(30):
        sandbox.add_view(f"{P}.d.spoke{number}", "SELECT id FROM d.hub", "id INT64")
    clean_scan(keep)
    web = start()
    page = web.page("/tables/c/d/t")
    assert "Keep running bqkeep scan" in words(page, "rhythm")
    assert "Run bqkeep usage" in words(page, "usage") and "Compute, last 30 days Not known" in words(page)
    assert 'href="/profile/c/d/t"' in page.partition('id="profile"')[2]

    every = {(f"d/{source}", f"d/{name}") for name, sources in reads.items() for source in sources}
    for name in "tabc":
        assert arrows(web.api(f"/tables/c/d/{name}")["extras"]["lineage"]) == every
        assert web.page(f"/tables/c/d/{name}").count('<path class="edge') == len(every)
    of_columns = {(f"{source}/id", f"{target}/id") for source, target in every}
    assert arrows(web.api("/lineage/c/d/a/id", graph=True)["graph"]) == of_columns

    hub = web.api("/tables/c/d/hub")["extras"]["lineage"]["nodes"]
    assert hub[0]["more"] and len(hub) == 13
    assert "see all" in web.page("/tables/c/d/hub")
    assert words(web.page("/lineage/c/d/hub"), "downstream").count("spoke") == 30


def test_the_shards_of_a_family_that_was_dropped_and_made_again(sandbox, home, keep):
    def scanned(added=(), dropped=()):
        for day in added:
            sandbox.add_table(f"{P}.d.log_2024010{day}", claimed_rows=day)
        for day in dropped:
            sandbox.drop_table(f"{P}.d.log_2024010{day}")
        clean_scan(keep)
        return keep.now()

    def rows(at):
        return [shard.rows for shard in keep.table_extras(keep.show("c/d/log_*", at=at), at=at).members]

    sandbox.add_table(f"{P}.d.other")
    times = [scanned([1, 2]), scanned([3], [1])]
    scanned(dropped=[2, 3])
    times += [scanned([4]), scanned([5])]
    assert [rows(at) for at in times] == [[2, 1], [3, 2], [4], [5, 4]]
    # As `history.keep` leaves it. Today's shards must not pass for those of then.
    with closing(sqlite3.connect(home.path / "catalog.db")) as db, db:
        db.execute("DELETE FROM changes WHERE kind = 'data'")
    assert [rows(at) for at in times] == [[], [3, 2], [], [5, 4]]


@pytest.mark.parametrize("loads", [1, pytest.param(210, marks=pytest.mark.slow)])
def test_a_loss_that_was_soon_made_good_stays_in_the_chart(sandbox, keep, calendar, loads):
    sandbox.add_table(f"{P}.d.t", claimed_rows=100)
    for rows in [*range(100, 100 + loads), 3, 900]:
        calendar.offset += timedelta(seconds=20) if rows == 900 else timedelta(days=1)
        sandbox.update(f"{P}.d.t", claimed_rows=rows)
        clean_scan(keep)
    assert [size.rows for size in keep.table_extras(keep.show("c/d/t")).history][-3:] == [99 + loads, 3, 900]


def test_going_back_in_time_and_following_a_column_by_keyboard(browser, served):
    day = f"{served.story.times[2]:%Y-%m-%d}"
    with signed_in(browser, served) as page:
        page.goto(ORDERS)
        page.get_by_label("As of").fill(day)
        page.keyboard.press("Enter")
        expect(page.locator("#then")).to_contain_text(f"As of {day} 23:59:59 UTC")
        expect(page.get_by_label("As of")).to_have_value(day)
        expect(page.locator(".facts")).to_contain_text("53,120")
        page.get_by_role("link", name="Previous version").press("Enter")
        expect(page.locator(".facts")).to_contain_text("52,040")
        page.get_by_role("link", name="Next version").press("Enter")
        expect(page.locator(".facts")).to_contain_text("53,120")
        page.get_by_text("The values").press("Enter")
        expect(page.get_by_role("group", name="Loads").get_by_role("cell", name="1,080")).to_be_visible()
        page.get_by_role("link", name="Lineage of id").press("Enter")
        page.get_by_role("link", name="c/mart/old/id: View. Made from c/raw/orders/id").press("Enter")
        expect(page.get_by_role("heading", level=1)).to_have_text("Lineage of id")
        expect(page.locator("#upstream")).to_contain_text("c/raw/orders/id")
        expect(page.locator("#then")).to_contain_text(day)


def test_on_a_phone_the_graph_opens_on_its_table_and_holds_whole_names(browser, served):
    with signed_in(browser, served, viewport={"width": 375, "height": 700}) as page:
        for name in ("joined", LONG):
            page.goto(f"/tables/c/mart/{name}#lineage")
            expect(page.locator(".graph .own")).to_be_in_viewport(ratio=1)
            assert "".join(page.locator(".graph .own .name").all_text_contents()) == name
            assert page.evaluate("document.documentElement.scrollWidth") == 375
        for node in page.locator(".graph .node").all():
            assert node.bounding_box()["width"] <= node.locator("rect").bounding_box()["width"]


@pytest.mark.slow
def test_two_views_of_one_table_and_their_join_have_all_four_arrows(browser, served):
    diamond = {("raw/orders", "mart/left"), ("raw/orders", "mart/right")}
    diamond |= {("mart/left", "mart/joined"), ("mart/right", "mart/joined")}
    with signed_in(browser, served) as page:
        for name in ("raw/orders", "mart/joined"):
            page.goto(f"/tables/c/{name}#lineage")
            for source, target in diamond:
                arrow = page.locator(".graph .edge", has_text=f"c/{source} → c/{target}")
                assert arrow.evaluate("path => path.getTotalLength()") > 0
