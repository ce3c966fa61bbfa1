"""A table's versions on the pages. Each command is run as it stands there, and its outcome is read back."""

import html
import json
import os
import re
import shlex
import shutil
import subprocess
import threading
from datetime import timedelta
from operator import attrgetter
from urllib.parse import quote

import pytest
from playwright.sync_api import expect

from bqkeep import Keep
from bqkeep.sandbox import Sandbox
from tests.support.catalog import UNPACED, clean_scan
from tests.support.copies import numbered
from tests.support.s3_relay import Relay
from tests.web.chromium import signed_in

ORDERS = "acme-shop.shop.orders"


@pytest.fixture
def lake(tmp_path):
    """A path that a shell would take apart, and a page too."""
    return tmp_path / "it's  my $HOME; `lake` <b>&"


@pytest.fixture
def export(keep, lake, calendar):
    """Exports, an hour after the last time, and scans."""
    calendar.offset = timedelta(days=-2)

    def run(*names, to=lake, **options):
        calendar.offset += timedelta(hours=1)
        clean_scan(keep)
        report = keep.export(*names, to=to, **options)
        assert report.problems == ()

    return run


@pytest.fixture
def sandbox(calendar):
    with Sandbox(clock=calendar) as box:
        yield box


@pytest.fixture
def damaged(sandbox, export):
    """Version 1 has five orders. Version 2 has the one that a bad load left."""
    sandbox.add_table(ORDERS, "id INT64", numbered(range(5)))
    export("shop.orders")
    sandbox.replace(ORDERS, numbered([0]))
    export("shop.orders")


def ids(sandbox, table):
    return sorted(row["id"] for row in sandbox.rows(table))


def run(home, command):
    """The shell's words, without its start of a new Python."""
    words = subprocess.check_output(["sh", "-c", f"printf '%s\\0' {command}"], text=True).split("\0")[:-1]
    assert (words[0], words[-2:]) == ("bqkeep", ["--home", str(home.path)])
    return home.json(*words[1:-2])


def versions(keep, key, **options):
    found = keep.table_versions(key, **options)
    assert found.problems == []
    (copy,) = found.copies
    return copy.versions


def commands(page):
    return [html.unescape(text) for text in re.findall(r'class="command">\s*<code>(.*?)</code>', page)]


def test_a_command_copied_by_keyboard_brings_the_old_rows_back(
    browser, sandbox, home, start, damaged, tmp_path
):
    shell = {"cwd": tmp_path, "env": os.environ | {"PATH": f"{home.script.parent}:{os.environ['PATH']}"}}
    with signed_in(browser, start(), permissions=["clipboard-read", "clipboard-write"]) as page:

        def copy_and_run():
            button = page.get_by_role("button", name="Copy the command for version 1")
            button.press("Enter")
            expect(button).to_have_text("Copied")
            subprocess.run(page.evaluate("navigator.clipboard.readText()"), shell=True, check=True, **shell)

        page.goto("/tables/c/shop/orders")
        newer, older = (page.locator("#copies .versions > li").nth(place) for place in (0, 1))
        expect(newer).to_contain_text(re.compile(r"Version 2\s.*UTC\s+1 row\s*\d"))
        expect(older).to_contain_text(re.compile(r"5 rows.*held\s+complete", re.DOTALL))
        copy_and_run()
        assert ids(sandbox, "acme-shop.shop_restored.orders_v1") == [0, 1, 2, 3, 4]
        assert ids(sandbox, ORDERS) == [0]

        page.get_by_role("link", name="Versions and ways to restore").press("Enter")
        page.get_by_role("link", name="In place").press("Enter")
        expect(page.get_by_text(f"These commands replace {ORDERS}")).to_be_visible()
        copy_and_run()
        assert ids(sandbox, ORDERS) == [0, 1, 2, 3, 4]


@pytest.mark.slow
def test_a_silent_copy_holds_up_neither_the_page_nor_another_copy(
    browser, start, damaged, export, moto_bucket, monkeypatch
):
    export("shop.orders", to=moto_bucket.url)
    released = threading.Event()
    with Relay(moto_bucket.server.url) as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", relay.url)
        relay.interfere = lambda call: released.wait(90) and None
        web = start()
        assert moto_bucket.url in web.page("/tables/c/shop/orders")
        assert relay.calls == []
        with signed_in(browser, web, viewport={"width": 375, "height": 700}) as page:
            page.goto("/tables/c/shop/orders")
            slow = page.locator(".copy", has_text=moto_bucket.url)
            expect(page.locator(".copy", has_text="lake")).to_contain_text("Version 2")
            expect(slow).to_contain_text("Still reading")
            released.set()
            expect(slow).to_contain_text("Version 1")
            assert page.locator("#copies").evaluate("card => card.scrollWidth <= card.clientWidth")

        relay.interfere = lambda call: "AccessDenied"
        denied, readable = web.api("/versions/c/shop/orders", wait=60)["copies"]
        assert (denied["state"], denied["problem"]["code"]) == ("failed", "destination_denied")
        assert len(readable["versions"]) == 2
        text = web.page("/versions/c/shop/orders", wait=60)
        assert "s3:ListBucket" in text
        assert len(commands(text)) == 2


