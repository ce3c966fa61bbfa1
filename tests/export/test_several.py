"""The items of `exports`: several to one destination, and one whose copy has gone."""

import json
import sqlite3
from contextlib import closing

import pyarrow.parquet as pq
import pytest

from bqkeep import Keep
from bqkeep.model.errors import SettingsError
from tests.support.commands import BY_COMMAND, by_command
from tests.support.copies import BY_DAY, PROJECT, SHOP, codes, numbered, on_days, query

WHOLE, NARROW = "{ dataset = shop, to = copy }", "{ tables = tables.json, to = ./copy/ }"


@pytest.fixture(autouse=True)
def people(sandbox, home):
    sandbox.add_table(
        f"{SHOP}.people", "id INT64, email STRING, age INT64", numbered([1], email="a@b", age=3)
    )


def write_entries(home, name="tables.json", **keys):
    (home.path / name).write_text(json.dumps([{"table_name": "shop.people"} | keys]))


def columns(home):
    return [row[0] for row in query(home.path / "copy" / PROJECT, "DESCRIBE SELECT * FROM {}")]


@pytest.mark.parametrize("items", [by_command((WHOLE, NARROW)), (NARROW, WHOLE)])
def test_a_table_that_two_items_cover_is_copied_once_without_the_column(sandbox, home, command, items):
    write_entries(home, exclude_columns=["email"])
    home.connect(extra=f"exports = [{', '.join(items)}]")
    assert [unit.action for unit in command.export().units] == ["copied"]
    with Keep(home.path) as keep:
        assert [unit.action for unit in keep.export().units] == ["unchanged"]
        verified = keep.verify(home.path / "copy", source=True)
    assert (columns(home), verified.ok, verified.versions) == (["id", "age"], True, 1)
    assert sum(sandbox.storage.rows_served.values()) == 1


def test_the_exclusion_wins_across_connections_and_lists_of_columns(home):
    write_entries(home, columns=["id", "email"])
    write_entries(home, "other.json", columns=["ID", "age"])
    home.connect("a", extra=f"exports = [{WHOLE}, {NARROW}]")
    home.connect("b", extra="exports = [{ tables = other.json, to = copy }]")
    with Keep(home.path) as keep:
        report = keep.export()
    assert (report.copied, report.problems, columns(home)) == (1, (), ["id"])


def test_a_glob_and_a_name_in_one_run_leave_the_column_out(home):
    write_entries(home, exclude_columns=["email"])
    home.connect()
    with Keep(home.path) as keep:
        assert keep.export(all=True, tables=home.path / "tables.json", to=home.path / "copy").copied == 1
    assert columns(home) == ["id", "age"]


def test_two_items_of_one_name_are_remembered_together(sandbox, home):
    sandbox.add_table(
        f"{SHOP}.people", "id INT64, day DATE, email STRING", on_days({1: [1]}), timePartitioning=BY_DAY
    )
    write_entries(home, exclude_columns=["email"], ending_date="2024-01-01")
    home.connect(extra=f"exports = [{{ names = [shop.people], to = copy }}, {NARROW}]")
    with Keep(home.path) as keep:
        keep.export()
        before = sorted((home.path / "copy").rglob("*"))
        keep.export()
        assert sorted((home.path / "copy").rglob("*")) == before
        sandbox.append(f"{SHOP}.people", on_days({9: [2]}))
        assert [one.unit for one in keep.verify(home.path / "copy", source=True).missing] == ["2024-01-09"]


def test_a_stems_exclusion_holds_for_a_shard_that_an_earlier_item_names(sandbox, home):
    sandbox.add_table(f"{SHOP}.e_20240101", "id INT64, email STRING", numbered([1], email="a@b"))
    write_entries(home, table_name="shop.e", exclude_columns=["email"])
    home.connect(extra=f"exports = [{{ names = [shop.e_20240101], to = copy }}, {NARROW}]")
    with Keep(home.path) as keep:
        assert (keep.export().problems, columns(home)) == ((), ["id"])
    assert all("email" not in pq.read_schema(file).names for file in (home.path / "copy").rglob("*.pq"))


def test_an_item_that_is_a_dry_run_takes_no_column_out(home):
    write_entries(home, columns=["id"])
    home.connect(extra=f"exports = [{{ tables = tables.json, to = copy, dry_run = true }}, {WHOLE}]")
    with Keep(home.path) as keep:
        assert (keep.export().problems, columns(home)) == ((), ["id", "email", "age"])


def test_one_connections_leave_to_copy_protected_columns_is_not_anothers(sandbox, home):
    tag = {"policyTags": {"names": ["projects/p/taxonomies/1/policyTags/2"]}}
    sandbox.add_table(f"{SHOP}.people", [{"name": "email", "type": "STRING"} | tag], [{"email": "a@b"}])
    trusted = "{ dataset = shop, to = copy, protected_columns = include }"
    home.connect("a", extra=f"filter = \"table != 'people'\"\nexports = [{trusted}]")
    home.connect("b", extra=f"exports = [{WHOLE}]")
    with Keep(home.path) as keep:
        assert (codes(keep.export()), columns(home)) == (["protected_columns"], [])


@BY_COMMAND
def test_repeated_datasets_are_both_copied(sandbox, home, command):
    sandbox.add_table(f"{PROJECT}.crm.t", "id INT64", numbered([2]))
    home.connect()
    assert not command.export("--dataset", "shop", "--dataset", "crm", "--to", home.path / "copy").problems
    assert sorted(query(home.path / "copy" / PROJECT)) == [(1,), (2,)]


@pytest.mark.parametrize("mount_point_stays", [by_command(False), True])
def test_a_moved_copy_is_refused_until_its_new_path_or_a_new_start_is_given(home, command, mount_point_stays):
    old, new = home.path / "copy", home.path / "moved"
    home.connect(extra=f"exports = [{WHOLE}]")
    with Keep(home.path) as keep:
        keep.export()
        old.rename(new)
        if mount_point_stays:
            old.mkdir()

        with pytest.raises(SettingsError, match=r"new place.*--new-copy") as refusal:
            command.export()

        assert (refusal.value.code, list(old.rglob("*"))) == ("copy_missing", [])
        home.connect(extra=f"exports = [{WHOLE}, {{ dataset = shop, to = moved }}]")
        report = keep.export()
        assert (codes(report), report.unchanged) == (["copy_missing"], 1)
        assert (command.export("--new-copy").copied, keep.export().problems) == (1, ())


def test_idle_exports_do_not_each_add_a_line_for_every_table_to_the_catalog(sandbox, home):
    sandbox.add_table(f"{SHOP}.other", "id INT64", numbered([1]))
    home.connect(extra=f"exports = [{WHOLE}]")
    with Keep(home.path) as keep:
        keep.scan()
        keep.export()
        keep.export()
        sandbox.append(f"{SHOP}.other", numbered([2]))
        keep.export()
        keep.export()
        keep.export("shop.other", to=home.path / "copy")
    with closing(sqlite3.connect(home.path / "catalog.db")) as db:
        runs = db.execute("SELECT id, summary FROM runs WHERE job = 'export' ORDER BY id").fetchall()
        lines = db.execute('SELECT run_id, "table" FROM exported ORDER BY 2').fetchall()
    assert not any("people" in summary for _, summary in runs)
    names = [[table[len(SHOP) + 1 :] for own, table in lines if own == run] for run, _ in runs]
    assert names == [["other", "people"], [], ["other"], ["people"], ["other"]]
