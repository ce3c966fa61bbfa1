"""`bqkeep mcp`, as an assistant meets it."""

import json
import shutil
import socket
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import typer.main

from bqkeep import CatalogError, Keep
from bqkeep.cli.app import app
from bqkeep.model.jsonable import jsonable
from bqkeep.store.catalog import Catalog
from tests.support.catalog import UNPACED, clean_scan

P = "acme-shop"
FORMATS = Path(__file__).parents[1] / "formats"
SECRETS = """
secret_manager { enabled = true, key = shop }
connection { json_key = ${secret_manager.key_json}, project_id = ${secret_manager.project} }
connection.billing_project_id = ${ONLY_IN_CRON}
report { notify = [${secret_manager.hook}], ignore = "table = 'ignored'" }
prices.logical_gib = 7
"""


def files(home):
    return {path: path.is_file() and path.read_bytes() for path in home.path.rglob("*")}


def set_keys(field):
    return {key: value for key, value in field.items() if value or key == "nullable"}


def test_the_tools_answer_as_the_commands_do_and_touch_nothing(sandbox, keep, home, assistant):
    home.connect(extra=UNPACED + "profile.store_values = true")
    rows = [{"id": 987654321, "city": "Quokkaville"}] * 30
    sandbox.add_table(f"{P}.shop.orders", "id INT64, city STRING, note STRING", rows)
    sandbox.add_table(f"{P}.shop.ignored", claimed_rows=1, claimed_bytes=2**30)
    sandbox.add_view(f"{P}.shop.v", f"SELECT id AS n, note FROM `{P}.shop.orders`")
    clean_scan(keep)
    keep.profile("c/shop/orders")
    sandbox.update(f"{P}.shop.orders", "id INT64, city STRING")
    sandbox.drop_table(f"{P}.shop.ignored")
    sandbox.add_table(f"{P}.shop.large", claimed_rows=1, claimed_bytes=2**30)
    clean_scan(keep)
    shown = jsonable(keep.show("c/shop/orders"))
    assert "Quokkaville" in json.dumps(shown)
    expected = {
        ("search", "results"): ({"words": "orders"}, keep.search("orders")),
        ("ls", "tables"): ({"prefix": f"{P}.shop"}, keep.ls()),
        ("show", "tables"): ({"key": "c/shop"}, keep.ls()),
        ("changes", "changes"): ({"kind": "schema", "since": "1d"}, keep.changes(kinds=["schema"])),
        ("lineage", "columns"): (
            {"key": "c/shop/v", "columns": True},
            keep.lineage("c/shop/v", columns=True).columns,
        ),
        ("report", "findings"): (
            {"connection": ["c"]},
            [one for one in keep.report().findings if "ignored" not in one.key],
        ),
    }
    keep.close()
    # These settings would have the profile's values erased, and the file vacuumed, by any other command.
    file = home.connect(extra=SECRETS + "profile.store_values = false")
    with socket.create_server(("127.0.0.1", 0)) as amazon:
        (home.path / "application.conf").write_text(
            "secret-manager { provider = aws-secrets-manager, configuration.region = eu-west-1 }"
        )
        before, calls = files(home), len(sandbox.calls)
        asker = assistant(
            "--verbose", env={"AWS_ENDPOINT_URL": f"http://127.0.0.1:{amazon.getsockname()[1]}"}
        )
        for (name, key), (arguments, right) in expected.items():
            assert right and asker.ask(name, **arguments)[key] == jsonable(right), name
        answer = asker.ask("show", key="c/shop/orders")
        assert "withheld" in answer.pop("notes")[0]
        assert answer == shown | {"profile": None, "fields": list(map(set_keys, shown["fields"]))}
        for text in (json.dumps(answer), json.dumps(asker.ask("show", key="c/shop/orders/city", at="0s"))):
            assert "Quokkaville" not in text and "987654321" not in text
        assert [one["path"] for one in asker.ask("ls", prefix="c/shop/v", fields=True)["fields"]] == [
            "n",
            "note",
        ]
        cost = asker.ask("cost")
        assert (cost["costs"][0]["storage"], cost["problems"]) == ("7", [])
        assert files(home) == before
        file.write_text(file.read_text() + "\nprices.query_tib = ${secret_manager.price}")
        for name in ("cost", "report"):
            assert asker.ask(name)["problems"][0]["code"] == "secret_not_read"
        amazon.setblocking(False)
        with pytest.raises(BlockingIOError):
            amazon.accept()
    assert len(sandbox.calls) == calls


