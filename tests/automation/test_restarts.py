"""The schedule across restarts, and between servers."""

import threading
from datetime import UTC, datetime, timedelta

import pytest

from bqkeep.web.server import serving
from tests.automation.test_runs import automate
from tests.support.catalog import UNPACED
from tests.web.client import Client

EXPORTING = UNPACED + "exports = [{dataset = shop, to = copy}]\n"


@pytest.fixture(autouse=True)
def estate(sandbox, home, keep):
    sandbox.add_table("acme-shop.shop.orders", "id INT64", [{"id": 1}])
    home.connect(extra=EXPORTING)


def once_soon(home, setting):
    soon = datetime.now(UTC) + timedelta(seconds=4)
    automate(home, f'{setting} = "{soon:%S %M %H %d %m ? %Y}"')


@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "then"),
    [
        ("storage.createReadSession", ["scan done", "export interrupted", "export done"]),
        ("tables.list", ["scan interrupted", "scan done", "export done"]),
    ],
)
def test_the_first_scheduled_runs_are_taken_up_after_a_restart(sandbox, home, start, eventually, call, then):
    reached, released = threading.Event(), threading.Event()
    sandbox.before(call, lambda _: (reached.set(), released.wait(90)), times=1)
    with serving(home.path):
        once_soon(home, "launch-inventory")
        assert reached.wait(90)
    released.set()
    with serving(home.path) as server, Client(server) as web:
        eventually(web.idle)
        assert [f"{job} {outcome}" for job, _, outcome in web.outcomes()] == then
    # What is done, and a connection that is newer than the appointment, are owed nothing.
    home.connect("new", extra=EXPORTING)
    assert start(schedule=True).idle()


@pytest.mark.slow
def test_an_export_by_hand_does_not_cancel_the_catch_up(home, keep, calendar, start, eventually):
    keep.scan()
    calendar.offset = timedelta(days=-3)
    keep.export()
    calendar.offset = timedelta()
    keep.export("shop.orders", to=home.path / "by-hand")
    web = start(schedule=True)
    eventually(web.idle)
    assert [run.is_one_off for run in keep.runs(9) if run.job == "export"] == [False, True, False]


@pytest.mark.slow
def test_mending_a_file_catches_up_what_it_stopped(home, keep, calendar, start, eventually):
    calendar.offset = timedelta(days=-3)
    keep.scan()
    calendar.offset = timedelta()
    home.connect(extra="{{{")
    keep.run("scan")
    web = start(schedule=True)
    assert not web.get("/healthz").json()["ok"]
    home.connect(extra=UNPACED)
    eventually(lambda: [outcome for *_, outcome in web.outcomes()] == ["done", "failed", "done"])
    assert web.get("/healthz").json()["ok"]


@pytest.mark.slow
def test_of_two_servers_one_keeps_the_schedule_until_it_is_killed(home, start, eventually):
    home.connect(extra=UNPACED)
    first = home.spawn("serve", "--port", 0)
    assert "http://" in first.stdout.readline()
    second = start(schedule=True)
    assert "Another server on this home keeps the schedule" in second.page("/admin")
    once_soon(home, "launch-inventory")
    eventually(lambda: ("scan", "c", "done") in second.outcomes())
    assert second.idle() and len(second.outcomes()) == 1
    first.kill()
    eventually(lambda: not second.api("/admin")["standby"])
    assert second.idle()
    once_soon(home, "launch-inventory")
    eventually(lambda: second.outcomes() == [("scan", "c", "done")] * 2)


def test_a_schedule_that_cannot_be_locked_is_not_healthy(home, start, eventually):
    (home.path / "schedule.lock").mkdir()
    web = start(schedule=True)
    assert web.api("/admin")["problems"][0]["code"] == "schedule_not_kept"
    assert not web.get("/healthz").json()["ok"]
    (home.path / "schedule.lock").rmdir()
    eventually(lambda: web.get("/healthz").json()["ok"])
