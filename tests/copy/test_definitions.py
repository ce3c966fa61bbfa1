"""What a copy keeps beside rows, read back by the layout that docs/definitions.md gives."""

import hashlib
import json
import os
import shutil
from collections import Counter
from dataclasses import replace
from datetime import datetime, timedelta

import pytest

from bqkeep.config.filter_syntax import parse_filter
from bqkeep.copy.definitions.check import check_definitions
from bqkeep.copy.destinations import open_destination
from bqkeep.copy.manifest_log import read_log
from tests.support.copies import PROJECT, numbered

SHOP = f"{PROJECT}.shop"
ORDERS = f"{SHOP}.orders"
READERS = [{"role": "roles/bigquery.dataViewer", "members": ["group:sales@example.com"]}]
UNTIL_2030 = {"expression": "request.time < timestamp('2030-01-01T00:00:00Z')"}
ABOUT_ACCESS = ("tables.getIamPolicy", "rowAccessPolicies.list")


def manifest(copy, table):
    return read_log(open_destination(str(copy.path)), f"{PROJECT}/shop/{table}").manifest


def stored(copy, table=""):
    return copy.path / "_bqkeep/definitions" / (table and f"tables/{PROJECT}/shop/{table}")


def load(folder, name):
    content = (folder / f"{name}.json").read_bytes()
    assert name.endswith(hashlib.sha256(content).hexdigest())
    return json.loads(content)


def defined(copy, table="orders"):
    return [load(stored(copy, table), one.definition) for one in manifest(copy, table).versions]


def history(copy):
    """Each object's definitions in turn, each with whether it has ended."""
    [file] = stored(copy).glob("datasets/*/history-*.json")
    return {
        key: [(one["definition"] and load(file.parent, one["definition"]), "until" in one) for one in periods]
        for key, periods in json.loads(file.read_text())["objects"].items()
    }


def calls_of(copy, *names, **options):
    copy.box.calls.clear()
    report = copy.export(*names, **options)
    return Counter(call.method for call in copy.box.calls), report


def unknown_notes(report):
    return [note for note in report.notes if "unknown" in note]


def add_shards(box, days, **properties):
    for day in days:
        name = f"{SHOP}.events_{datetime(2024, 1, 1) + timedelta(day):%Y%m%d}"
        box.add_table(name, "id INT64", numbered([day]), **properties)


def test_a_version_has_its_resource_grants_and_row_policies(copy, sandbox):
    sandbox.page_size = 1
    sandbox.add_table(ORDERS, "id INT64", numbered([1]), clustering={"fields": ["id"]}, novelty={"a": 1})
    sandbox.set_grants(ORDERS, [READERS[0] | {"condition": UNTIL_2030}])
    sandbox.add_row_access_policy(ORDERS, "all", "TRUE", ["user:b@example.com", "user:a@example.com"])
    sandbox.add_row_access_policy(ORDERS, "none", "FALSE", [])
    assert copy.export("orders").notes == ()
    [definition] = defined(copy)
    given = sandbox.resource(ORDERS)
    assert definition["resource"].items() <= given.items()
    assert {key for key in given.keys() - definition["resource"].keys() if not key.startswith("num")} == {
        "etag",
        "creationTime",
        "lastModifiedTime",
    }
    assert definition["grants"] == [READERS[0] | {"condition": UNTIL_2030}]
    assert [
        (one["resource"]["filterPredicate"], [grant["members"] for grant in one["grants"]])
        for one in definition["row_policies"]
    ] == [("TRUE", [["user:a@example.com", "user:b@example.com"]]), ("FALSE", [])]


