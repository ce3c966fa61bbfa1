"""The demo, which is also the one test that runs every job on one home."""

import json
import os
import pty
import re
import select
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from bqkeep import Keep
from bqkeep.cli.tour import Tour
from tests.web.client import Client

LEFT_OPEN = [
    ("exposed", "demo/backups"),
    ("broke", "demo/shop/customers"),
    ("broke", "demo/shop/coupons"),
    ("late", "demo/logistics/shipments"),
    ("expiring", "demo/marts/newsletter_audience"),
    ("surged", "demo/analytics/events_*"),
]


@pytest.fixture
def temporary(tmp_path):
    (tmp_path / "tmp").mkdir()
    return tmp_path / "tmp"


@contextmanager
def in_terminal(home, *args, **env):
    """The demo's process, and a function that reads its screen up to a pattern."""
    terminal, device = pty.openpty()
    process = home.start(["demo", *args], env, stdin=device, stdout=device, stderr=device)
    os.close(device)
    shown = bytearray()

    def read_until(pattern):
        while not (found := re.search(pattern, shown.decode(errors="replace"))):
            assert select.select([terminal], [], [], 120)[0], shown.decode(errors="replace")
            shown.extend(os.read(terminal, 65536))
        return found

    with os.fdopen(terminal):
        yield process, read_until


def assert_story(told):
    """One finding, its author, its reach, a verified restore, and the same figures as before."""
    before, broken, after = re.findall(r"orders +revenue\n +([\d,]+) +([\d,.]+)\n", told)
    assert before == after and int(broken[0].replace(",", "")) < int(before[0].replace(",", "")) / 4
    first, second = re.findall(r"\$ bqkeep report\n(.*?)\n\n", told, re.DOTALL)
    assert first.startswith("shrank      demo/shop/orders (new)") and "\n1 finding. Watching" in first
    assert second.startswith("No findings. Watching")
    assert "by data-retention@example.com with Airflow" in told
    assert "  demo/marts/customer_segments\n" in told
    assert re.search(r"acme-shop.shop.orders +TABLE +replaced +3 +[\d,]+ +yes", told)
    assert re.findall(r"^(\w+) +(demo/\S+)$", told.partition("Your turn")[2], re.MULTILINE) == LEFT_OPEN


def test_the_demo_does_what_it_tells(home):
    shutil.rmtree(home.path)
    result = home.run("demo")

    assert (result.code, result.stderr) == (0, "")
    assert "stand-in for BigQuery" in result.stdout and "bqkeep scan --project" in result.stdout
    assert_story(result.stdout)
    assert len(result.stdout.splitlines()) <= 4 * 24
    for path in (home.path, home.path / "connections" / "demo.conf"):
        assert path.stat().st_mode & 0o077 == 0
    with Keep(home.path) as keep:
        assert_every_page_has_its_data(keep)
    assert_job_history_answers(home)


def assert_every_page_has_its_data(keep):
    report = keep.report()
    assert [(finding.kind, finding.key) for finding in report.findings] == LEFT_OPEN
    orders = keep.show("demo/shop/orders")
    assert orders.key not in report.learning
    assert orders.profile.rows == orders.rows > keep.show(orders.key, at="2w").rows
    assert [table.key for table in keep.ls(deleted=True)] == ["demo/shop/coupons"]
    edit = keep.changes("demo/reporting/daily_revenue")[0]
    assert edit.by.principal == "finance-analyst@example.com"

    diamond = keep.lineage("demo/reporting/top_customer_share/share")
    assert {relative.key for relative in diamond.upstream} == {
        "demo/reporting/customer_value/revenue",
        "demo/reporting/daily_revenue/revenue",
        "demo/shop/orders/total",
    }
    copy = keep.home / "copy"
    assert [version.version for version in keep.versions(copy, "shop.orders").versions] == [4, 3, 2, 1]
    assert keep.verify(copy).ok