@pytest.mark.slow
def test_a_long_list_is_paged_and_opens_at_the_version_of_a_time(browser, sandbox, keep, start, export):
    sandbox.add_table(ORDERS, "id INT64", numbered([0]))
    for number in range(1, 8):
        export("shop.orders")
        sandbox.append(ORDERS, numbered([number]))
    times = {one.version: one.time for one in versions(keep, "c/shop/orders")}
    for at, wanted in [
        (times[3], [3]),
        (times[3].replace(microsecond=0), [3]),
        (times[3] - timedelta(seconds=1), [2]),
        (times[1] - timedelta(seconds=1), []),
    ]:
        assert [
            one.version for one in versions(keep, "c/shop/orders", at=at, limit=2) if one.of_then
        ] == wanted
    web = start()
    assert "no version from that time" in web.page("/versions/c/shop/orders", at="2001-01-01", wait=60)
    assert "ends before this page" in web.page("/versions/c/shop/orders", page=9, wait=60)
    with signed_in(browser, web) as page:
        page.goto("/tables/c/shop/orders?at=" + quote((times[2] + timedelta(minutes=1)).isoformat()))
        expect(page.locator("#copies [aria-current]")).to_contain_text("Version 2")
        page.get_by_role("link", name="Newer").press("Enter")
        expect(page.locator("#copies .version > b")).to_have_text([f"Version {n}" for n in (7, 6, 5, 4, 3)])
        expect(page.get_by_role("link", name="Older")).to_be_focused()


@pytest.mark.slow
def test_an_incident_leads_to_the_version_before_it(sandbox, home, keep, start, calendar, export, lake):
    sandbox.add_table(ORDERS, "id INT64", numbered(range(5)))
    export("shop.orders")
    calendar.offset += timedelta(hours=1)
    sandbox.replace(ORDERS, numbered([0]))
    # It is copied before any scan has seen the loss.
    calendar.offset += timedelta(hours=1)
    keep.export("shop.orders", to=lake)
    calendar.offset += timedelta(hours=1)
    clean_scan(keep)
    web = start()

    def marked(address, **more):
        return re.findall(r'class="then".*?<b>(.*?)</b>', web.page(address, wait=60, **more), re.DOTALL)

    change = web.page(f"/changes/{keep.changes('c/shop/orders')[0].id}")
    before = web.page(re.search(r'href="([^"]+)">Table before', change)[1])
    for page in (change, before):
        assert marked(re.search(r'href="(/versions/[^"]+)', page)[1]) == ["Version 1"]
    newest = versions(keep, "c/shop/orders")[0].time
    for typed in (f"{newest:%Y-%m-%d}", f"{newest:%Y-%m-%d %H:%M} UTC", "1 minute ago"):
        assert marked("/versions/c/shop/orders", at=typed, typed="true") == ["Version 2"]
    mistyped = web.page("/versions/c/shop/orders", 400, at="soon", typed="true")
    assert 'href="/versions/c/shop/orders">Go back' in mistyped

    home.connect(extra=f"{UNPACED}exports = [{{to = {json.dumps(str(lake))}, dataset = shop}}]")
    assert keep.export().problems == ()
    calendar.offset += timedelta(hours=1)
    sandbox.append(ORDERS, numbered([7]))
    clean_scan(keep)
    stale = web.page("/", kind="copy_stale").partition('id="findings"')[2].partition("</section>")[0]
    links = re.findall(r'href="([^"#]+)', stale)
    assert "/versions/c/shop/orders" in links and all(web.get(html.unescape(link)).ok for link in links)


def test_only_a_copy_that_the_home_knows_is_read(sandbox, home, start, damaged, lake, tmp_path):
    stranger = shutil.copytree(lake, tmp_path / "stranger")
    web = start()
    assert len(web.api("/versions/c/shop/orders", copy=str(lake), wait=60)["copies"][0]["versions"]) == 2
    for copy in (stranger, f"{lake}/../stranger", f"file://{stranger}"):
        assert (
            web.api("/versions/c/shop/orders", 404, copy=str(copy))["problems"][0]["code"] == "unknown_copy"
        )
    assert web.api("/versions/c/shop/ordres", 404)["problems"][0]["code"] == "not_found"
    assert web.api("/versions/c/shop", 400)["problems"][0]["code"] == "not_a_table"
    assert "<b>&" not in web.page("/versions/c/shop/orders", wait=60)