@pytest.mark.parametrize("partitioning", [None, {"type": "DAY"}])
def test_a_change_of_definition_alone_is_a_version_and_a_rebuild_is_none(copy, sandbox, partitioning):
    def build(days):
        expires = sandbox.now() + timedelta(days)
        sandbox.add_table(
            ORDERS, "id INT64", numbered([1]), timePartitioning=partitioning, expirationTime=expires
        )

    for days in (7, 8):
        build(days)
        copy.export("orders")
    assert len(defined(copy)) == 1
    sandbox.update(ORDERS, labels={"team": "sales"})
    copy.export("orders")
    sandbox.set_grants(ORDERS, READERS)
    copy.export("orders", full=True)
    sandbox.set_grants(ORDERS, [])
    sandbox.update(ORDERS)
    copy.export("orders")
    assert [(one["resource"].get("labels"), one["grants"]) for one in defined(copy)] == [
        (None, []),
        ({"team": "sales"}, []),
        ({"team": "sales"}, READERS),
        ({"team": "sales"}, []),
    ]
    assert len(manifest(copy, "orders").files) == 1


def test_shards_that_are_alike_share_an_entry_and_a_dropped_one_keeps_its_own(copy, sandbox):
    add_shards(sandbox, range(5))
    sandbox.set_grants(f"{SHOP}.events_20240103", READERS)
    copy.export("events_*")
    add_shards(sandbox, [5])
    sandbox.drop_table(f"{SHOP}.events_20240103")
    calls, _ = calls_of(copy, "events_*")
    assert [calls[method] for method in ABOUT_ACCESS] == [1, 1]
    first, second = defined(copy, "events.shards")
    assert first == second and len(list(stored(copy, "events.shards").iterdir())) == 1
    assert [(one["from"], one["grants"]) for one in first["members"]] == [
        ("events_20240101", []),
        ("events_20240103", READERS),
        ("events_20240104", []),
    ]


def test_an_idle_run_asks_about_no_table_view_or_routine_and_writes_nothing(copy, sandbox):
    add_shards(sandbox, range(2))
    for number in range(12):
        sandbox.add_view(f"{SHOP}.v{number}", "SELECT 1 AS id", "id INT64")
        sandbox.add_routine(f"{SHOP}.f{number}", "1")
    copy.export()
    before = {file: file.stat().st_mtime_ns for file in stored(copy).rglob("*")}
    calls, _ = calls_of(copy)
    asked = {method: count for method, count in calls.items() if not method.startswith("jobs.")}
    assert asked == {"tables.list": 1, "tables.get": 2, "datasets.get": 1, "routines.list": 1}
    assert {file: file.stat().st_mtime_ns for file in stored(copy).rglob("*")} == before
    sandbox.update(f"{SHOP}.v3", description="Third")
    calls, _ = calls_of(copy)
    assert (calls["tables.get"], calls["tables.getIamPolicy"]) == (3, 1)
    assert history(copy)["tables/v3"][1][0]["resource"]["description"] == "Third"


def test_a_dataset_of_views_and_routines_has_a_history(copy, sandbox):
    access = [{"role": "READER", "userByEmail": "a@example.com", "condition": UNTIL_2030}]
    sandbox.add_dataset(SHOP, "EU", access=access)
    for name in ("one", "secret"):
        sandbox.add_view(f"{SHOP}.{name}", "SELECT 1 AS id", "id INT64")
        sandbox.add_routine(f"{SHOP}.{name}", "x + 1")
    sandbox.set_grants(f"{SHOP}.one", READERS)
    copy.connection = replace(copy.connection, filter=parse_filter("not table = 'secret'"))
    copy.export()
    sandbox.drop_table(f"{SHOP}.one")
    sandbox.add_routine(f"{SHOP}.one", "x + 2")
    copy.export()
    sandbox.add_routine(f"{SHOP}.one", "x + 2")
    copy.export()
    found = history(copy)
    assert sorted(found) == ["dataset", "routines/one", "tables/one"]
    assert [(one["resource"]["access"], ended) for one, ended in found["dataset"]] == [(access, False)]
    assert [
        (one["resource"]["view"]["query"], one["grants"], ended) for one, ended in found["tables/one"]
    ] == [("SELECT 1 AS id", READERS, True)]
    bodies = [(one["resource"]["definitionBody"], ended) for one, ended in found["routines/one"]]
    assert bodies == [("x + 1", True), ("x + 2", False)]