def assert_job_history_answers(home):
    """From the installed command, with the demo's stand-in gone."""
    (drop,) = home.json("changes", "demo/shop/customers", "--breaking")["changes"]
    assert drop["by"]["principal"] == "shop-migrations@example.com"
    assert set(drop["breaks"]["columns"]) == {
        "demo/marts/customer_segments/segment",
        "demo/reporting/customer_value/loyalty_tier",
        "demo/reporting/revenue_by_tier/loyalty_tier",
    }
    # The growth analyst reads the table too, but not that column.
    people = {f"{role}@example.com" for role in ("crm-manager", "dbt", "finance-analyst", "looker")}
    assert set(drop["breaks"]["people"]) == people

    unread = home.json("cost", "--unread", "30d")["costs"]
    # 3,100 GiB at the long-term price of a cent, and 420 GiB at two cents.
    assert {cost["key"]: float(cost["storage"]) for cost in unread[:2]} == {
        "demo/backups/old_clickstream": 31,
        "demo/marts/visits": 8.4,
    }
    assert not [cost for cost in unread if cost["key"].startswith("demo/shop/")]


@pytest.mark.slow
def test_the_story_is_the_same_on_a_sunday_at_midnight(tmp_path, capsys):
    offset = datetime.now(UTC) - datetime(2025, 3, 9, 23, 59, 57, tzinfo=UTC)
    with ExitStack() as resources:
        tour = Tour(tmp_path / "home", resources, lambda: datetime.now(UTC) - offset)
        tour.run()
    assert tour.problems == []
    assert_story(capsys.readouterr().out)


@pytest.mark.slow
def test_in_a_terminal_it_serves_a_live_shop_and_then_leaves_nothing(home, temporary):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        users = {
            "TMPDIR": temporary,
            "BQKEEP_HOME": home.path,
            "BQKEEP_ADMIN_TOKEN": "the-users-own-admin-token",
            "GOOGLE_APPLICATION_CREDENTIALS": home.path / "missing.json",
            "http_proxy": f"http://127.0.0.1:{proxy.getsockname()[1]}",
            "no_proxy": "",
        }
        with in_terminal(home, **users) as (process, read_until):
            link = read_until(r"Browse the catalog at (http://127\.0\.0\.1:\d+/\?token=\w+) ")[1]
            exports = read_until(r"(export BQKEEP_HOME=.*)\r")[1]
            restore = 'bqkeep restore "$BQKEEP_HOME/copy" shop.coupons --to acme-shop -c demo --json'
            other = subprocess.run(
                ["sh", "-c", f"{exports}; {restore}"],
                env=os.environ | {"http_proxy": users["http_proxy"], "no_proxy": ""},
                capture_output=True,
                check=True,
            )
            assert [one["rows"] for one in json.loads(other.stdout)["restored"] if one["verified"]] == [4]
            assert_jobs_run(link, Path(re.search(r"HOME=(\S+)", exports)[1]))
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
        assert not select.select([proxy], [], [], 0)[0]
    assert list(temporary.iterdir()) == []
    assert list(home.path.rglob("*")) == [home.path / "connections"]


def assert_jobs_run(link, folder):
    jobs = ["scan", "usage", "export", "profile", "publish"]
    with Client(link) as web, Keep(folder) as keep:
        assert web.idle()
        assert "Histogram" in web.page("/tables/demo/shop/orders")
        for job in jobs:
            assert web.run(job).ok
        while not web.idle():
            select.select([], [], [], 0.2)
        assert sorted(web.outcomes()[-len(jobs) :]) == sorted((job, "demo", "done") for job in jobs)
        assert "demo/shop/coupons" not in [finding.key for finding in keep.report().findings]
        assert keep.changes("demo/shop/orders")[-1].time < keep.now() - timedelta(weeks=2)


@pytest.mark.parametrize("given", [False, True])
def test_ctrl_c_in_the_story_leaves_nothing(home, temporary, given):
    args = ["--home", home.path] if given else []
    with in_terminal(home, *args, TMPDIR=temporary) as (process, read_until):
        read_until("two weeks")
        assert list((home.path if given else temporary).rglob("demo.conf"))
        process.send_signal(signal.SIGINT)
        read_until("Interrupted")
        assert process.wait(60) == 130
    assert list(temporary.iterdir()) == []
    assert list(home.path.rglob("*")) == [home.path / "connections"]


def test_the_demo_stays_out_of_a_home_in_use(home):
    file = home.connect(endpoints={})
    assert home.json("demo", code=2)["problems"][0]["code"] == "bad_home"
    assert [path for path in home.path.rglob("*") if path.is_file()] == [file]


def test_nor_does_it_follow_a_link_to_one(home, temporary):
    (home.path / "copy").symlink_to(temporary)
    assert home.json("demo", code=2)["problems"][0]["code"] == "bad_home"