@pytest.mark.slow
def test_copies_that_are_configured_old_gone_or_damaged_hide_no_other(sandbox, home, keep, export, tmp_path):
    sandbox.add_table(ORDERS, "id INT64", numbered([0]))
    places = {name: tmp_path / name for name in ("old", "gone", "damaged", "nightly", "new")}
    for name in ("old", "gone", "damaged"):
        export("shop.orders", to=places[name])
    shutil.rmtree(places["gone"])
    for record in places["damaged"].glob("_bqkeep/tables/acme-shop/shop/orders/*.json"):
        record.write_text("{")
    item = '{{ to = "{}", dataset = "shop" }}'.format
    home.connect(extra=f"{UNPACED}exports = [{item(places['nightly'])}]")
    for number in range(11):
        sandbox.append(ORDERS, numbered([number]))
        export(to=None)
    secret = 'report.notify = "json://user:hunter2@127.0.0.1/"'
    home.connect(extra=f"{secret}\nexports = [{item(places['nightly'])}, {item(places['new'])}]")

    def states():
        found = keep.table_versions("c/shop/orders")
        assert "hunter2" not in repr(found)
        assert all(problem.remedy for problem in found.problems)
        return {
            one.url.rpartition("/")[2]: one.problem.code if one.problem else len(one.versions)
            for one in found.copies
        }, len(found.problems)

    known = {"nightly": 11, "damaged": "damaged_manifest", "gone": "copy_gone", "old": 1}
    assert states() == (known | {"new": 0}, 2)
    home.connect(extra=f"{secret}\nexports = 7")
    assert states() == (known, 3)


def test_a_table_with_no_copy_is_told_how_to_get_one(sandbox, home, keep, start, tmp_path):
    sandbox.add_table("acme-shop.shop.étude  2 表", "id INT64", numbered([7]))
    clean_scan(keep)
    web, address = start(), "/versions/c/shop/" + quote("étude  2 表")
    assert f'href="{address}"' in web.page(address.replace("versions", "tables"))
    (command,) = commands(web.page(address))
    assert run(home, command.replace("s3://BUCKET/PREFIX", str(tmp_path / "first")))["rows"] == 1
    (command,) = commands(web.page(address, wait=60))
    run(home, command)
    assert ids(sandbox, "acme-shop.shop_restored.étude  2 表_v1") == [7]


@pytest.mark.parametrize("stem", ["events_", pytest.param("events", marks=pytest.mark.slow)])
def test_a_family_and_a_shard_come_back_without_their_namesakes(sandbox, home, keep, export, stem):
    def shard(day):
        return f"acme-shop.shop.{stem}2024030{day}"

    for day in (1, 2, 3):
        sandbox.add_table(shard(day), "id INT64", numbered([day, day + 10]))
    sandbox.add_table("acme-shop.shop.events_intraday_20240304", "id INT64", numbered([99]))
    sandbox.add_table("acme-shop.shop.events", "id INT64", numbered([98]))
    export(dataset="shop")
    sandbox.replace(shard(2), numbered([2]))
    export(dataset="shop")
    sandbox.drop_table(shard(1))
    export(dataset="shop")

    family = versions(keep, f"c/shop/{stem}*", retained=True)
    assert [(one.version, one.rows, one.retained_rows) for one in family] == [(3, 5, 2), (2, 5, 0), (1, 6, 0)]
    made = [one["to"] for one in run(home, family[0].command)["restored"] if one["type"] == "TABLE"]
    assert made == [f"acme-shop.shop_restored.events_v3_2024030{day}" for day in (1, 2, 3)]
    assert [ids(sandbox, table) for table in made] == [[1, 11], [2], [3, 13]]
    assert "--retained" not in versions(keep, f"c/shop/{stem}*")[0].command

    changed = versions(keep, f"c/shop/{stem}20240302", in_place=True)
    assert [(one.version, one.rows) for one in changed] == [(2, 1), (1, 2)]
    run(home, changed[1].command)
    assert ids(sandbox, shard(2)) == [2, 12]
    dropped = versions(keep, f"c/shop/{stem}20240301", in_place=True)[0]
    assert dropped.dropped
    assert "--replace" not in dropped.command


