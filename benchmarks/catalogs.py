"""Catalogs of large estates, cached, and counting what a catalog holds."""

import hashlib
import shutil
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from pathlib import Path

import bqkeep
from benchmarks.bench import HERE, TOOLS, Bench, expect, tell
from benchmarks.estate import Estate
from benchmarks.remote import PROJECT, write_home
from bqkeep.api.home import Home
from bqkeep.bigquery.resources import listed_table_from, table_from
from bqkeep.config.connection import Connection
from bqkeep.model.fields import walk
from bqkeep.model.refs import DatasetRef
from bqkeep.model.tables import Dataset
from bqkeep.model.times import utc_now
from bqkeep.scan.plan import plan_dataset
from bqkeep.scan.reconcile import changed_groups, reconcile
from bqkeep.store.entries import select_stored, stored_entry
from bqkeep.store.known import entries_headed_by, known_dataset
from bqkeep.store.recording import record_scan


def large_estate(tables: int) -> Estate:
    return Estate(tables, dataset_size=1000, spread=17)


def place_catalog(bench: Bench, estate: Estate) -> None:
    """Makes the scratch folder a home that has scanned the estate."""

    def build(home: Path) -> None:
        build_catalog(write_home(home), estate)
        expect_catalog(home, estate)

    cached = cached_home(bench, str(estate.tables), [HERE / "estate.py", Path(__file__)], build)
    shutil.copytree(cached, bench.work, dirs_exist_ok=True)


def cached_home(bench: Bench, name: str, sources: Sequence[Path], build: Callable[[Path], None]) -> Path:
    """The home that `build` makes. `sources` are the benchmarks' files that decide what it holds."""
    folder = TOOLS / "catalogs" / name
    cached = folder / _stamp(sources)
    if bench.reuse_catalogs:
        cached = next(folder.glob("*-*"), cached)
    if not cached.exists():
        tell(f"  building a catalog ({name})")
        shutil.rmtree(folder, ignore_errors=True)
        build(folder / "unfinished")
        (folder / "unfinished").rename(cached)
    return cached


def expect_catalog(path: Path, estate: Estate) -> None:
    """For a catalog that has seen one scan."""
    with closing(Home(path, utc_now)) as home, home.reading() as scope:
        entries = (stored_entry(row).entry for row in scope.db.execute(select_stored()))
        counts = [len(list(walk(entry.head.schema))) for entry in entries]
    wanted = estate.tables, sum(map(estate.field_count, range(estate.tables)))
    expect("tables and fields in the catalog", (len(counts), sum(counts)), wanted)


def _stamp(own: Sequence[Path]) -> str:
    """Changes with the code that decides what is stored, and by the day, since old details are read again."""
    package = Path(bqkeep.__file__).parent
    sources = [path for layer in ("model", "store") for path in sorted((package / layer).rglob("*.py"))]
    code = b"".join(path.read_bytes() for path in (*sources, *own))
    return f"{utc_now():%Y%m%d}-{hashlib.sha256(code).hexdigest()[:12]}"


def build_catalog(path: Path, estate: Estate) -> None:
    with closing(Home(path, utc_now)) as home:
        (connection,) = home.connections().connections
        home.register(connection)
        for numbers in estate.datasets():
            _record(home, connection, estate, numbers)


def drop_columns(path: Path, estate: Estate, tables: Collection[int]) -> None:
    """A later scan of their datasets finds each of these tables without its first column."""
    with closing(Home(path, utc_now)) as home:
        (connection,) = home.connections().connections
        for numbers in estate.datasets():
            if any(number in numbers for number in tables):
                _record(home, connection, estate, numbers, narrowed=tables)


def _record(
    home: Home, connection: Connection, estate: Estate, numbers: range, narrowed: Collection[int] = ()
) -> None:
    """The steps of a scan, less its calls to BigQuery."""
    ref, now = DatasetRef(PROJECT, estate.names(numbers[0])[0]), utc_now()
    resources = {estate.names(number)[1]: estate.resource(number) for number in numbers}
    for number in set(narrowed).intersection(numbers):
        resource = resources[estate.names(number)[1]]
        del resource["schema"]["fields"][0]
        resource["lastModifiedTime"] = str(int(1000 * now.timestamp()))
    listing = [
        listed_table_from(it | {"tableReference": {"tableId": name}}) for name, it in resources.items()
    ]
    fetched = {name: table_from(ref.table(name), it) for name, it in resources.items()}
    with home.catalog().read() as db:
        known = known_dataset(db, connection.code, ref)
        stored = entries_headed_by(db, connection.code, ref, known.heads)
    plan = plan_dataset(connection, ref, known, listing, {}, now)
    update = reconcile(connection, plan, changed_groups(plan, fetched, (), now), fetched, stored, now)
    with home.catalog().write() as db:
        record_scan(db, connection.code, plan.key, Dataset(ref, "US"), update, now)
