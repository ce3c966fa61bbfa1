"""`ls --fields`."""

import csv
import io
import tracemalloc

import pytest

from benchmarks.catalogs import build_catalog
from benchmarks.estate import Estate
from bqkeep import SettingsError
from tests.support.catalog import clean_scan

P = "acme-shop"
TAG = "projects/p/locations/us/taxonomies/1/policyTags/2"
TEXTS = ("=cmd|' /C calc'!A0", " +1", "-2", "@x", "\tx", "one\rtwo", 'a "b",\r\nc', "é\x1b[2J")


def paths(keep, *args, **options):
    return [field.key.removeprefix("c/shop/") for field in keep.ls(*args, fields=True, **options)]


def test_every_column_or_only_some_now_or_then(sandbox, keep, home):
    email = {"name": "email", "type": "STRING", "policyTags": {"names": [TAG]}, "description": " "}
    people = {"name": "people", "type": "RECORD", "mode": "REPEATED", "description": "Who", "fields": [email]}
    sandbox.add_table(f"{P}.shop.orders", [{"name": "id", "type": "INT64", "description": "Serial"}, people])
    sandbox.add_table(f"{P}.shop.e_20260101", "a INT64, old INT64")
    sandbox.add_table(f"{P}.shop.e_20260102", "a INT64")
    sandbox.add_table(f"{P}.shop.temp", "t DATE")
    clean_scan(keep)
    then, before = keep.now(), paths(keep)
    assert before == ["e_*/a", "e_*/old", "orders/id", "orders/people", "orders/people.email", "temp/t"]
    assert paths(keep, "c/shop/orders", undocumented=True) == paths(keep, protected=True) == [before[4]]
    listed, shown = home.json("ls", "c/shop/orders", "--fields")["fields"], home.json("show", "c/shop/orders")
    for one, field in zip(listed, shown["fields"], strict=True):
        assert one.items() <= (field | {"table": "c/shop/orders", "protected_through": None}).items()
    assert [one.path for one in keep.ls(fields=True) if one.older_shards_only] == ["old"]
    lines = [line.split() for line in home.run("ls", "--fields").stdout.splitlines()]
    assert lines[4:6] == [
        ["c/shop/orders/people", "ARRAY<STRUCT>", "Who"],
        [f"c/shop/{before[4]}", "STRING", f"[{TAG}]"],
    ]

    sandbox.update(f"{P}.shop.orders", "id INT64")
    sandbox.drop_table(f"{P}.shop.temp")
    clean_scan(keep)
    assert paths(keep) == ["e_*/a", "e_*/old", "orders/id"]
    assert (paths(keep, at=then), paths(keep, deleted=True)) == (before, ["temp/t"])
    output = home.run("ls", "--fields", "--csv", "--protected", "--at", then.isoformat()).stdout
    (row,) = csv.DictReader(io.StringIO(output))
    assert (row["path"], row["policy_tags"], row["protected"]) == ("people.email", TAG, "true")
    assert home.json("ls", "--fields", "--protected") == {"fields": [], "problems": []}
    assert "Did you mean" in home.run("ls", "c/shop/ordres", "--fields").stderr
    assert home.json("ls", "--fields", "--at", "soon", code=2)["problems"]
    with pytest.raises(SettingsError, match="Add --fields"):
        keep.ls(undocumented=True)


def test_protection_is_followed_through_views_and_shards(sandbox, keep, home):
    tagged = [
        {"name": "email", "type": "STRING", "policyTags": {"names": [TAG]}},
        {"name": "n", "type": "INT64"},
    ]
    sandbox.add_table(f"{P}.shop.t", tagged)
    sandbox.add_table(f"{P}.shop.e_20260101", tagged)
    sandbox.add_table(f"{P}.shop.e_20260102", "email STRING, n INT64")
    sandbox.add_view(f"{P}.shop.v", f"SELECT LOWER(email) AS m, n FROM `{P}.shop.t`", "m STRING, n INT64")
    sandbox.add_view(f"{P}.shop.w", f"SELECT * FROM `{P}.shop.v`", "m STRING, n INT64")
    sandbox.add_view(f"{P}.shop.x", f"SELECT n FROM `{P}.shop.t`, `elsewhere.d.t`", "n INT64")
    clean_scan(keep)
    then, protected = keep.now(), ["e_*/email", "t/email", "v/m", "w/m", "x/n"]
    assert paths(keep, protected=True) == protected
    *_, w, x = keep.ls(fields=True, protected=True)
    assert (w.protected_through, x.protected_through[:8]) == (f"{P}.shop.t.email", "unknown:")
    assert f"[protected through {P}.shop.t.email]" in home.run("ls", "c/shop/v", "--fields").stdout
    sandbox.update(f"{P}.shop.t", "email STRING, n INT64")
    clean_scan(keep)
    assert (paths(keep, protected=True), paths(keep, protected=True, at=then)) == (["e_*/email"], protected)


def test_csv_keeps_text_as_text(sandbox, keep, home):
    schema = [{"name": f"f{n}", "type": "STRING", "description": text} for n, text in enumerate(TEXTS)]
    sandbox.add_table(f"{P}.shop.t", schema)
    clean_scan(keep)
    output, _ = home.spawn("ls", "--fields", "--csv", encoding=None).communicate()
    rows = csv.DictReader(io.StringIO(output.decode(), newline=""))
    assert [row["description"] for row in rows] == [*("'" + text for text in TEXTS[:5]), *TEXTS[5:]]
    assert "\x1b" not in home.run("ls", "--fields").stdout


def test_fields_are_not_all_held_in_memory(keep, home):
    build_catalog(home.path, Estate(500, dataset_size=100))
    next(keep.ls(fields=True))
    tracemalloc.start()
    count = sum(1 for _ in keep.ls(fields=True))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (count, peak < 1_000_000) == (10_000, True)
