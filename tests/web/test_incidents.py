"""From a finding to its cause and its effects, and what things cost, without a browser."""

import html
import re
from datetime import timedelta

import pytest

from bqkeep.model.jsonable import jsonable
from tests.support.catalog import clean_scan


@pytest.fixture(scope="module")
def leads(incident):
    found = incident.web.api("/overview", limit=50)["findings"]
    return {(lead["kind"], lead["key"].rpartition("/")[2]): lead for lead in found}


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]+>", "", page)).split())


def links(page):
    return {html.unescape(link) for link in re.findall(r'href="([^"#]+)', page)}


def test_the_overview_has_the_reports_findings_in_its_order(incident, leads):
    wanted = jsonable(incident.keep.report().findings)
    assert [{key: lead[key] for key in wanted[0]} for lead in leads.values()] == wanted
    assert incident.web.api("/report")["findings"] == wanted
    second = incident.web.api("/overview", kind="broke", limit=1, page=2)
    assert [one["id"] for one in second["findings"]] == [
        one["id"] for one in wanted if one["kind"] == "broke"
    ][1:2]
    assert incident.web.api("/overview", 400, kind="odd")["problems"][0]["code"] == "bad_kind"


@pytest.mark.parametrize(
    ("finding", "kind", "by", "was"),
    [
        (("broke", "customers"), "schema", "dev", lambda table: len(table["fields"]) == 2),
        (("broke", "coupons"), "deleted", None, lambda table: table["rows"] == 10_000),
        (("broke", "blinks"), "schema", None, lambda table: len(table["fields"]) == 2),
        (("exposed", "cards"), "schema", None, lambda table: table["fields"][0]["protected"]),
        (("shrank", "orders"), "data", "purger", lambda table: table["rows"] == 20_000),
        (("surged", "clicks"), "data", "loader", lambda table: table["rows"] == 20_000),
        (("late", "feed"), "data", "loader", lambda table: table["rows"] == 19_000),
        (("expiring", "promo"), "metadata", None, lambda table: table["expires"] is None),
    ],
)
def test_a_finding_leads_to_its_change_and_the_table_before(incident, leads, finding, kind, by, was):
    lead = leads[finding]
    change, by = lead["change"], by and f"{by}@example.com"
    assert (change["key"], change["kind"]) == (lead["key"], kind)
    assert lead["by"] == (change["by"] and change["by"]["principal"]) == by
    assert was(incident.web.api(f"/tables/{lead['key']}", at=lead["before"]))
    offered = links(incident.web.page("/", kind=finding[0]))
    assert {f"/changes/{change['id']}", f"/tables/{lead['key']}?at={lead['before']}"} <= offered


def test_an_opened_dataset_leads_to_the_grant(incident, leads):
    lead = leads["exposed", "old"]
    assert lead["before"] is None
    assert incident.web.api(f"/changes/{lead['change']['id']}") == lead["change"] | {"problems": []}
    assert "access of allAuthenticatedUsers: none → READER" in incident.web.page(
        f"/changes/{lead['change']['id']}"
    )


@pytest.mark.slow
def test_every_link_of_a_finding_leads_somewhere(incident):
    findings = incident.web.page("/").partition('id="findings"')[2].partition("</section>")[0]
    offered = links(findings)
    assert {"/tables/c/bi/tiers/level", "/cost?by=user&find=ann%40example.com"} <= offered
    assert {link for link in offered if incident.web.get(link).status_code != 200} == set()


def test_a_failed_scan_leads_to_the_runs(sandbox, home, keep, start):
    sandbox.add_table("acme-shop.shop.orders")
    clean_scan(keep)
    web = start()
    assert "Nothing needs attention" in web.page("/")
    cost = words(web.page("/cost"))
    assert "No job history has been read" in cost and "Run bqkeep usage" in cost
    assert "No table can be called unread" in web.page("/cost", unread="30d")
    assert "1 table · 0 rows" in words(web.page("/browse/c"))
    sandbox.fail("datasets.list", status=400, reason="invalid")
    keep.scan()
    (lead,) = web.api("/overview")["findings"]
    assert (lead["kind"], lead["key"], lead["change"]) == ("job_failed", "c", None)
    assert 'href="/admin#history">The runs' in web.page("/")
    assert "or more. To see who" in words(web.page("/"))
    assert "Needs exports" in words(web.page("/admin"))
    home.connect(extra="filtr = always")
    admin = words(web.page("/admin"))
    assert "filtr is not a setting" in admin and "Needs" not in admin


