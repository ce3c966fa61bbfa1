"""Commands and pages on a catalog of 100,000 tables and 2 million fields, with a month of jobs."""

import re
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import timedelta
from http.client import HTTPConnection
from random import Random
from statistics import quantiles
from urllib.parse import quote

from benchmarks.bench import BQKEEP, Bench, BenchError, expect
from benchmarks.catalogs import drop_columns, large_estate, place_catalog
from benchmarks.estate import Estate
from benchmarks.jobs import Workload, add_jobs
from benchmarks.remote import PROJECT, sandbox
from benchmarks.report import Row, judged, timed
from bqkeep.api.home import Home
from bqkeep.model.runs import Result
from bqkeep.model.times import utc_now
from bqkeep.sandbox import Sandbox
from bqkeep.store.runs import recorded

# Words in the fields of most tables are the hardest searches.
_COMMON_WORD, _COMMON_PAIR = "customer", "customer order"
_BEGUN_PAIR = "cust ord"
_REQUESTS_A_REPEAT = 20
_JOBS_A_SHAPE = 100
_BREAKS = 20
_COPY = "unmade-copy"


def run(bench: Bench) -> list[Row]:
    estate = large_estate(bench.scaled(100_000))
    place_catalog(bench, estate)
    fields = sum(map(estate.field_count, range(estate.tables)))
    numbers = Random(0).choices(range(estate.tables), k=bench.repeats * _REQUESTS_A_REPEAT)
    commands = _commands(bench, estate, numbers[: bench.repeats])
    workload = Workload(estate, max(1, estate.tables // 50))
    add_history(bench, workload)
    add_export(bench, estate)
    return [
        Row(f"A catalog of {estate.tables:,} tables, {fields:,} fields", ""),
        *commands,
        Row(f"  with {workload.shapes * _JOBS_A_SHAPE:,} jobs, dropped columns and an export", ""),
        *pages(bench, workload, numbers),
    ]


def add_history(bench: Bench, workload: Workload) -> None:
    """A month of jobs, and then some tables at the head of their chains lose a column."""
    jobs = range(workload.shapes * _JOBS_A_SHAPE)
    with sandbox() as remote:
        remote.call(Sandbox.add_dataset, f"{PROJECT}.{workload.estate.names(0)[0]}")
        remote.connect(bench.work)
        remote.call(add_jobs, workload, jobs, utc_now() - timedelta(days=29), utc_now())
        expect("new jobs", bench.ask("usage", "--home", bench.work)["usages"][0]["jobs"], len(jobs))
    heads = [workload.sources(shape)[0] for shape in range(0, workload.shapes, 40)]
    drop_columns(bench.work, workload.estate, heads[:_BREAKS])


def add_export(bench: Bench, estate: Estate) -> None:
    """The record of an export of every table. No copy is made."""
    counts = {"copied": 1, "unchanged": 0, "removed": 0, "failed": 0, "rows": 1}
    to = str(bench.work / _COPY)
    tables = [{"to": to, "table": estate.ref(number), **counts} for number in range(estate.tables)]
    totals = {name: count * estate.tables for name, count in counts.items()}
    with (
        closing(Home(bench.work, utc_now)) as home,
        recorded(home.catalog(), "export", "c", utc_now, one_off=True) as export,
    ):
        export.result = Result(totals | {"destinations": [to], "exports": tables})


def _commands(bench: Bench, estate: Estate, numbers: Sequence[int]) -> list[Row]:
    """Timed as people run them, with text output. Their JSON is then checked."""
    home = ("--home", bench.work)
    runs: dict[str, list] = {}
    for number in numbers:
        key, (dataset, name) = estate.key(number), estate.names(number)
        commands = {
            "show": (["show", key], name),
            "search for a table's name": (["search", name], name),
            "search for a common word": (["search", _COMMON_WORD], _COMMON_WORD),
            "ls of a dataset": (["ls", f"c/{dataset}"], dataset),
        }
        expect("fields shown", len(bench.ask("show", key, *home)["fields"]), estate.field_count(number))
        found = [result["key"] for result in bench.ask("search", name, *home)["results"]]
        expect(f"whether a search finds {key}", key in found, True)
        siblings = next(tables for tables in estate.datasets() if number in tables)
        expect("tables listed", len(bench.ask("ls", f"c/{dataset}", *home)["tables"]), len(siblings))
        for label, (arguments, text) in commands.items():
            runs.setdefault(label, []).append(run := bench.bqkeep(*arguments, *home))
            expect(f"whether {label} prints {text}", text in run.output, True)
    helps = [bench.bqkeep("--help") for _ in numbers]
    expect("whether --help lists export", all("export" in run.output for run in helps), True)
    return [*(timed(f"  {label}", runs[label], 0.6) for label in runs), timed("  --help", helps, 0.3)]


def pages(bench: Bench, workload: Workload, numbers: Sequence[int]) -> list[Row]:
    estate = workload.estate
    times: dict[str, list[float]] = {}
    with _serving(bench) as (connection, token):
        for number in numbers:
            key, (dataset, name) = estate.key(number), estate.names(number)
            shape = number % workload.shapes // 4 * 4
            built, column = estate.key(5 * shape), workload.columns(5 * shape)[0]
            # Each with a text that only a page with results holds.
            addresses = {
                "overview, with findings": ("/", "Breaks queries by"),
                "connection": ("/browse/c", "/browse/c/"),
                "dataset": (f"/browse/c/{dataset}", f"/tables/c/{dataset}/"),
                "table": (f"/tables/{key}", estate.resource(number)["description"]),
                "search for a name": (f"/search?q={quote(name)}", f"/tables/{key}"),
                "search for a common word": (f"/search?q={_COMMON_WORD}", "/tables/c/"),
                "search for two common words": (f"/search?q={quote(_COMMON_PAIR)}", "/tables/c/"),
                "search for two letters": (f"/search?q={name[:2]}", "/tables/c/"),
                "search for two begun words": (f"/search?q={quote(_BEGUN_PAIR)}", "/tables/c/"),
                "one change": (f"/changes/{number + 1}", "_mart_"),
                "changes": ("/changes", "/tables/c/"),
                "breaking changes": ("/changes?breaking=true", "Breaks columns"),
                "a table that jobs write": (f"/tables/{built}", "@example.com"),
                "a table's lineage": (f"/lineage/{built}", estate.names(5 * shape + 2)[1]),
                "a column's lineage": (f"/lineage/{built}/{column}", estate.names(5 * shape + 2)[1]),
                "cost": ("/cost", "@example.com"),
                "cost of a dataset": (f"/cost?prefix={built.rpartition('/')[0]}", "@example.com"),
                "unread tables": ("/cost?unread=30d", "/tables/c/"),
                "versions": (f"/versions/{key}", _COPY),
                "admin": ("/admin", _COPY),
                "health": ("/healthz", "export"),
                "metrics": ("/metrics", "bqkeep_findings"),
            }
            for label, (path, text) in addresses.items():
                times.setdefault(label, []).append(_milliseconds(connection, token, path, text))
    rows = []
    for label, samples in times.items():
        slow = quantiles(samples, n=20, method="inclusive")[-1]
        row = judged(f"  page, p95: {label}", slow, "{:.0f} ms", "at most", 150)
        rows.append(row._replace(runs=f"{len(samples)}: {min(samples):.0f} to {max(samples):.0f}"))
    return rows


def _milliseconds(connection: HTTPConnection, token: str, path: str, text: str) -> float:
    started = time.perf_counter()
    connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
    response = connection.getresponse()
    page = response.read()
    seconds = time.perf_counter() - started
    expect(
        f"the status of {path}, and whether it holds {text}",
        (response.status, text.encode() in page),
        (200, True),
    )
    return 1000 * seconds


@contextmanager
def _serving(bench: Bench) -> Iterator[tuple[HTTPConnection, str]]:
    command = [BQKEEP, "serve", "--port", "0", "--no-schedule", "--home", bench.work]
    with subprocess.Popen(command, env=bench.environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"(127\.0\.0\.1:\d+)/\?token=(\w+)", server.stdout.readline())
            if not address:
                raise BenchError("bqkeep serve did not start")
            with closing(HTTPConnection(address[1], timeout=60)) as connection:
                yield connection, address[2]
        finally:
            server.terminate()