def test_tools_mistakes_and_catalogs_that_cannot_be_read(home, assistant):
    asker, commands = assistant(mode="legacy"), typer.main.get_command(app).commands
    tools = asker.tools()
    assert list(tools) == ["search", "ls", "show", "changes", "lineage", "cost", "report"]
    for name, tool in tools.items():
        flags = {one.opts[0].lstrip("-") for one in commands[name].params}
        arguments = tool.input_schema["properties"]
        assert set(arguments) == flags - {"home", "json", "verbose", "csv", "send", "exit-code"} | {"cursor"}
        assert tool.annotations.read_only_hint and all(one["description"] for one in arguments.values())

    before = files(home)
    assert "bqkeep scan" in asker.refusal("ls")["remedy"]
    assert files(home) == before
    home.connect(endpoints={})
    shutil.copy(FORMATS / "third/catalog.db", home.path)
    before = files(home)
    problem = asker.refusal("report")
    assert (problem["code"], files(home)) == ("older_format", before)
    assert f"bqkeep ls --home {home.path}" in problem["remedy"]
    assert home.run("ls").code == 0
    assert asker.ask("ls", prefix=None)["total"] == 3

    for name, arguments, code, remedy in (
        ("report", {"send": True}, "bad_arguments", "since, connection"),
        ("show", {}, "bad_arguments", "project.dataset.table"),
        ("show", {"key": "c/shop/ordres"}, "not_found", "c/shop/orders"),
        ("show", {"key": "x" * 100_000}, "bad_arguments", "key"),
        ("ls", {"prefix": "c/shpo", "fields": True}, "not_found", "c/shop"),
        ("ls", {"protected": True}, "bad_arguments", "--fields"),
        ("ls", {"cursor": "1"}, "bad_cursor", "no cursor"),
        ("search", {"words": "a", "limit": 0}, "bad_arguments", "most results"),
        ("changes", {"since": "soon"}, "bad_time", "7d"),
        ("changes", {"kind": ["gone"]}, "bad_kind", "deleted"),
        ("changes", {"prefix": "c/nowhere"}, "not_found", ""),
        ("changes", {"after": 10**30}, "bad_id", "0"),
        ("cost", {"by": "team"}, "bad_arguments", "user"),
        ("scan", {}, "unknown_tool", "search"),
    ):
        problem = asker.refusal(name, **arguments)
        assert (problem["code"], remedy in problem["remedy"]) == (code, True), problem
    (home.path / "catalog.db").write_bytes(b"rubbish" * 1000)
    assert asker.refusal("ls")["code"] == "catalog_damaged"


