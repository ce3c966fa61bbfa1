"""Eleven days of a small warehouse, on the last of which much goes wrong."""

from datetime import UTC, datetime, time, timedelta

P = "acme-shop"
TAG = {"names": ["projects/p/locations/us/taxonomies/1/policyTags/2"]}
PUBLIC = [{"role": "READER", "specialGroup": "allAuthenticatedUsers"}]
LONG_SQL = (
    "SELECT\n"
    + "".join(f"  id + {n} AS sum_{n},\n" for n in range(80))
    + f"FROM `{P}.shop.orders` WHERE id > 5"
)
TIB = 2**40


def live_through(box, keep, calendar):
    """Loads run at 03:00 and scans at 07:00. The clock is left at the last scan, which was yesterday's."""

    def at(days_ago, hour):
        now = datetime.now(UTC)
        calendar.offset = datetime.combine(now.date() - timedelta(days_ago), time(hour), UTC) - now

    def job(user, sql, reads=(), to=None, kind="SELECT", **more):
        tables = [f"{P}.{name}" for name in reads]
        to = to and f"{P}.{to}"
        box.add_job(
            P,
            f"{user}@example.com",
            sql,
            box.now(),
            reads=tables,
            destination=to,
            statement_type=kind,
            **more,
        )

    def load(name, rows=1000):
        box.update(f"{P}.{name}", claimed_rows=box.table(f"{P}.{name}").num_rows + rows)
        job("loader", None, to=name, kind=None, job_type="LOAD")

    at(40, 0)
    for name in ("orders", "feed", "clicks", "coupons", "blinks", "promo"):
        box.add_table(f"{P}.shop.{name}", "id INT64, note STRING", claimed_rows=10_000)
    box.add_table(f"{P}.shop.customers", "id INT64, tier STRING")
    box.add_table(f"{P}.shop.cards", [{"name": "number", "type": "STRING", "policyTags": TAG}])
    box.add_table(f"{P}.old.archive", "id INT64", claimed_rows=1, claimed_bytes=TIB)
    box.add_view(f"{P}.bi.tiers", f"SELECT tier AS level FROM `{P}.shop.customers`")
    box.add_view(f"{P}.bi.sums", LONG_SQL)
    for days_ago in range(11, 1, -1):
        at(days_ago, 3)
        for name in ("orders", "feed", "clicks"):
            load(f"shop.{name}")
        if days_ago == 2:
            box.drop_table(f"{P}.shop.blinks")
            labels = {"looker-context-user_id": "7"}
            job(
                "ann", "SELECT level FROM bi.tiers", ["shop.customers"], total_bytes_billed=TIB, labels=labels
            )
            job("bob", "SELECT id FROM shop.promo", ["shop.promo"], total_bytes_billed=2 * TIB)
        at(days_ago, 7)
        keep.scan()

    at(1, 3)
    load("shop.clicks", 9000)
    box.update(f"{P}.shop.orders", claimed_rows=2000)
    job("purger", "DELETE shop.orders WHERE id > 9", ["shop.orders"], "shop.orders", "DELETE")
    box.update(f"{P}.shop.customers", "id INT64")
    job("dev", "ALTER TABLE shop.customers DROP COLUMN tier", to="shop.customers", kind="ALTER_TABLE")
    box.drop_table(f"{P}.shop.coupons")
    box.add_table(f"{P}.shop.blinks", "id INT64", claimed_rows=10_000)
    box.update(f"{P}.shop.cards", "number STRING")
    box.update(f"{P}.shop.promo", expirationTime=box.now() + timedelta(days=5))
    box.update_dataset(f"{P}.old", access=PUBLIC)
    box.update(f"{P}.bi.sums", view={"query": LONG_SQL.replace("id > 5", "id >= 50"), "useLegacySql": False})
    at(1, 7)
    keep.scan()
    assert keep.usage(since="40d").problems == ()
