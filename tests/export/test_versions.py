"""Policies, held versions, garbage and the destination's settings, as a user meets them."""

import json
import shutil
from datetime import timedelta

import pytest

from bqkeep import BqkeepError, NotFoundError, SettingsError
from tests.support.copies import BY_DAY, PROJECT, SHOP, codes, numbered, on_days

T = f"{SHOP}.t"
LEFTOVER = f"part-{'0' * 20}-{'0' * 12}.pq"


class Archive:
    """A copy of one table, made by a Keep whose clock the test moves."""

    def __init__(self, sandbox, keep, calendar, path):
        self.box, self.keep, self.calendar, self.path = sandbox, keep, calendar, path
        self.data = path / "_data" / PROJECT / "shop" / "t"
        self.records = path / "_bqkeep" / "tables" / PROJECT / "shop" / "t"
        self.settings = path / "_bqkeep" / "settings.json"
        sandbox.add_table(T, "id INT64", numbered(range(10)))

    def attempt(self, days=0, **options):
        self.calendar.offset += timedelta(days=days)
        return self.keep.export(**{"dataset": "shop", "to": self.path} | options)

    def export(self, days=0, **options):
        report = self.attempt(days, **options)
        assert report.problems == ()
        return report

    def grow(self, days=0, **options):
        self.box.append(T, numbered([99]))
        return self.export(days, **options)

    def kept(self, name="t"):
        return [version.version for version in self.keep.versions(self.path, name).versions]

    def files(self):
        return set(self.data.rglob("*.pq"))

    def everything(self):
        return {path: path.stat().st_mtime_ns for path in self.path.rglob("*") if path.is_file()}


@pytest.fixture
def archive(sandbox, keep, calendar, tmp_path):
    return Archive(sandbox, keep, calendar, tmp_path / "copy")


def dropped(report):
    return [version.version for version in report.dropped]


def test_a_version_goes_30_days_after_its_successor_and_its_file_after_a_grace_period(archive):
    archive.export()
    first = archive.files()
    archive.grow(days=100)
    before = archive.everything()
    assert (dropped(archive.export(days=29.9)), archive.kept()) == ([], [2, 1])
    assert dropped(archive.export(days=0.2, dry_run=True)) == [1]
    assert archive.everything() == before

    assert (dropped(archive.export()), archive.kept()) == ([1], [2])
    archive.export(days=0.2)
    assert first < archive.files()
    assert archive.keep.status(archive.path).tables[0].garbage_files == 1
    archive.export(days=0.1)
    assert (len(archive.files()), first & archive.files()) == (1, set())
    report = archive.keep.verify(archive.path)
    assert (report.ok, report.notes) == (True, ())


def test_a_policy_is_remembered_and_one_that_keeps_less_needs_drop_versions(sandbox, archive):
    archive.export(keep="all")
    archive.grow(days=50)
    archive.grow(days=50)
    sandbox.add_table(f"{SHOP}.other", "id INT64")

    refused = archive.keep.export("shop.other", to=archive.path, keep="30d")

    assert (codes(refused), refused.copied) == (["needs_drop_versions"], 1)
    assert f"{T} (1)" in refused.problems[0].reason
    assert (archive.keep.status(archive.path).keep, dropped(archive.export())) == (("all",), [])
    assert dropped(archive.export(keep=0, drop_versions=True, dry_run=True)) == [1, 2]
    assert dropped(archive.export(keep=["30d", "daily=1"], drop_versions=True)) == [1]
    assert json.loads(archive.settings.read_text()) == {
        "format": 2,
        "keep": ["30d", "daily=1"],
        "folders": True,
    }


def test_a_new_policy_cannot_take_the_version_that_its_own_run_replaces(sandbox, archive):
    archive.export()
    sandbox.append(T, numbered([1]))
    assert (codes(archive.attempt(keep=0)), archive.kept()) == (["needs_drop_versions"], [2, 1])
    archive.export(keep="7d")
    assert archive.keep.status(archive.path).keep == ("7d",)