@pytest.mark.parametrize("size", [400, pytest.param(10_000, marks=pytest.mark.slow)])
def test_long_answers_come_whole_and_once_though_a_scan_runs(size, sandbox, keep, assistant):
    columns = [
        {"name": f"column_{n}", "type": "STRING", "description": f'"{n}" \\ é' * 5} for n in range(size)
    ]
    sql = f"SELECT * FROM `{P}.shop.wide` -- " + 'a "long" remark ' * size * 3
    sandbox.add_table(f"{P}.shop.wide", columns)
    sandbox.add_view(f"{P}.shop.v", sql + "\n" * 20_000, columns, description="é" * 16_000)
    for n in range(min(size // 3, 600)):
        sandbox.add_table(f"{P}.many.t{n}")
        when = sandbox.now() - timedelta(hours=1)
        sandbox.add_job(
            P, f"{'reader' * 20}{n}@example.com", "SELECT 1 FROM shop.wide", when, reads=[f"{P}.shop.wide"]
        )
    clean_scan(keep)
    keep.usage()
    # `keep` stays open, as `serve` would, so its writes are in the log.
    asker = assistant()
    for key in ("c/shop/v", "c/shop/wide"):
        shown, calls = jsonable(keep.show(key)), asker.calls
        assert asker.whole("show", key=key) == shown | {
            "fields": list(map(set_keys, shown["fields"])),
            "notes": [],
        }
        assert asker.calls > calls + 2
    assert asker.whole("lineage", key="c/shop/v", columns=True) == jsonable(
        keep.lineage("c/shop/v", columns=True)
    )
    assert asker.whole("cost", by="user")["costs"] == jsonable(keep.cost(by="user").costs)
    assert "best 20 of at least" in asker.ask("search", words="column")["notes"][0]
    assert asker.ask("changes", limit=1)["total"] == len(keep.changes())

    begun, fields = asker.ask("changes"), asker.ask("ls", fields=True)
    changes, keys = jsonable(keep.changes()), [one.key for one in keep.ls(fields=True)]
    cursor = begun["more"][0]["cursor"]
    assert asker.refusal("changes", breaking=True, cursor=cursor)["code"] == "bad_cursor"
    sandbox.update(f"{P}.shop.wide", columns[:1])
    clean_scan(keep)
    assert asker.whole("changes", begun)["changes"] == changes
    assert [one["key"] for one in asker.whole("ls", fields, fields=True)["fields"]] == keys
    (removal,) = asker.whole("changes", breaking=True, prefix="c/shop/wide")["changes"]
    assert removal == jsonable(keep.changes("c/shop/wide", breaking=True)[0])
    assert len(removal["details"]) == size - 1


@pytest.mark.slow
def test_the_error_of_a_failed_job_quotes_no_value(sandbox, keep, home, assistant):
    exports = 'exports += { names = ["shop.v"], to = "copy" }\n'
    home.connect(extra=UNPACED + exports + "profile { store_values = true, filter = \"table = 'v'\" }")
    sandbox.add_table(f"{P}.shop.t", "city STRING", [{"city": "Quokkaville"}])
    sandbox.add_view(f"{P}.shop.v", f"SELECT CAST(city AS INT64) AS n FROM `{P}.shop.t`", "n INT64")
    clean_scan(keep)
    assert "Quokkaville" in keep.profile().problems[0].reason
    assert "Quokkaville" in keep.export().problems[0].reason
    report = assistant().ask("report")
    assert "Quokkaville" not in json.dumps(report)
    assert sorted(one["kind"] for one in report["findings"]) == ["copy_stale", "job_failed", "job_failed"]


def test_a_read_that_a_writer_may_have_spoiled_is_refused(home):
    file = home.path / "catalog.db"
    Catalog(file).close()
    with pytest.raises(CatalogError, match="while it was being read"), Catalog(file, read_only=True).read():
        subprocess.run([sys.executable, "-c", GROW, file], check=True)
    with Keep(home.path, read_only=True) as keep, pytest.raises(CatalogError, match="read-only"):
        keep.scan(project=P)


def test_the_log_of_a_killed_writer_is_read_and_left_as_it_is(home):
    file = home.path / "catalog.db"
    Catalog(file).close()
    subprocess.run([sys.executable, "-c", GROW + "; import os; os._exit(0)", file], check=True)
    before = files(home)
    with Catalog(file, read_only=True).read() as db:
        assert db.exec_driver_sql("SELECT count(*) FROM connections").scalar() == 1
    assert files(home) == before and Path(f"{file}-wal") in before


GROW = (
    "import sqlite3, sys; db = sqlite3.connect(sys.argv[1], isolation_level=None); "
    "db.execute(\"INSERT INTO connections (code, name) VALUES ('c', hex(zeroblob(9000)))\")"
)


def test_without_the_extra_it_names_the_install_line(home):
    without = "import sys; sys.modules['mcp'] = None; from bqkeep.cli import main; main()"
    ended = subprocess.run([sys.executable, "-c", without, "mcp", "--home", home.path], capture_output=True)
    assert (ended.returncode, ended.stdout, b"pip install 'bqkeep[mcp]'" in ended.stderr) == (2, b"", True)
