"""What `changes`, `--at` and the timeline say."""

from datetime import timedelta

import pytest

from bqkeep import NotFoundError
from tests.support.catalog import clean_scan, keys

P = "acme-shop"
T = f"{P}.shop.orders"


@pytest.fixture
def news(sandbox, keep, calendar):
    """Scans, and returns what that scan found as {kind: (breaking, details)}."""
    sandbox.add_table(T, "id INT64 NOT NULL, item STRUCT<sku STRING, size STRUCT<cm INT64>>", [{"id": 1}])
    clean_scan(keep)

    def scan():
        since = calendar()
        clean_scan(keep)
        return {
            change.kind: (change.breaking, [(d.what, d.path, d.before, d.after) for d in change.details])
            for change in keep.changes(since=since)
        }

    return scan


def test_growth(sandbox, keep, news):
    before = int(sandbox.resource(T)["numBytes"])
    sandbox.append(T, [{"id": 2}])
    after = int(sandbox.resource(T)["numBytes"])
    assert news() == {"data": (False, [("rows", None, 1, 2), ("bytes", None, before, after)])}
    assert keep.changes()[0].source_time == keep.show(T).modified


def test_a_rewrite_of_the_same_size_is_data(sandbox, news):
    sandbox.replace(T, [{"id": 7}])
    assert [detail[0] for detail in news()["data"][1]] == ["modified"]


def test_a_nested_field_removed_is_breaking(sandbox, news):
    sandbox.update(T, "id INT64, item STRUCT<sku STRING, size STRUCT<mm INT64>>")
    assert news() == {
        "schema": (
            True,
            [
                ("field_removed", "item.size.cm", "INT64", None),
                ("field_mode", "id", "REQUIRED", "NULLABLE"),
                ("field_added", "item.size.mm", None, "INT64"),
            ],
        )
    }


def test_metadata_alone_is_not_data(sandbox, news):
    sandbox.update(
        T, description="Orders", labels={"tier": "core"}, tableConstraints={"primaryKey": {"columns": ["id"]}}
    )
    details = [
        ("description", None, None, "Orders"),
        ("primary_key", None, [], ["id"]),
        ("labels", "tier", None, "core"),
    ]
    assert news() == {"metadata": (False, details)}


def test_a_table_made_again_with_another_type_and_partitioning(sandbox, news):
    sandbox.add_table(
        T,
        "id STRING NOT NULL, item STRUCT<sku STRING, size STRUCT<cm INT64>>",
        timePartitioning={"type": "DAY"},
    )
    found = news()
    assert sorted(found) == ["metadata", "recreated", "schema"]
    assert found["schema"] == (True, [("field_retyped", "id", "INT64", "STRING")])
    assert found["metadata"][1][0][3]["type"] == "DAY"
    assert ("rows", None, 1, 0) in found["recreated"][1]


def test_view_sql(sandbox, news):
    sandbox.add_view(f"{P}.shop.v", "SELECT 1 AS id")
    assert list(news()) == ["created"]
    sandbox.update(f"{P}.shop.v", view={"query": "SELECT 2 AS id", "useLegacySql": False})
    assert news() == {"metadata": (False, [("view_sql", None, "SELECT 1 AS id", "SELECT 2 AS id")])}


def test_shards_that_come_go_or_are_rewritten_are_data(sandbox, news):
    for day in (1, 2, 3):
        sandbox.add_table(f"{P}.ga.e_2024010{day}", rows=[{"id": 1}])
    news()
    sandbox.drop_table(f"{P}.ga.e_20240101")
    sandbox.replace(f"{P}.ga.e_20240102", [{"id": 2}])
    sandbox.add_table(
        f"{P}.ga.e_20240104", rows=[{"id": 1}], expirationTime=sandbox.now() + timedelta(days=60)
    )
    details = [
        ("shard_removed", "e_20240101", 1, None),
        ("shard_rewritten", "e_20240102", 1, 1),
        ("shard_added", "e_20240104", None, 1),
    ]
    assert news() == {"data": (False, details)}


def test_a_deletion_lies_between_two_scans(sandbox, home, keep, calendar, news):
    first = keep.changes()[0].time
    before_second = calendar()
    news()
    before_third = calendar()
    sandbox.drop_table(T)
    news()
    change = home.json("changes", "--kind", "deleted")["changes"][0]
    seen = change["details"][0]
    assert (change["breaking"], change["source_time"], seen["after"]) == (True, None, change["time"])
    assert before_second.isoformat() < seen["before"] < before_third.isoformat()
    assert (
        keys(keep, at=first) == keys(keep, at=seen["before"]) == keys(keep, deleted=True) == ["c/shop/orders"]
    )
    assert keys(keep, at=change["time"]) == keys(keep, at=seen["before"], deleted=True) == []
    assert (keep.show(T).state, keep.show(T, at=first).state) == ("deleted", "ok")
    with pytest.raises(NotFoundError, match="had been dropped by that time"):
        keep.show(T, at=change["time"])
    sandbox.add_table(T)
    assert list(news()) == ["created"]
    assert (keys(keep, deleted=True), keys(keep, at=change["time"], deleted=True)) == ([], ["c/shop/orders"])
    assert [change.kind for change in keep.show(T).timeline] == ["created", "deleted", "created"]


def test_a_pipeline_can_stop_on_breaking_changes(sandbox, home, keep, news):
    sandbox.append(T, [{"id": 2}])
    news()
    assert home.json("changes", "--breaking", "--exit-code", "--since", "1d")["changes"] == []
    sandbox.update(T, "id INT64 NOT NULL")
    news()
    assert [
        c["kind"] for c in home.json("changes", "c/shop", "--breaking", "--exit-code", code=1)["changes"]
    ] == ["schema"]
    with pytest.raises(NotFoundError, match="Did you mean c/shop/orders"):
        keep.changes("c/shop/order")


def test_history_runs_forwards_when_the_clock_is_set_back(sandbox, keep, calendar, news):
    calendar.offset = timedelta(hours=-1)
    sandbox.append(T, [{"id": 2}])
    clean_scan(keep)
    grew, created = keep.changes()
    assert (grew.kind, keep.show(T, at=created.time).rows, keep.show(T, at=grew.time).rows) == ("data", 1, 2)


def test_a_pipeline_does_not_pass_on_a_catalog_that_was_never_scanned(home):
    assert "check --home" in home.json("changes", "--exit-code", code=2)["problems"][0]["remedy"]


def test_a_dataset_has_versions_too(sandbox, keep, calendar, news):
    before = calendar()
    sandbox.update_dataset(f"{P}.shop", description="The shop")
    assert news() == {"metadata": (False, [("description", None, None, "The shop")])}
    assert (keep.show("c/shop", at=before).description, keep.show("c/shop").description) == (None, "The shop")
