"""Dollars, and the claim that no job has read a table."""

from datetime import timedelta
from decimal import Decimal

import pytest

from bqkeep import NotFoundError, SettingsError
from tests.support.catalog import UNPACED, clean_scan

SHOP = "acme-shop"
GIB, TIB = 2**30, 2**40


def dollars(report, what):
    return {one.key: getattr(one, what) for one in report.costs if getattr(one, what)}


def add_old(sandbox, name, size=GIB, **more):
    created = sandbox.now() - timedelta(days=100)
    sandbox.add_table(f"{SHOP}.{name}", claimed_rows=1, claimed_bytes=size, creationTime=created, **more)


def test_storage_goes_by_the_billing_model_and_compute_is_unknown_until_read(keep, sandbox, home):
    sandbox.add_dataset(f"{SHOP}.packed", storageBillingModel="PHYSICAL")
    physical = {"numTotalPhysicalBytes": str(30 * GIB), "numLongTermPhysicalBytes": str(10 * GIB)}
    add_old(sandbox, "packed.t", 100 * GIB, **physical)
    add_old(sandbox, "plain.t", 100 * GIB, **physical)
    clean_scan(keep)
    report = keep.cost()
    assert dollars(report, "storage") == {"c/plain/t": 2, "c/packed/t": 1}
    assert (report.compute, report.problems) == (None, ())
    home.connect(extra="prices { logical_gib = 0.5, physical_gib_long_term = 0 }")
    assert dollars(keep.cost(), "storage") == {"c/plain/t": 50, "c/packed/t": Decimal("0.8")}


def test_each_dollar_is_counted_once_though_connections_overlap(keep, job, sandbox, home):
    add_old(sandbox, "d.large", 3 * GIB)
    add_old(sandbox, "d.small", GIB)
    home.connect("twin", extra=UNPACED)
    keep.scan()
    dbt = {"labels": {"dbt_invocation_id": "1"}, "user": "dbt@example.com"}
    job("BEGIN END", kind="SCRIPT", total_bytes_billed=TIB, **dbt)
    job("INSERT d.t SELECT * FROM d.a", ["d.a"], "d.t", "INSERT", total_bytes_billed=TIB, **dbt)
    job("SELECT 1 FROM d.large, d.small", ["d.large", "d.small"], total_bytes_billed=4 * TIB)
    job("SELECT id FROM d.v", ["d.t"], total_bytes_billed=TIB, reservation_id="r", total_slot_ms=36 * 10**7)
    job("SELECT 1 FROM gone.t", ["gone.t"], total_bytes_billed=TIB)
    job("SELECT x FROM d.a", ["d.a"], total_bytes_billed=TIB, error_result={"reason": "invalidQuery"})
    job("SELECT x FROM d.b", ["d.b"], total_bytes_billed=None)
    job("SELECT x FROM d.c", ["d.c"], at=sandbox.now() - timedelta(days=9), total_bytes_billed=TIB)
    keep.usage()
    report = keep.cost(since="7d")
    assert dollars(report, "compute") == {
        "c/d/large": 18.75,
        "c/d/t": 12.25,
        "c/d/small": 6.25,
        "(other)": 6.25,
    }
    assert (report.compute, report.storage) == (43.5, Decimal("0.08"))
    assert any("hides the bytes of 1 job," in note for note in report.notes)
    assert dollars(keep.cost(by="user"), "compute") == {"ann@example.com": 43.5, "dbt@example.com": 6.25}
    assert dollars(keep.cost("twin/d/t", by="tool"), "compute") == {"dbt": 6.25, "(none)": 6}
    assert [keep.cost(code).compute for code in ("c", "twin")] == [49.75, 49.75]


def test_unread_never_lists_a_young_table_or_one_that_a_gap_could_hide(keep, job, sandbox, home, calendar):
    for name in ("idle", "read", "once"):
        add_old(sandbox, f"d.{name}")
    clean_scan(keep)
    job("SELECT id FROM d.read", cache_hit=True)
    job("SELECT id FROM d.once", ["d.once"], at=sandbox.now() - timedelta(days=20))
    job("DELETE d.idle WHERE TRUE", ["d.idle"], "d.idle", "DELETE")

    def unread(age):
        report = keep.cost(unread=age)
        return [one.key for one in report.costs], [problem.code for problem in report.problems]

    assert unread("30d") == ([], ["usage_not_read"])
    keep.usage()
    assert unread("30d") == (["c/d/idle"], [])
    assert unread("10d") == (["c/d/idle", "c/d/once"], [])
    assert unread("60d") == ([], ["usage_incomplete"])
    home.connect(extra='usage.projects = ["acme-bi"]')
    assert unread("10d") == ([], ["usage_not_read"])
    home.connect(extra="filter = \"table != 'x'\"")
    assert unread("10d") == ([], ["usage_incomplete"])
    home.connect()
    result = home.run("cost", "--unread", "30d")
    assert (result.code, result.stdout.split("\n")[1].split()) == (0, ["c/d/idle", "$0.02", "$0.00"])
    calendar.offset = timedelta(days=3)
    assert unread("10d") == ([], ["usage_incomplete"])


def test_estimates_use_the_connections_prices(keep, sandbox, home, tmp_path):
    sandbox.add_table(f"{SHOP}.d.t", rows=[{"id": 1}], claimed_rows=10**9, claimed_bytes=TIB)
    clean_scan(keep)

    def estimates():
        export = keep.export("d.t", to=tmp_path / "copy", dry_run=True, max_bytes=0)
        return export.estimated_cost, keep.profile("c/d/t", dry_run=True).plans[0].estimated_dollars

    assert all(estimates())
    home.connect(extra="prices { query_tib = 0, read_tib = 2, egress_gib = 0 }")
    assert estimates() == (2, 0)


def test_bad_questions_are_refused(keep):
    with pytest.raises(NotFoundError):
        keep.cost("c/typo")
    for options in ({"by": "team"}, {"by": "user", "unread": "9d"}, {"unread": "0d"}):
        with pytest.raises(SettingsError):
            keep.cost(**options)


def test_unread_counts_the_rebuilds_and_claims_nothing_of_a_running_job(keep, job, sandbox):
    add_old(sandbox, "d.big", 10 * GIB)
    add_old(sandbox, "d.fed")
    view = {"query": f"SELECT SUM(x) x FROM `{SHOP}.d.a`"}
    add_old(sandbox, "d.sums", type="MATERIALIZED_VIEW", materializedView=view)
    clean_scan(keep)
    job("INSERT d.fed (id) VALUES (1)", [], "d.fed", "INSERT", total_bytes_billed=1024 * GIB)
    began = sandbox.now() - timedelta(hours=5)
    job("SELECT id FROM d.big", at=began, state="RUNNING")
    keep.usage()
    report = keep.cost(unread="30d")
    assert [one.key for one in report.costs] == ["c/d/fed", "c/d/big"]
    assert f"up to {began:%Y-%m-%dT%H:%M:%S}Z" in report.notes[0]
