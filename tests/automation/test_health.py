"""Outcomes and health follow what happened."""

import pytest

from tests.support.catalog import UNPACED

SLOW = pytest.mark.slow
SET_UP = f"""{UNPACED}
profile.filter = always
usage.enabled = true
publish.table = "acme-shop.meta.tables"
exports = [{{dataset = shop, to = shop}}, {{dataset = crm, to = crm}}]
"""


@pytest.fixture(autouse=True)
def estate(sandbox, home, keep):
    for name in ("shop.orders", "crm.people"):
        sandbox.add_table(f"acme-shop.{name}", "id INT64", [{"id": 1}])
    sandbox.add_dataset("acme-shop.meta")
    home.connect(extra=SET_UP)
    assert not keep.scan().problems


def outcome(keep, job):
    keep.run(job)
    (run,) = keep.runs(1)
    assert run.job == job and bool(run.problems) == (run.outcome != "done")
    return run.outcome, keep.health().ok


@pytest.mark.parametrize(
    ("job", "denied"),
    [
        ("scan", "*"),
        ("profile", "tables.getData"),
        *(pytest.param(job, "*", marks=SLOW) for job in ("usage", "profile", "publish", "export")),
        pytest.param("scan", "tables.list", marks=SLOW),
        pytest.param("export", "tables.getData", marks=SLOW),
    ],
)
def test_a_job_that_is_denied_everywhere_fails_until_it_is_allowed(sandbox, keep, job, denied):
    with sandbox.deny(denied, on="acme-shop"):
        assert outcome(keep, job) == ("failed", False)
    assert outcome(keep, job) == ("done", True)


def test_a_scan_that_can_list_tables_and_read_none_fails(sandbox, keep):
    with sandbox.deny("tables.get", on="acme-shop"):
        keep.scan(full=True)
    assert (keep.runs(1)[0].outcome, keep.health().ok) == ("failed", False)


@pytest.mark.parametrize("job", ["scan", "profile"])
def test_one_denied_dataset_is_only_partial(sandbox, keep, job):
    with sandbox.deny("*", on="acme-shop.crm"):
        assert outcome(keep, job) == ("partial", True)


def test_a_filter_that_selects_nothing_leaves_a_row_that_says_so(home, keep):
    home.connect(extra=UNPACED + """profile.filter = "table = 'ordres'" """)
    assert outcome(keep, "profile") == ("failed", False)
    assert "profile.filter selects no table" in keep.runs(1)[0].problems[0].reason


@pytest.mark.parametrize("other", ["shop", "crm"])
def test_one_configured_export_that_fails_is_not_hidden_by_another(sandbox, home, keep, other):
    home.connect(extra=SET_UP.replace("to = shop", f"to = {other}"))
    with sandbox.deny("*", on="acme-shop.crm"):
        assert outcome(keep, "export") == ("failed", False)
    summary = keep.runs(1)[0].summary
    assert (summary["copied"], summary["failed_destinations"]) == (1, [str(home.path / "crm")])


def test_a_typo_in_an_included_file_counts_until_it_is_mended(home, keep):
    included = home.path / "common.hocon"
    home.connect(extra=UNPACED + 'include "../common.hocon"')
    for text, ok in (("", True), ("filter = 'nonsense", False), ("filter = always", True)):
        included.write_text(text)
        assert keep.health().ok == ok


def test_a_run_that_could_not_load_unchanged_files_still_counts(home, keep, monkeypatch):
    """As when a secret manager was down."""
    home.connect(extra=UNPACED + "name = ${NAME_FOR_THE_TEST}")
    monkeypatch.setenv("NAME_FOR_THE_TEST", "Shop")
    assert keep.health().ok
    monkeypatch.delenv("NAME_FOR_THE_TEST")
    assert outcome(keep, "scan") == ("failed", False)


@pytest.mark.parametrize(
    ("job", "one_off"),
    [
        ("export", lambda keep: keep.export("shop.orders", to=keep.home / "by-hand")),
        pytest.param("export", lambda keep: keep.export(exclude="people"), marks=SLOW),
        ("profile", lambda keep: keep.profile("c/shop/orders", full=True)),
        pytest.param("publish", lambda keep: keep.publish("acme-shop.meta.other"), marks=SLOW),
    ],
)
def test_a_one_off_neither_hides_a_failure_nor_is_one(sandbox, keep, job, one_off):
    with sandbox.deny("*", on="acme-shop"):
        one_off(keep)
        assert keep.runs(1)[0].outcome == "failed" and keep.health().ok
        assert keep.last_starts()[job] == {"c": None}
        keep.run(job)
    one_off(keep)
    assert keep.runs(1)[0].outcome == "done" and not keep.health().ok
    assert [run.outcome for run in keep.overview().runs if run.job == job] == ["done", "failed"]


def test_a_mended_typo_clears_every_job_and_uncovers_a_real_failure(sandbox, home, keep):
    def break_and_mend():
        home.connect(extra=SET_UP + "filter = 'nonsense")
        assert not keep.health().ok
        for job in ("scan", "usage", "profile", "publish", "export"):
            assert outcome(keep, job) == ("failed", False)
        home.connect(extra=SET_UP)

    break_and_mend()
    assert keep.health().ok
    with sandbox.deny("*", on="acme-shop"):
        keep.run("profile")
    break_and_mend()
    assert not keep.health().ok
