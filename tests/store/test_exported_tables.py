"""The tables of an export run, which formats before 0005 listed in its summary."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from bqkeep import Keep
from bqkeep.store.catalog import Catalog
from bqkeep.store.destinations import destinations_of

FORMATS = Path(__file__).parents[1] / "formats"
ORDERS, OLD, OTHER = "acme-shop.shop.orders", "acme-shop.shop.old", "elsewhere.d.t"


def line(to, table, **counts):
    return {
        "to": to,
        "table": table,
        "copied": 0,
        "unchanged": 0,
        "removed": 0,
        "failed": 0,
        "rows": 0,
    } | counts


@pytest.mark.parametrize("folder", ["first", "fourth"])
def test_an_older_catalogs_exports_still_show_and_are_forgotten(home, folder):
    file = Path(shutil.copy(FORMATS / folder / "catalog.db", home.path))
    summaries = [
        {
            "copied": 3,
            "exports": [line("/a", ORDERS, copied=1, rows=5), line("/b", ORDERS, copied=2, rows=7)],
        },
        {},
        {
            "copied": 0,
            "exports": [line("/a", ORDERS, unchanged=4), line("/a", OLD, failed=1), line("/a", OTHER)],
        },
    ]
    with closing(sqlite3.connect(file)) as db, db:
        rows = [(day, day, json.dumps(summary)) for day, summary in enumerate(summaries)]
        db.executemany("INSERT INTO runs VALUES (NULL, 'export', NULL, ?, ?, 'done', ?, '[]')", rows)
    connection = home.connect()

    def destinations(name):
        with closing(Catalog(file)) as catalog, catalog.read() as db:
            found = destinations_of(db, name, is_prefix=True)
        return [(to, one.left, one.failed) for to, one in found.items()]

    with Keep(home.path) as keep:
        assert [run.summary for run in keep.runs(3)] == [{"copied": 0}, {}, {"copied": 3}]
        shown = keep.table_extras(keep.show("c/shop/orders")).exports
        counts = [(one.to, one.copied, one.unchanged, one.rows) for one in shown]
        assert counts == [("/a", 0, 4, 0), ("/b", 2, 0, 7)]
        assert destinations("acme-shop.shop.o") == [("/a", [ORDERS], [OLD]), ("/b", [ORDERS], [])]
        connection.unlink()
        keep.forget("c")
    assert (destinations("acme-shop"), destinations("elsewhere")) == ([], [("/a", [], [])])