def test_until_includes_the_day_or_minute_that_it_names(incident, leads):
    web, change = incident.web, leads["broke", "customers"]["change"]
    time = incident.keep.change(change["id"]).time
    for form in ("%Y-%m-%d", "%Y-%m-%d %H:%M UTC", "%Y-%m-%d %H:%M", "%A, %Y-%m-%d", "%a %d %b %H:%M UTC"):
        for until, shown in ((time, True), (time - timedelta(days=1), False)):
            since = (until - timedelta(days=0 if shown else 1)).strftime(form)
            page = web.get(
                "/changes", params={"since": since, "until": until.strftime(form), "breaking": "true"}
            )
            assert (f'"/changes/{change["id"]}"' in page.text) is shown, form
            twin = web.api(page.url.removeprefix(web.url))
            assert (change["id"] in [one["id"] for one in twin["changes"]]) is shown, form
    # To the twin, a date is what it is to the command.
    day = f"{time:%Y-%m-%d}"
    assert web.api("/changes", until=day, limit=500)["changes"] == jsonable(incident.keep.changes(until=day))


@pytest.mark.parametrize(
    ("address", "said"),
    [
        ("/changes?since=1d&until=7d", "Since: It is later than Until."),
        ("/changes?until=soon", "Until: “soon” is not a time."),
        ("/changes?since=2026-02-30", "Since: “2026-02-30” is not a time."),
        ("/changes?after=99999", "After 99999: This catalog"),
        ("/cost?since=2999-01-01", "Since: It is not in the past."),
        ("/cost?unread=often", "Unread for: “often” is not a time."),
        ("/cost?by=team", "By: It cannot be 'team'."),
        ("/cost?by=user&unread=3d", "Unread for: It lists tables."),
    ],
)
def test_a_forms_error_names_its_field(incident, address, said):
    page = words(incident.web.page(address, 400))
    assert said in page and not re.search("--(since|until|after|by|unread)", page)


@pytest.mark.parametrize(
    ("address", "status", "link"),
    [
        ("/tables/c/shop/order", 404, "/tables/c/shop/orders"),
        ("/tables/c/shop/customers/tier", 404, "/changes?prefix=c%2Fshop%2Fcustomers&breaking=True"),
        ("/browse/c/shoq", 404, "/browse/c/shop"),
        ("/changes?prefix=c/shop/order&limit=5", 400, "/changes?limit=5&prefix=c%2Fshop%2Forders"),
        ("/cost?prefix=c/shop/order", 400, "/cost?prefix=c%2Fshop%2Forders"),
        ("/changes/99999", 404, "/changes?prefix=&breaking=False"),
        ("/changes/0", 404, "/changes?prefix=&breaking=False"),
    ],
)
def test_a_suggestion_is_a_link(incident, address, status, link):
    assert link in links(incident.web.page(address, status))
    incident.web.page(link)


def test_search_leads_to_datasets_and_to_removals(incident, leads):
    for query, finding in (("coupons", ("broke", "coupons")), ("customers tier", ("broke", "customers"))):
        assert f"/changes/{leads[finding]['change']['id']}" in links(incident.web.page("/search", q=query))
    assert "/browse/c/old" in links(incident.web.page("/search", q="old"))


@pytest.mark.parametrize(
    "asked",
    [{}, {"by": "user"}, {"by": "tool", "prefix": "c/shop/customers"}, {"prefix": "c/old", "unread": "30d"}],
)
def test_the_costs_twin_is_the_command(incident, asked):
    asked = asked | {"since": f"{incident.keep.now() - timedelta(days=20):%Y-%m-%d}"}
    wanted, served = jsonable(incident.keep.cost(**asked)), incident.web.api("/cost", **asked)
    assert {key: served[key] for key in wanted} == wanted and wanted["costs"]
    page = words(incident.web.page("/cost", **asked))
    notes = [re.sub(r"T(\d\d:\d\d):\d\dZ", r" \1 UTC", note) for note in wanted["notes"]]
    assert all(note.replace("`", "") in page for note in notes)


def test_the_cost_page_has_each_ones_dollars(incident):
    page = words(incident.web.page("/cost"))
    for figure in (
        "bob@example.com$12.50",
        "ann@example.com$6.25",
        "Looker$6.25",
        "c/shop/promo$12.50",
        "$18.75",
    ):
        assert figure in page
    found = incident.web.api("/cost", by="user", find="ANN")
    assert ([one["key"] for one in found["costs"]], found["compute"]) == (["ann@example.com"], "18.75")


def test_a_narrow_prefix_has_its_rows_of_the_whole(incident):
    whole = incident.keep.cost().costs
    for prefix in ("c/shop", "c/bi", "c/shop/customers"):
        wanted = tuple(one for one in whole if f"{one.key}/".startswith(f"{prefix}/"))
        assert incident.keep.cost(prefix).costs == wanted != ()
