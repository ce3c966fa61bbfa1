"""Search finds what the pages show, and the likeliest first."""

import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from benchmarks.catalogs import build_catalog
from bqkeep import Keep
from tests.support.catalog import clean_scan

P = "acme-shop"


def first(keep, text):
    return keep.search(text, limit=1)[0]


def read(sandbox, table, times, days_ago=0):
    for n in range(times):
        when = sandbox.now() - timedelta(days=days_ago, minutes=30 + n)
        sandbox.add_job(P, "ann@example.com", f"SELECT 1 FROM {table}", when, reads=[f"{P}.{table}"])


def test_every_spelling_of_an_address(sandbox, keep):
    sandbox.add_dataset(f"{P}.shop", description="What the tills ring up", labels={"owner": "retail"})
    for name in ("shop.orders", "shop.orders_old", "shop.shop_orders", "crm.orders", "shop.c", "shop._"):
        sandbox.add_table(f"{P}.{name}", "total INT64, total_net INT64, ship STRUCT<zip STRING>")
    for day in (23, 24):
        sandbox.add_table(f"{P}.shop.events_202612{day}", "kind STRING")
    clean_scan(keep)
    spellings = {
        "c/shop/orders": (
            *("c/shop/orders", " c/shop/orders/ ", "shop/orders", "shop.orders", f"{P}:shop.orders"),
            *(f"{P}.shop.orders", f"`{P}.shop.orders`", f"`{P}`.`shop`.`orders`", f"[{P}:shop.orders]"),
            *("shop.orders$20261224", "shop.orders@-3600000", f"projects/{P}/datasets/shop/tables/orders"),
            f"//bigquery.googleapis.com/projects/{P}/datasets/shop/tables/orders",
        ),
        "c/shop/orders/total": ("c/shop/orders/total", f"{P}.shop.orders.TOTAL", "shop.orders.total"),
        "c/shop/orders/ship.zip": ("c/shop/orders/ship.zip", "shop.orders.ship.zip"),
        "c/shop/orders_old/total": ("orders_old.total",),
        "c/shop/orders_old/total_net": ("orders_old.total_n", "c/shop/orders_old/ne"),
        "c/shop": ("c/shop", "shop", "SHOP", f"{P}.shop", f"{P}:shop", "tills", "ring till", "retail"),
        "c/shop/events_*": (
            *("c/shop/events_*", f"`{P}.shop.events_*`", "events", "events_202612"),
            *("events_2026*", f"`{P}.shop.events_20*`", "shop.events_20261224*"),
        ),
        "c/shop/events_*/kind": ("c/shop/events_20261224/kind",),
        "c/shop/_": ("_",),
        "c/shop/shop_orders": ("shoporders", "sho porders"),
    }
    for key, texts in spellings.items():
        assert {text: first(keep, text).key for text in texts} == dict.fromkeys(texts, key)
    for text in ("events_20261224", "EVENTS_20261224", f"{P}.shop.events_20261224"):
        assert (first(keep, text).key, first(keep, text).shard) == ("c/shop/events_*", "events_20261224")
    dataset = first(keep, "tills")
    assert (dataset.kind, dataset.table, dataset.description) == ("dataset", None, "What the tills ring up")
    assert (
        keep.search("events_20261225") == keep.search("c/nowhere/orders") == keep.search("\ud800\x00") == []
    )
    sandbox.dataset(f"{P}.shop").properties["description"] = "Baskets"
    clean_scan(keep, full=True)
    assert (keep.search("tills"), first(keep, "basket").key) == ([], "c/shop")


