"""The guides that make, read, restore and erase from a copy."""

import io
import json
import re
from datetime import timedelta

import boto3
import pyarrow.parquet as pq
import pytest
import sqlglot
from google.auth.credentials import AnonymousCredentials
from google.cloud import bigquery

from tests.shipped import hosts
from tests.shipped.guides.shop import CUSTOMERS, GA4, ORDERS, orders
from tests.shipped.user import PROJECT

pytestmark = pytest.mark.guide


def in_order(rows):
    return sorted(rows, key=str)


def test_ga4_to_s3(shop, earlier, amazon, follow, tmp_path):
    def copied(night):
        folder = amazon.download(tmp_path / night, f"ga4/{GA4.replace('.', '/')}/events.shards")
        counts = pq.read_table(folder)["event_date"].value_counts().to_pylist()
        return {one["values"]: one["counts"] for one in counts}

    for day in (1, 2, 3):
        shop.add_events(day, 1000)
    shop.add_events(4, 300, stem="events_intraday")
    with follow("ga4-to-s3") as guide:
        guide.write("exports")
        guide.run("--dry-run")
        assert amazon.keys() == []
        guide.run("bqkeep export")
        assert copied("first") == {"20260301": 1000, "20260302": 1000, "20260303": 1000}

        shop.box.drop_table(f"{GA4}.events_intraday_20260304")
        shop.add_events(4, 1000)
        shop.add_events(2, 1040)
        guide.run("bqkeep export")
        assert copied("second") == {"20260301": 1000, "20260302": 1040, "20260303": 1000, "20260304": 1000}
        guide.run("bqkeep verify")

        shop.add_events(5, 900)
        shop.box.drop_table(f"{GA4}.events_20260301")
        *_, line = guide.take("* * *").text.split(maxsplit=5)
        assert guide.terminal.run(line, guide.terminal.bare) == (0, "")
        assert copied("third") == copied("second") | {"20260305": 900}


def test_back_up_and_restore(shop, earlier, amazon, follow):
    shop.add_sales()
    box = shop.box
    reader = {"role": "READER", "userByEmail": "analyst@example.com"}
    box.update_dataset(f"{PROJECT}.shop", access=[{"role": "OWNER", "specialGroup": "projectOwners"}, reader])
    before = {table: in_order(box.rows(table)) for table in (CUSTOMERS, ORDERS)}
    with follow("backup") as guide:
        guide.run("gcloud iam roles create")
        guide.write("exports")
        guide.run("bqkeep export")
        guide.run("drill.json")
        assert in_order(box.rows(f"{PROJECT}.drill.orders")) == before[ORDERS]
        guide.run("bq rm")
        assert "drill" not in box.project(PROJECT).datasets

        box.delete(ORDERS, lambda order: order["customer_id"] >= 10, move_partition_time=True)
        guide.run("bqkeep versions")
        guide.run("--replace")
        assert in_order(box.rows(ORDERS)) == before[ORDERS]

        # The next night's export has the mended table.
        assert guide.terminal.run("bqkeep export")[0] == 0
        for dataset in ("shop", "reporting"):
            box.drop_dataset(f"{PROJECT}.{dataset}")
        (guide.terminal.home / ".local").rename(guide.terminal.home / "lost")
        guide.run("--access")
        assert {table: in_order(box.rows(table)) for table in before} == before
        assert box.exists(f"{PROJECT}.reporting.revenue_by_tier")
        assert len(box.readable("analyst@example.com", ORDERS)) == 300


def test_query_a_copy(shop, earlier, amazon, readers, follow, monkeypatch):
    def add(day, schema, count, **row):
        shop.box.add_table(f"{PROJECT}.app.events_2026030{day}", schema, [row] * count)

    add(1, "user_id INT64, device STRUCT<os STRING>", 100, user_id=7, device={"os": "ios"})
    add(2, "user_id INT64, device STRUCT<os STRING>", 100, user_id=7, device={"os": "ios"})
    drifted = "user_id STRING, device STRUCT<os STRING, model STRING>"
    add(3, drifted, 100, user_id="u-7", device={"os": "ios", "model": "tablet"})
    with follow("query") as guide:
        guide.run("bqkeep export")
        guide.query("iceberg_scan")
        guide.query("read_parquet")

        guide.run("--glue-database")
        shop.box.delete(f"{PROJECT}.app.events_20260302", lambda _: True)
        for place in ("copy", f"{amazon.url}/bigquery"):
            assert guide.terminal.run(f"bqkeep export 'app.events_*' --to {place}")[0] == 0
        guide.run("bqkeep versions")
        guide.query("snapshot_from_id")
        guide.query("snapshot_id")

        # Athena cannot run here. DuckDB runs its queries on the metadata that Glue's table points at.
        monkeypatch.setenv("AWS_ENDPOINT_URL", amazon.server.url)
        glue, counts = boto3.client("glue", hosts.REGION), []
        for query in sqlglot.parse(guide.take("FOR VERSION AS OF").text, "athena"):
            table = query.find(sqlglot.exp.Table)
            found = glue.get_table(DatabaseName=table.db, Name=table.name)["Table"]["Parameters"]
            version = table.args.get("version")
            # Trino's Iceberg connector refuses an INTEGER, which a small number is.
            assert not version or version.expression.is_type("bigint")
            at = f", snapshot_from_id => {version.expression}" if version else ""
            scan = sqlglot.parse_one(f"FROM iceberg_scan('{found['metadata_location']}'{at})", "duckdb")
            table.replace(scan.find(sqlglot.exp.Table))
            counts.append([row["events"] for row in readers.sql(query.sql("duckdb"))])
        assert counts == [[100, 100], [300]]


def test_erase_a_person(shop, earlier, amazon, follow, monkeypatch):
    def traces():
        """Their rows in any Parquet file of the bucket, and any object that spells their address."""
        files = {key: amazon.read(key) for key in amazon.keys("bigquery/")}
        tables = [pq.read_table(io.BytesIO(data)) for data in files.values() if data.startswith(b"PAR1")]
        assert tables
        rows = [row for table in tables for row in table.to_pylist() if row["customer_id"] == 42]
        return rows + [key for key, data in files.items() if b"customer42@" in data]

    box, url = shop.box, f"{amazon.url}/bigquery"
    shop.ago = timedelta(days=1)
    shop.add_sales()
    earlier.scan()
    monkeypatch.setenv("AWS_ENDPOINT_URL", amazon.server.url)
    earlier.export(dataset="shop", to=url)
    box.append(ORDERS, orders(3)[:1])
    earlier.export(dataset="shop", to=url)
    assert traces()
    with follow("erase-a-person") as guide:
        guide.run("bqkeep search")
        guide.run("bq query")
        box.require_auth = False
        client = bigquery.Client(
            PROJECT, AnonymousCredentials(), client_options={"api_endpoint": box.rest_url}
        )
        while guide.calls:
            *command, sql = guide.calls.pop()
            assert command == ["bq", "query", "--use_legacy_sql=false"]
            assert client.query(sql).result().num_dml_affected_rows
        box.require_auth = True
        box.calls.clear()

        guide.write("42")
        guide.run("--dry-run")
        assert traces()
        guide.run("receipt.json")
        assert traces() == []
        receipt = json.loads(guide.terminal.path("receipt.json").read_text())
        assert not re.search(r"\b42\b", json.dumps(receipt | {"time": None}))

        box.append(ORDERS, orders(4))
        guide.run("bqkeep export")
        assert traces() == []
        guide.run("--lift")
