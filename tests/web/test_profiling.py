"""Profiling a table from its page."""

import pytest

from bqkeep.api.estimates import estimate_of
from bqkeep.config.connection import Connection
from bqkeep.model.profiles import PlannedProfile, ProfileReport
from tests.support.catalog import UNPACED
from tests.web.test_safety import ACCESS, ADMIN, bearer, code_of

KEY = "c/shop/people 表"
MIB = 2**20
TAG = {"names": ["projects/p/locations/us/taxonomies/1/policyTags/2"]}
SAMPLED = UNPACED + "fingerprint.sampling_amount = 20\n"


def people(count):
    return [{"id": n, "name": f"person {n}", "ssn": f"ssn {n % 2}"} for n in range(count)]


@pytest.fixture
def shop(sandbox, home, keep):
    schema = [
        {"name": "id", "type": "INT64"},
        {"name": "name", "type": "STRING"},
        {"name": "ssn", "type": "STRING", "policyTags": TAG},
    ]
    sandbox.add_table("acme-shop.shop.people 表", schema, people(100))
    sandbox.add_table("acme-shop.shop.people 表2", schema, people(3))
    home.connect(extra=SAMPLED)
    assert not keep.scan().problems


def test_the_estimate_is_the_dry_run_and_the_run_keeps_to_the_commands_rules(
    shop, home, keep, start, eventually
):
    web = start()
    # A field's key must not pass for asking for a protected column by name.
    estimate = web.api(f"/profile/{KEY}/ssn")
    assert [estimate["plan"]] == home.json("profile", KEY, "--dry-run")["plans"]
    assert (estimate["plan"]["estimated_bytes"], estimate["caps"][0]["bytes"]) == (10 * MIB, 20 * MIB)
    assert len(keep.runs(9)) == 1
    assert web.post(f"/api/v1/profile/{KEY}/ssn", json={"max_bytes_billed": 20 * MIB}).status_code == 202
    eventually(web.idle)
    profile = keep.show(KEY).profile
    assert (profile.sql, profile.bytes_billed, profile.left_out) == (
        estimate["plan"]["sql"],
        10 * MIB,
        ("ssn",),
    )
    assert "person " not in str(profile) and keep.show(KEY + "2").profile is None
    again = web.api(f"/profile/{KEY}")
    assert (again["unchanged"], again["caps"]) == (True, [])
    assert "has not changed" in web.page(f"/profile/{KEY}")
    assert "Run the profile" in web.page(f"/profile/{KEY}", full="true")


def test_a_table_that_outgrew_its_estimate_is_not_billed(shop, sandbox, keep, start):
    (cap,) = start().api(f"/profile/{KEY}2")["caps"]
    assert cap == {"bytes": 0, "dollars": 0}
    sandbox.replace("acme-shop.shop.people 表2", people(100))
    keep.run_profile(KEY + "2", cap["bytes"], False, lambda _: None)
    (run,) = keep.runs(1)
    assert (run.summary["bytes_billed"], [one.code for one in run.problems]) == (0, ["over_budget"])
    assert keep.show(KEY + "2").profile is None and keep.health().ok


def test_what_cannot_be_run_is_refused_at_once(shop, sandbox, home, start):
    home.connect(extra=SAMPLED + "profile.max_bytes_billed = 1MB")
    web = start()
    page = web.page(f"/profile/{KEY}")
    assert "over the connection's budget" in page and "Run the profile" not in page
    for key, cap, answer in (
        (KEY, 10 * MIB, (400, "over_budget")),
        (KEY, -1, (400, "bad_request")),
        (KEY, None, (400, "bad_request")),
        ("c/shop", 0, (400, "bad_arguments")),
        ("c/shop/nothing", 0, (404, "not_found")),
        ("c", 0, (404, "not_found")),
    ):
        assert code_of(web.post(f"/api/v1/profile/{key}", json={"max_bytes_billed": cap})) == answer
    with sandbox.deny("*", on="acme-shop"):
        denied = web.api(f"/profile/{KEY}")
    assert (denied["caps"], denied["problems"][0]["code"]) == ([], "access_denied")
    assert web.idle()


def test_a_reader_causes_no_call_to_google(shop, sandbox, start, monkeypatch):
    monkeypatch.setenv("BQKEEP_ACCESS_TOKEN", ACCESS)
    monkeypatch.setenv("BQKEEP_ADMIN_TOKEN", ADMIN)
    web, calls = start(), sandbox.count()
    web.submit("/login", token=ACCESS)
    assert "takes the admin token" in web.page(f"/profile/{KEY}", 403)
    web.api(f"/profile/{KEY}", 403)
    assert web.submit(f"/profile/{KEY}", max_bytes_billed=0).status_code == 403
    assert web.post(f"/api/v1/profile/{KEY}", json={"max_bytes_billed": 0}).status_code == 403
    assert web.idle() and sandbox.count() == calls
    assert web.get(f"/api/v1/profile/{KEY}", headers=bearer(ADMIN)).ok and sandbox.count() > calls


@pytest.mark.parametrize(
    ("estimated", "caps"),
    [(4 * 10**9, [5 * 10**9]), (99 * 10**9, [10**11]), (None, [2**30, 10 * 2**30, 10**11])],
)
def test_caps_stay_near_the_estimate_and_within_the_budget(estate, estimated, caps):
    plan = PlannedProfile("c/shop/orders", "", (), None, "rows", "", estimated, None)
    dry_run = ProfileReport(True, (), (plan,), (), 0, 0, (), ())
    estimate = estimate_of(estate.keep.show(plan.key), False, Connection("c", "c", "acme-shop"), dry_run)
    assert [cap.bytes for cap in estimate.caps] == caps