@pytest.mark.slow
def test_a_shard_that_was_copied_singly_is_found_from_its_family(sandbox, home, keep, export):
    for day in (1, 2):
        sandbox.add_table(f"acme-shop.shop.events_2024030{day}", "id INT64", numbered([day]))
    export("shop.events_20240301")
    (copy,) = keep.table_versions("c/shop/events_*").copies
    assert (copy.versions, copy.shards) == ([], ["c/shop/events_20240301"])
    (only,) = versions(keep, copy.shards[0])
    run(home, only.command)
    assert ids(sandbox, only.to) == [1]


def test_a_view_has_its_definitions_and_its_stored_rows(sandbox, home, keep, export, start):
    view, sql = "acme-shop.shop.some", f"SELECT id FROM `{ORDERS}` WHERE id > {{}}".format

    def query(name):
        return sandbox.resource(name)["view"]["query"]

    sandbox.add_table(ORDERS, "id INT64", numbered(range(4)))
    for least in (1, 2):
        sandbox.add_view(view, sql(least))
        export(dataset="shop")
    first = versions(keep, "c/shop/some")[1]
    assert (first.kind, first.version, first.rows) == ("definition", 1, None)
    run(home, first.command)
    assert (query(first.to), query(view)) == (sql(1), sql(2))
    run(home, versions(keep, "c/shop/some", in_place=True)[1].command)
    assert query(view) == sql(1)

    export("shop.some")
    for one in versions(keep, "c/shop/some")[:2]:
        types = [made["type"] for made in run(home, one.command)["restored"] if made["to"] == one.to]
        assert types == [{"rows": "TABLE", "definition": "VIEW"}[one.kind]]
    assert "cannot take the place of a view" in start().page("/versions/c/shop/some", in_place=True, wait=60)


def test_a_dropped_table_comes_back_under_its_name_and_replaces_nothing(sandbox, home, keep, damaged, export):
    sandbox.add_table("acme-shop.shop.other", "id INT64", numbered([1]))
    sandbox.drop_table(ORDERS)
    export(dataset="shop")
    kept = versions(keep, "c/shop/orders", in_place=True)
    assert [one.dropped for one in kept] == [True, False, False]
    assert "--replace" not in kept[-1].command
    run(home, kept[-1].command)
    assert ids(sandbox, ORDERS) == [0, 1, 2, 3, 4]


@pytest.mark.slow
def test_names_that_differ_only_by_case_keep_their_own_versions(sandbox, keep, export):
    names = ["shop.orders", "shop.Orders", "Shop.orders", "Shop.ORDERS"]
    for count, name in enumerate(names, 1):
        sandbox.add_table(f"acme-shop.{name}", "id INT64", numbered(range(count)))
        export(name)
    assert [versions(keep, "c/" + name.replace(".", "/"))[0].rows for name in names] == [1, 2, 3, 4]


def test_a_version_that_lacks_a_shard_has_no_command_for_it(sandbox, keep, export, lake, start):
    shards = [f"acme-shop.shop.events_2024030{day}" for day in (1, 2)]
    for shard in shards:
        sandbox.add_table(shard, "id INT64", numbered([1]))
    export(dataset="shop")
    for shard in shards:
        sandbox.append(shard, numbered([2]))
    with sandbox.deny("tables.getData", on=shards[0]):
        assert keep.export(dataset="shop", to=lake).problems

    def newest(name):
        one = versions(keep, f"c/shop/{name}")[0]
        return one.version, one.complete, bool(one.command)

    assert newest("events_*") == (2, False, True)
    assert newest("events_20240301") == (2, False, False)
    assert newest("events_20240302") == (2, True, True)
    assert "did not get 2024-03-01" in start().page("/versions/c/shop/events_*", wait=60)
    assert keep.table_versions("c/shop/events_*").copies[0].export_failed
    keys = ("version", "time", "rows", "bytes", "complete", "held")
    ours, theirs = versions(keep, "c/shop/events_*"), keep.versions(lake).versions
    assert list(map(attrgetter(*keys), ours)) == list(map(attrgetter(*keys), theirs))


@pytest.mark.slow
def test_a_command_names_its_connection_or_its_project(sandbox, home, damaged, lake, monkeypatch, tmp_path):
    home.connect("second account", extra=UNPACED)
    with Keep(home.path) as keep:
        clean_scan(keep)
        assert run(home, versions(keep, "second account/shop/orders")[0].command)["problems"] == []
    monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", sandbox.rest_url)
    with Keep(tmp_path / "bare") as keep:
        clean_scan(keep, project="acme-shop")
        words = shlex.split(keep.table_versions("acme-shop/shop/orders").export_command)
        assert words[-4:] == ["--project", "acme-shop", "--home", str(tmp_path / "bare")]
