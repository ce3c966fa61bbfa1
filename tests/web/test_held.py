"""What the pages hold in memory follows the catalog, the settings and the clock."""

import threading
from datetime import timedelta

import pytest

from bqkeep import Keep
from bqkeep.api.held import HeldAnswers
from tests.support.catalog import UNPACED, clean_scan

P = "acme-shop"


def found(keep):
    return [(one.kind, one.key) for one in keep.overview().findings]


def test_the_report_follows_another_processes_scan_the_settings_and_the_clock(sandbox, home, keep, calendar):
    sandbox.add_table(f"{P}.shop.gone")
    sandbox.add_table(f"{P}.shop.promo", expirationTime=sandbox.now() + timedelta(days=7, hours=1))
    sandbox.add_view(f"{P}.shop.reader", f"SELECT * FROM `{P}.shop.promo`")
    included = home.path / "ignored.inc"
    included.write_text("")
    home.connect(extra=f'{UNPACED}include "{included}"')
    clean_scan(keep)
    with Keep(home.path, clock=calendar) as served:
        assert found(served) == []
        assert served.held_report() is served.held_report()
        sandbox.drop_table(f"{P}.shop.gone")
        clean_scan(keep)
        assert found(served) == [("broke", "c/shop/gone")]
        included.write_text("report.ignore = \"table = 'gone'\"")
        assert found(served) == []
        calendar.offset += timedelta(hours=2)
        assert found(served) == [("expiring", "c/shop/promo")]
        (home.path / "connections" / "c.conf").write_text("{")
        served.warm()
        assert "c.conf" in served.overview().problems[0].object
        (home.path / "connections" / "c.conf").unlink()
        assert found(served) == []


def test_costs_follow_job_history_prices_and_the_clock(sandbox, home, keep, calendar):
    sandbox.add_table(f"{P}.shop.orders", "id INT64")
    clean_scan(keep)
    assert keep.held_cost().value.compute is None
    time = sandbox.now() - timedelta(days=29)
    sandbox.add_job(
        P, "a@example.com", "SELECT 1", time, reads=[f"{P}.shop.orders"], total_bytes_billed=2**40
    )
    keep.usage()
    assert keep.held_cost().value.compute == 6.25
    home.connect(extra=UNPACED + "prices.query_tib = 5")
    assert keep.held_cost().value.compute == 5
    calendar.offset += timedelta(days=2)
    assert keep.held_cost().value.compute == 0


def test_a_slow_answer_is_made_once_aside_while_the_one_before_is_marked(calendar):
    answers, release, made = HeldAnswers(calendar, 1, slow_seconds=0), threading.Event(), []

    def second():
        made.append(release.wait(60))
        return "second"

    answers.get("q", 1, lambda: "first", wait=False)
    for _ in range(2):
        held = answers.get("q", 2, second, wait=False)
        assert (held.value, held.outdated) == ("first", True)
    release.set()
    held = answers.get("q", 2, second, wait=True)
    assert (held.value, held.outdated, made) == ("second", False, [True])


def test_a_slow_answer_is_renewed_before_the_clock_outdates_it(calendar, eventually):
    answers = HeldAnswers(calendar, 1, slow_seconds=0)
    answers.get("q", 1, lambda: "first", wait=True)
    calendar.offset += timedelta(minutes=6)
    held = answers.get("q", 1, lambda: "second", wait=True)
    assert (held.value, held.outdated) == ("first", False)
    eventually(lambda: answers.get("q", 1, lambda: "second", wait=True).value == "second")
    calendar.offset += timedelta(minutes=16)
    assert answers.get("q", 1, lambda: "third", wait=True).value == "third"


def test_what_a_change_breaks_follows_later_scans_and_job_history(sandbox, keep):
    sandbox.add_table(f"{P}.shop.orders", "id INT64, total INT64")
    sandbox.add_view(f"{P}.shop.totals", f"SELECT total FROM `{P}.shop.orders`")
    clean_scan(keep)
    sandbox.add_job(
        P, "a@example.com", "SELECT total FROM shop.orders", sandbox.now(), reads=[f"{P}.shop.orders"]
    )
    sandbox.update(f"{P}.shop.orders", "id INT64")
    clean_scan(keep)

    def broken():
        (change,) = keep.changes("c/shop/orders", breaking=True)
        return change.breaks.tables, change.breaks.people

    assert broken() == (("c/shop/totals",), ())
    keep.usage()
    assert broken() == (("c/shop/totals",), ("a@example.com",))
    sandbox.drop_table(f"{P}.shop.totals")
    clean_scan(keep)
    assert broken() == ((), ("a@example.com",))


def test_a_failure_aside_does_not_leave_the_old_answer_standing(calendar, eventually):
    answers = HeldAnswers(calendar, 1, slow_seconds=0)
    answers.get("q", 1, lambda: 1, wait=False)
    with pytest.raises(ZeroDivisionError):
        eventually(lambda: not answers.get("q", 2, lambda: 1 / 0, wait=False).outdated)