def test_an_entry_has_a_policy_of_its_own_until_it_is_lifted(archive, tmp_path):
    def entry(keep):
        (tmp_path / "t.json").write_text(json.dumps([{"table_name": "t", "keep": keep}]))
        return tmp_path / "t.json"

    for bad in ("soon", 30, [["all"]], {"daily": 7}, {}, True):
        with pytest.raises(SettingsError, match="entry 1, keep"):
            archive.attempt(tables=entry(bad))
    assert not archive.path.exists()
    archive.export(keep="0", tables=entry("all"))
    archive.grow()
    assert (archive.kept(), archive.keep.status(archive.path).tables[0].keep) == ([2, 1], ("all",))
    assert (codes(archive.attempt(tables=entry([]))), archive.kept()) == (["needs_drop_versions"], [2, 1])
    assert dropped(archive.export(tables=entry([]), drop_versions=True)) == [1]
    assert dropped(archive.grow()) == [2]


@pytest.mark.parametrize("days", [4000, -4000])
def test_the_last_good_state_is_held_whatever_the_clock(sandbox, archive, days):
    archive.export(keep=0)
    sandbox.replace(T, [])
    assert dropped(archive.export(dry_run=True)) == dropped(archive.export(days)) == []
    archive.export(days)
    [table] = archive.keep.status(archive.path).tables
    assert (table.rows, [(one.version, one.reasons) for one in table.held]) == (0, [(1, ("fullest",))])
    assert [(v.rows, v.held) for v in archive.keep.versions(archive.path).versions] == [
        (0, False),
        (10, True),
    ]
    assert archive.keep.verify(archive.path).ok

    assert dropped(archive.export(drop_versions=True)) == [1]


def test_a_clock_that_is_behind_does_not_cut_the_grace_period_short(archive):
    archive.export(keep=0)
    assert dropped(archive.grow(days=-100)) == [1]
    archive.export(days=100)
    assert len(archive.files()) == 2


def test_a_retained_shard_that_another_replaces_is_held(sandbox, archive):
    for number in (1, 2):
        sandbox.add_table(f"{SHOP}.e_2024010{number}", "id INT64", numbered([number]))
    archive.export(keep=0)
    sandbox.drop_table(f"{SHOP}.e_20240101")
    archive.export()
    sandbox.add_table(f"{SHOP}.e_20240101", "id INT64", numbered([7]))
    archive.export()
    sandbox.append(f"{SHOP}.e_20240101", numbered([8]))
    archive.export()
    assert archive.kept("e") == archive.kept("shop.e_*") == [4, 2]
    assert archive.keep.status(archive.path).tables[0].held[0].reasons == ("replaced_unit",)


def test_status_describes_the_newest_version_and_what_older_ones_hold(sandbox, archive):
    sandbox.add_table(f"{SHOP}.a", "id INT64, day DATE", on_days({1: [1], 2: [2]}), timePartitioning=BY_DAY)
    archive.export()
    [old] = archive.data.with_name("a").glob("*01/*.pq")
    sandbox.append(f"{SHOP}.a", on_days({1: [3]}))
    archive.export()
    table = archive.keep.status(archive.path).tables[0]
    assert (table.version, table.versions, table.rows, table.files) == (2, 2, 3, 2)
    assert table.older_bytes == old.stat().st_size

    sandbox.replace(f"{SHOP}.a", [])
    archive.export()
    table = archive.keep.status(archive.path).tables[0]
    assert (table.version, table.units, table.rows, table.first) == (3, 0, 0, None)


def test_what_a_run_left_is_named_and_then_deleted_and_other_files_are_not(archive):
    archive.export()
    for name in (LEFTOVER, "mine.pq"):
        (archive.data / name).write_text("x")
    report = archive.keep.verify(archive.path)
    assert (report.ok, LEFTOVER in report.notes[0]) == (True, True)
    archive.export(dry_run=True)
    assert (archive.data / LEFTOVER).exists()
    archive.export()
    assert [(archive.data / name).exists() for name in (LEFTOVER, "mine.pq")] == [False, True]
    assert archive.kept() == [1]


