"""Ranked search."""

import pytest

from tests.support.catalog import clean_scan

P = "acme-shop"


@pytest.fixture
def found(sandbox, keep):
    sandbox.add_table(
        f"{P}.shop.orders", "customer_id INT64, ship STRUCT<postalCode STRING>", labels={"tier": "gold"}
    )
    sandbox.add_table(f"{P}.shop.orders_archive", "id INT64, customer STRING")
    sandbox.add_table(f"{P}.crm.CustomerNotes", description="What the café heard about orders, via BigQuery")
    sandbox.add_table(
        f"{P}.crm.calls", [{"name": "secs", "type": "INT64", "description": "Length in seconds"}]
    )
    clean_scan(keep)
    return lambda words: [result.key.removeprefix("c/") for result in keep.search(words)]


def test_names_rank_above_descriptions_and_exact_names_first(found):
    assert found("orders") == ["shop/orders", "shop/orders_archive", "crm/CustomerNotes"]
    assert found("customer id") == found("customerId") == found("CUSTOMER_ID")
    assert found("customer id")[0] == found("customerid")[0] == "shop/orders/customer_id"


def test_words_prefixes_and_places(found):
    assert found("post") == found("orders code") == ["shop/orders/ship.postalCode"]
    assert found("notes") == found("cafe") == found("bigquery") == ["crm/CustomerNotes"]
    assert found("gold") == ["shop/orders"]
    assert found("length second") == ["crm/calls/secs"]
    assert found("orders zebra") == []


def test_the_syntax_of_the_index_is_only_text(found):
    assert found('"gold" * : ( ^') == ["shop/orders"]
    assert found("NEAR AND NOT") == found("* -") == found("") == []


def test_the_index_follows_changes(found, sandbox, keep):
    sandbox.update(f"{P}.crm.calls", "minutes INT64")
    sandbox.drop_table(f"{P}.crm.CustomerNotes")
    clean_scan(keep)
    assert found("minutes") == ["crm/calls/minutes"]
    assert found("length") == []
    assert [bool(one.deleted) for word in ("secs", "notes") for one in keep.search(word)] == [True, True]


def test_the_best_match_is_found_among_many(sandbox, keep):
    for n in range(200):
        sandbox.add_table(f"{P}.shop.a{n}", description="Each order line")
    sandbox.add_table(f"{P}.shop.y", "order_line INT64")
    sandbox.add_table(f"{P}.shop.z_order_lines")
    clean_scan(keep)
    for words in ("order line", "ord lin", "order"):
        assert {result.key for result in keep.search(words, limit=2)} == {
            "c/shop/y/order_line",
            "c/shop/z_order_lines",
        }


def test_no_match_is_crowded_out_by_tables_that_only_hold_the_words_apart(sandbox, keep):
    for n in range(60):
        sandbox.add_table(f"{P}.shop.a{n}", "orders INT64, lines INT64")
    sandbox.add_table(
        f"{P}.shop.z", description="Orders, and far on in a long text of many other words, lines"
    )
    clean_scan(keep)
    assert [result.key for result in keep.search("order line", limit=5)] == ["c/shop/z"]


def test_the_closest_name_is_found_among_many_though_its_table_is_wide(sandbox, keep):
    for n in range(200):
        sandbox.add_table(f"{P}.shop.daily_copy_of_order_lines_v{n}")
    sandbox.add_table(f"{P}.shop.order_lines", ", ".join(f"c{n} INT64" for n in range(50)))
    clean_scan(keep)
    assert keep.search("order lin", limit=1)[0].key == "c/shop/order_lines"


def test_a_whole_word_in_a_name_is_not_crowded_out_by_shorter_names_that_it_begins(sandbox, keep):
    for n in range(60):
        sandbox.add_table(f"{P}.shop.users{n}", description="One row for each user")
        sandbox.add_table(f"{P}.shop.users_logs_{n}", description="The user log")
    wide = ", ".join(f"c{n} INT64" for n in range(200))
    sandbox.add_table(f"{P}.shop.user_log_permanent", wide)
    clean_scan(keep)
    for words in ("user", "log user"):
        tables = [result.key for result in keep.search(words, limit=30) if result.kind == "table"]
        assert tables[:1] == ["c/shop/user_log_permanent"], words
