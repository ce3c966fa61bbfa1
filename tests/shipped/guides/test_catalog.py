"""The guides that work on the catalog."""

import re
import signal
from datetime import timedelta

import pyarrow.parquet as pq
import pytest
import requests

from tests.shipped.guides.shop import ORDERS, orders
from tests.shipped.user import PROJECT

pytestmark = pytest.mark.guide


def test_the_first_hour(shop, user, follow):
    shop.add_sales()
    for day in (1, 2, 3):
        shop.add_events(day, 1000)
    shop.ago = timedelta()
    shop.add_reads()
    with follow("first-hour") as guide:
        user.login_file.unlink()
        guide.run("pip install")
        guide.run("bqkeep check")
        guide.run("bqkeep scan")
        assert shop.box.bytes_billed == 0
        guide.run("bqkeep search")
        guide.run("bqkeep usage")
        shop.drop_loyalty_tier()
        guide.run("bqkeep changes")
        server, printed = guide.start("bqkeep serve")
        with requests.Session() as browser:
            first = browser.get(re.search(r"http://\S+", printed)[0], timeout=60)
        assert "loyalty_tier" in first.text
        server.send_signal(signal.SIGINT)
        assert server.wait(60) == 0


def test_the_morning_report(shop, earlier, slack, follow):
    shop.ago = timedelta(days=15)
    shop.add_sales()
    shop.box.add_table(f"{PROJECT}.playground.trial")
    for day in range(14, 0, -1):
        shop.ago = timedelta(days=day, hours=6)
        shop.box.append(ORDERS, orders(18 - day))
        shop.ago = timedelta(days=day)
        assert not earlier.scan().problems
    with follow("morning-report") as guide:
        shop.add_reads()
        shop.drop_loyalty_tier()
        shop.box.drop_table(f"{PROJECT}.playground.trial")
        guide.run("bqkeep report")
        guide.run("bqkeep changes")
        assert guide.write("report.notify").stat().st_mode & 0o777 == 0o600
        guide.run("--send")
        guide.shows(slack.pop())
        assert guide.terminal.run("bqkeep report --send")[0] == 0
        assert slack == []

        shop.box.append(ORDERS, orders(18))
        guide.run("--send")
        guide.shows(slack.pop())
        assert slack == []


def test_what_to_delete(shop, earlier, amazon, follow):
    shop.add_sales()
    old = f"{PROJECT}.archive.orders_2019"
    shop.box.add_table(old, "order_id INT64", [{"order_id": n} for n in range(500)], claimed_bytes=4 * 10**11)
    shop.box.add_table(f"{PROJECT}.archive.clicks", claimed_rows=10**9, claimed_bytes=3 * 10**12)
    shop.box.add_view(f"{PROJECT}.reporting.old_clicks", f"SELECT id FROM `{PROJECT}.archive.clicks`")
    before = shop.box.rows(old)
    with follow("what-to-delete") as guide:
        shop.add_reads()
        guide.run("bqkeep usage")
        guide.run("--unread")
        guide.run("bqkeep lineage")
        guide.run("--dry-run")
        guide.run("bq rm")
        assert not shop.box.exists(old)
        kept = amazon.download(guide.terminal.home / "read", f"archive/{PROJECT}/archive/orders_2019")
        assert pq.read_table(kept).to_pylist() == before
        guide.run("bqkeep restore")
        assert shop.box.rows(old) == before
        guide.run("--by")