def test_a_run_deletes_what_it_wrote_for_a_unit_that_failed(sandbox, archive):
    sandbox.storage.batch_rows = 4
    sandbox.storage.end_early(times=None)
    assert (archive.attempt().failed, archive.files()) == (1, set())


@pytest.mark.parametrize("view", ["_iceberg", PROJECT])
def test_files_that_are_newer_than_a_restored_manifest_are_kept(archive, tmp_path, view):
    archive.export()
    shutil.copytree(archive.records, tmp_path / "backup")
    archive.grow()
    files = archive.files()
    for folder in (archive.records, archive.path / view):
        shutil.rmtree(folder)
    shutil.copytree(tmp_path / "backup", archive.records)

    for _ in range(3):
        archive.export(days=1)

    assert files < archive.files()
    assert "unclaimed.json" in archive.keep.verify(archive.path).notes[0]
    (archive.data / "unclaimed.json").unlink()
    archive.export()
    assert len(files - archive.files()) == 1


def test_files_are_kept_when_all_else_is_lost(archive):
    archive.export()
    files = archive.files()
    for name in ("_bqkeep", "_iceberg", PROJECT):
        shutil.rmtree(archive.path / name)
    for _ in range(2):
        archive.attempt(days=1)
    assert files <= archive.files()


@pytest.mark.parametrize(
    ("content", "code"),
    [
        ('{"format": 3}', "newer_format"),
        ("", "damaged_settings"),
        ('{"format": 2, "folders": true}', "damaged_settings"),
        ('{"format": 2, "keep": [], "folders": true}', "damaged_settings"),
        ('{"format": 2, "keep": ["soon"], "folders": true}', "damaged_settings"),
    ],
)
def test_settings_that_cannot_be_trusted_stop_an_export(sandbox, archive, content, code):
    archive.export()
    archive.settings.write_text(content)
    sandbox.append(T, numbered([1]))
    before = archive.everything()
    report = archive.attempt(keep="all")
    assert (codes(report), report.stopped, archive.everything()) == ([code], True, before)
    assert codes(archive.keep.status(archive.path)) == codes(archive.keep.verify(archive.path)) == [code]


def test_lost_settings_cost_no_version(archive):
    archive.export(keep="all")
    archive.grow()
    archive.settings.unlink()
    assert "settings.json was missing" in archive.export(days=100).notes[0]
    assert (dropped(archive.export()), archive.kept()) == ([], [2, 1])


def test_the_commands_show_versions_holds_and_drops(sandbox, home, archive):
    archive.export(keep="0")
    sandbox.replace(T, numbered([1]))
    archive.export()
    listed = home.json("versions", archive.path, "shop.t")["versions"]
    keys = ("table", "version", "snapshot_id", "rows", "complete", "held")
    assert [[one[key] for key in keys] for one in listed] == [
        [T, 2, 2, 1, True, False],
        [T, 1, 1, 10, True, True],
    ]
    assert "version 1 is held until --drop-versions" in home.run("status", archive.path).stdout
    plan = home.run("export", "shop.t", "--to", archive.path, "--keep", "0", "--drop-versions", "--dry-run")
    assert "Would drop 1 version" in plan.stdout


def test_versions_refuses_a_name_that_means_no_table(archive):
    archive.export()
    for name, error in (("crm.t", NotFoundError), ("", SettingsError), ("a;b", SettingsError)):
        with pytest.raises(BqkeepError) as caught:
            archive.kept(name)
        assert type(caught.value) is error


def test_the_policy_still_applies_to_a_table_that_was_pruned_whole(archive):
    archive.box.add_table(f"{SHOP}.other", "id INT64", numbered([1]))
    archive.export()
    archive.grow(days=1)
    archive.box.drop_table(T)
    archive.export(days=1, prune=True)
    assert archive.kept() == [3, 2, 1]
    archive.export(days=40)
    assert archive.kept() == [3, 2]