def test_what_is_denied_is_unknown_with_one_note_until_it_is_granted(copy, sandbox):
    add_shards(sandbox, range(8))
    sandbox.grant("dataViewer", "jobUser", "readSessionUser")
    with sandbox.deny("routines.list"):
        for asked in (8, 0):
            calls, report = calls_of(copy)
            assert [calls[method] for method in ABOUT_ACCESS] == [asked, 3]
            [note] = unknown_notes(report)
            assert "row policies" in note and "routines" in note and "custom role" in note
    sandbox.grant("dataOwner")
    copy.served()
    assert (unknown_notes(copy.export()), copy.served()) == ([], {})
    assert [one["members"][0]["row_policies"] for one in defined(copy, "events.shards")] == [None, []]
    assert history(copy)["routines/"] == [(None, True)]


@pytest.mark.parametrize("method", [*ABOUT_ACCESS, "rowAccessPolicies.getIamPolicy", "datasets.get"])
def test_a_server_that_lacks_a_method_fails_nothing(copy, sandbox, method):
    sandbox.add_table(ORDERS, "id INT64", numbered([1]))
    sandbox.add_row_access_policy(ORDERS, "all", "TRUE", ["user:a@example.com"])
    with sandbox.fail(method, times=None, how="html", status=404):
        assert len(unknown_notes(copy.export("orders"))) == 1
    assert "null" in json.dumps([defined(copy), history(copy)])
    assert unknown_notes(copy.export("orders")) == []
    assert "null" not in json.dumps([defined(copy)[-1], history(copy)["dataset"][-1]])


def test_definitions_go_with_their_versions_and_damage_is_found_and_mended(copy, sandbox):
    sandbox.add_table(ORDERS, "id INT64", numbered([1]))
    for text in ("First", "Second"):
        sandbox.update(ORDERS, description=text)
        copy.export("orders", keep=["0"])
    [file] = stored(copy, "orders").iterdir()
    [of_dataset] = (one for one in stored(copy).glob("datasets/*/*") if "history" not in one.name)
    file.write_text(file.read_text().replace("Second", "Secund"))
    of_dataset.unlink()

    def problems():
        found, _ = check_definitions(open_destination(str(copy.path)), [manifest(copy, "orders")])
        return sorted(problem.code for problem in found)

    assert problems() == ["damaged_definition", "missing_definition"]
    file.unlink()
    copy.export("orders")
    assert problems() == []
    assert [one["resource"]["description"] for one in defined(copy)] == ["Second"]


def test_a_lost_history_costs_calls_and_no_version(copy, sandbox):
    add_shards(sandbox, range(3))
    copy.export("events_*")
    shutil.rmtree(stored(copy) / "datasets")
    sandbox.drop_table(f"{SHOP}.events_20240101")
    copy.export("events_*")
    assert len({one.definition for one in manifest(copy, "events.shards").versions}) == 1


@pytest.mark.skipif(os.name != "posix", reason="Modes are POSIX's")
def test_definitions_are_for_the_owner_alone(copy, sandbox):
    sandbox.add_table(ORDERS, "id INT64", numbered([1]))
    umask = os.umask(0)
    try:
        copy.export()
    finally:
        os.umask(umask)
    modes = {(one.is_dir(), one.stat().st_mode & 0o777) for one in (stored(copy), *stored(copy).rglob("*"))}
    assert modes == {(True, 0o700), (False, 0o600)}


def test_shards_that_are_compared_in_bulk_get_their_definitions_with_no_read(copy, sandbox):
    add_shards(sandbox, range(65))
    sandbox.set_grants(f"{SHOP}.events_20240110", READERS)
    copy.export("events_*")
    before = defined(copy, "events.shards")
    shutil.rmtree(stored(copy))
    copy.served()
    for fetched, asked in ((65, 65), (3, 0)):
        calls, _ = calls_of(copy, "events_*")
        assert (calls["tables.get"], calls["tables.getIamPolicy"], copy.served()) == (fetched, asked, {})
    assert defined(copy, "events.shards") == before