def test_a_dropped_name_points_to_its_removal_until_it_comes_back(sandbox, keep, home):
    sandbox.add_table(f"{P}.shop.orders", "id INT64, coupon_code STRING, ship STRUCT<zip STRING, fax STRING>")
    for name in (
        "shop.legacy_carts",
        "shop.legacy_carts_v2",
        "trial.t",
        "shop.e_20260101",
        "shop.e_20260102",
    ):
        sandbox.add_table(f"{P}.{name}")
    clean_scan(keep)
    sandbox.update(f"{P}.shop.orders", "id INT64, ship STRUCT<zip STRING>")
    sandbox.drop_table(f"{P}.shop.legacy_carts")
    sandbox.drop_table(f"{P}.shop.e_20260101")
    sandbox.drop_dataset(f"{P}.trial")
    clean_scan(keep)
    removals = {change.id: (change.key, change.kind, change.time) for change in keep.changes()}
    for text, key, kind in (
        ("legacy_carts", "c/shop/legacy_carts", "deleted"),
        ("Legacy Carts", "c/shop/legacy_carts", "deleted"),
        (f"{P}.shop.legacy_carts", "c/shop/legacy_carts", "deleted"),
        ("coupon", "c/shop/orders/coupon_code", "schema"),
        ("c/shop/orders/coupon_code", "c/shop/orders/coupon_code", "schema"),
        ("orders fax", "c/shop/orders/ship.fax", "schema"),
        ("e_20260101", "c/shop/e_*", "data"),
        ("trial", "c/trial", "deleted"),
    ):
        found = first(keep, text)
        assert (found.key, removals[found.change]) == (key, (found.table or key, kind, found.deleted)), text
    assert [one.key for one in keep.search("legacy")] == ["c/shop/legacy_carts_v2", "c/shop/legacy_carts"]
    assert "(dropped, found missing 20" in home.run("search", "coupon").stdout
    sandbox.update(f"{P}.shop.orders", "id INT64, coupon_code STRING")
    sandbox.add_table(f"{P}.shop.legacy_carts")
    clean_scan(keep)
    assert [one.deleted for text in ("coupon", "legacy") for one in keep.search(text)] == [None] * 3
    assert first(keep, "fax").deleted < first(keep, "zip").deleted


def test_what_a_filter_hides_or_a_retired_connection_had_is_not_found(sandbox, keep, home):
    sandbox.add_dataset(f"{P}.vault", description="Salaries")
    for name in ("vault.pay", "shop.bonus", "shop.gone"):
        sandbox.add_table(f"{P}.{name}", "a INT64, lost INT64")
    clean_scan(keep)
    sandbox.update(f"{P}.shop.bonus", "a INT64")
    sandbox.drop_table(f"{P}.shop.gone")
    clean_scan(keep)
    file = home.connect(extra="filter = \"dataset != 'vault' and table != 'bonus'\"")
    clean_scan(keep)
    assert [text for text in ("salaries", "vault", "vault.pay", "bonus", "lost") if keep.search(text)] == []
    assert keep.search("gone")
    file.unlink()
    assert keep.search("gone") == keep.search("shop") == []


def test_among_equals_the_most_read_is_first(sandbox, keep):
    for n in range(40):
        sandbox.add_table(f"{P}.shop.sales_{n}x", "amount INT64", description="Takings")
    for name in ("a.orders", "bb.orders", "shop.sales"):
        sandbox.add_table(f"{P}.{name}")
    clean_scan(keep)
    assert first(keep, "orders").key == "c/a/orders"
    read(sandbox, "bb.orders", 1)
    read(sandbox, "a.orders", 3, days_ago=100)
    read(sandbox, "shop.sales_39x", 3)
    read(sandbox, "shop.sales_38x", 2)
    keep.usage(since="120d")
    assert first(keep, "orders").key == first(keep, "ORDERS").key == first(keep, "ord").key == "c/bb/orders"
    assert [one.key for one in keep.search("sales", limit=3)] == [
        f"c/shop/sales{end}" for end in ("", "_39x", "_38x")
    ]
    assert first(keep, "takings").key == first(keep, "amount").table == "c/shop/sales_39x"


class Lookalikes:
    """More similar names than are ranked, and then the exact ones."""

    count = 2100

    def datasets(self):
        return [range(self.count + 1)]

    def names(self, number):
        return "shop", f"order_lines_{number}" if number < self.count else "orderLines"

    def resource(self, number):
        names = ("user_id", "ship_to") if number < self.count else ("user", "shipTo")
        return {"schema": {"fields": [{"name": name, "type": "STRING"} for name in names]}}


def test_an_exact_name_is_first_however_many_are_similar(home, keep):
    build_catalog(home.path, Lookalikes())
    assert first(keep, "order lines").key == "c/shop/orderLines"
    assert first(keep, "user").key == "c/shop/orderLines/user"
    assert first(keep, "shipTo").key == "c/shop/orderLines/shipTo"
    assert first(keep, "c/shop/order_lines_2099/user_id").key == "c/shop/order_lines_2099/user_id"


@pytest.mark.parametrize("name", ["first", "third", "fourth"])
def test_an_index_of_an_earlier_bqkeep_is_filled_again(home, name):
    shutil.copy(Path(__file__).parents[1] / "formats" / name / "catalog.db", home.path)
    home.connect(endpoints={})
    with Keep(home.path) as keep:
        assert (first(keep, "sho").key, first(keep, "OLD").key) == ("c/shop", "c/shop/old")
        assert first(keep, "note").deleted
