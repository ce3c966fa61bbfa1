"""How runs are locked and recorded, with real processes that are killed."""

import threading

import pytest

from tests.support.catalog import UNPACED

TABLE = "acme-shop.meta.tables"


@pytest.fixture(autouse=True)
def estate(sandbox, home, keep):
    sandbox.add_table("acme-shop.shop.orders", "id INT64", [{"id": 1}])
    sandbox.add_dataset("acme-shop.meta")
    assert not keep.scan().problems


@pytest.fixture
def stuck(sandbox, home):
    """Starts a command, and returns its process once that is waiting for BigQuery."""
    release = threading.Event()

    def start(*command):
        arrived = threading.Event()
        sandbox.before("tables.get", lambda _: (arrived.set(), release.wait(90)), times=1)
        process = home.spawn(*command)
        assert arrived.wait(90)
        return process

    yield start
    release.set()


def kill(process):
    process.kill()
    process.wait()


def outcomes(keep, job):
    return [run.outcome for run in reversed(keep.runs(20)) if run.job == job]


def test_a_killed_export_reads_as_interrupted_and_a_live_one_does_not(keep, stuck, start, tmp_path):
    first = stuck("export", "shop.orders", "--to", tmp_path / "a")
    assert keep.export("shop.orders", to=tmp_path / "b").copied == 1
    assert outcomes(keep, "export") == ["running", "done"]
    kill(first)
    assert start().outcomes()[1:] == [("export", "c", "interrupted"), ("export", "c", "done")]
    assert keep.export("shop.orders", to=tmp_path / "a").copied == 1
    assert outcomes(keep, "export") == ["interrupted", "done", "done"]
    assert list(keep.home.glob("catalog.db.locks/run-*")) == []


def test_publishes_to_one_table_take_turns_and_to_another_overlap(home, keep, stuck):
    first = stuck("publish", "--table", TABLE)
    assert not keep.publish(f"{TABLE}_2").problems
    second = home.spawn("publish", "--table", TABLE)
    assert f"Waiting for another publish of {TABLE}" in second.stderr.readline()
    assert outcomes(keep, "publish") == ["running", "done"]
    kill(first)
    assert second.wait(90) == 0
    assert outcomes(keep, "publish") == ["interrupted", "done", "done"]


def test_a_killed_profile_frees_its_connection(keep, stuck):
    first = stuck("profile", "c/shop/orders")
    assert [one.code for one in keep.profile("c/shop/orders").problems] == ["profile_running"]
    assert not keep.profile("c/shop/orders", dry_run=True).problems
    kill(first)
    assert outcomes(keep, "profile") == ["interrupted"]
    assert len(keep.profile("c/shop/orders").profiles) == 1


def test_a_dry_run_records_nothing(keep, tmp_path):
    assert keep.export("shop.orders", to=tmp_path / "a", dry_run=True).copied == 1
    assert keep.publish(TABLE, dry_run=True).publishes
    assert keep.profile("c/shop/orders", dry_run=True).plans
    assert [run.job for run in keep.runs(20)] == ["scan"]


def test_each_connection_has_its_own_record_of_an_export(home, keep):
    for code, more in (("c", ""), ("d", ""), ("rehearsal", ", dry_run = true")):
        home.connect(code, extra=f"{UNPACED}exports = [{{dataset = shop, to = copy-{code}{more}}}]")
    assert keep.export().copied == 2
    runs = [(run.connection, run.summary["copied"]) for run in keep.runs(20) if run.job == "export"]
    assert runs == [("d", 1), ("c", 1)]


def test_an_unattended_run_records_what_kept_it_from_starting(keep):
    keep.run("publish", "c")
    run = keep.runs(1)[0]
    assert (run.job, run.connection, run.outcome) == ("publish", "c", "failed")
    assert [problem.code for problem in run.problems] == ["no_table"]


def test_health_recovers_when_a_broken_file_is_mended(home, keep):
    file = home.connect(extra="{{{")
    for job in ("scan", "publish"):
        keep.run(job)
    assert [job.outcome for job in keep.health().runs] == ["failed", "failed"]
    assert not keep.health().ok
    assert home.connect() == file
    health = keep.health()
    assert (health.ok, [(job.job, job.outcome) for job in health.runs]) == (True, [("scan", "done")])
