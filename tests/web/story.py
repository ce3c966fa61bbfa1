"""Two weeks of a small warehouse, up to yesterday. Loads run at 03:00, jobs at 05:00 and scans at 07:00."""

from datetime import UTC, datetime, time, timedelta

from bqkeep.model.jsonable import jsonable

P = "acme-shop"
DAYS = 15
LONG = "revenue_by_region_and_product_line_after_returns_and_discounts_v2"
TAG = {"names": ["projects/p/locations/us/taxonomies/1/policyTags/2"]}
ORDERS = [
    {"name": "id", "type": "INT64"},
    {"name": "total", "type": "INT64"},
    {"name": "email", "type": "STRING", "policyTags": TAG},
]
WATCHED = ("c/raw/orders", "c/raw/events_*", "c/raw/rates", "c/mart/joined", "c/mart/daily")


class Story:
    """`times` has a moment after each day's scan, and `seen` what was said of each WATCHED key then."""

    def __init__(self, keep, box, calendar):
        self.keep, self.box, self._calendar = keep, box, calendar
        self.times, self.seen = [], []
        first = datetime.now(UTC).date() - timedelta(days=DAYS)
        for number in range(DAYS):
            self._day = first + timedelta(days=number)
            self._at(3)
            if number == 0:
                self._begin()
            self._load(number)
            self._edit(number)
            self._at(5)
            self._run_jobs(number)
            self._at(7)
            assert keep.scan().problems == ()
            if number in (2, 8, 12, DAYS - 1):
                assert keep.usage().problems == ()
            self._at(9)
            self.times.append(keep.now())
            self.seen.append({key: self._said(key) for key in WATCHED} if number in (2, 8, 12) else None)
        calendar.offset = timedelta()

    def _said(self, key):
        table = self.keep.show(key)
        return jsonable(table) | {"extras": jsonable(self.keep.table_extras(table))}

    def _at(self, hour):
        self._calendar.offset = datetime.combine(self._day, time(hour), UTC) - datetime.now(UTC)

    def _view(self, name, sql, schema):
        self.box.add_view(f"{P}.mart.{name}", sql, schema)

    def _begin(self):
        add = self.box.add_table
        add(f"{P}.raw.orders", ORDERS, claimed_rows=50_000, claimed_bytes=2**40)
        add(f"{P}.raw.clicks", claimed_rows=50_000)
        add(f"{P}.raw.rates", "id INT64, rate INT64", claimed_rows=1)
        add(f"{P}.raw.hour", "day DATE", timePartitioning={"type": "DAY", "expirationMs": "3600000"})
        add(f"{P}.mart.daily", "id INT64, revenue INT64", claimed_rows=100)
        self._view("left", "SELECT id, total, email FROM raw.orders", "id INT64, total INT64, email STRING")
        self._view(
            "right", "SELECT id, total FROM raw.orders JOIN raw.rates USING (id)", "id INT64, total INT64"
        )
        self._view(
            "joined",
            "SELECT l.id, l.total + r.total AS total, l.email AS contact"
            " FROM mart.left l JOIN mart.right r ON l.id = r.id",
            "id INT64, total INT64, contact STRING",
        )
        self._view("old", "SELECT id FROM raw.orders", "id INT64")
        self._view("moved", "SELECT id FROM raw.orders", "id INT64")

    def _load(self, number):
        def grow(name, rows):
            self.box.update(f"{P}.raw.{name}", claimed_rows=self.box.table(f"{P}.raw.{name}").num_rows + rows)

        if number < DAYS - 2:
            grow("orders", 1000 + number % 3 * 40)
        grow("clicks", 2000 + number % 4 * 50 if number < DAYS - 1 else 100)
        self.box.add_table(self._shard(0), claimed_rows=500 + number)

    def _shard(self, back):
        return f"{P}.raw.events_{self._day - timedelta(days=back):%Y%m%d}"

    def _edit(self, number):
        if number == 4:
            self.box.drop_table(f"{P}.raw.rates")
            self.box.drop_table(self._shard(4))
            self.box.update(self._shard(3), claimed_rows=520)
        if number == 6:
            self.box.add_table(f"{P}.raw.rates", "id INT64, factor INT64", claimed_rows=30)
            self.box.drop_table(f"{P}.mart.old")
        if number == 10:
            self._view("moved", "SELECT id FROM raw.clicks", "id INT64")
            sql = "SELECT id, revenue FROM mart.daily JOIN raw.orders USING (id)"
            sql += " JOIN `partner.fx.days` USING (id)"
            self._view(LONG, sql, "id INT64, revenue INT64")
        if number == DAYS - 1:
            self.box.drop_table(f"{P}.raw.rates")

    def _run_jobs(self, number):
        now, orders, add = self.box.now(), f"{P}.raw.orders", self.box.add_job
        if number < DAYS - 2:
            add(P, "loader@example.com", None, now, job_type="LOAD", destination=orders)
        if number >= 5:
            sql = '/* {"app": "dbt"} */ INSERT mart.daily (id, revenue) SELECT id, total FROM mart.joined'
            job = {"reads": [orders], "destination": f"{P}.mart.daily", "statement_type": "INSERT"}
            add(P, "dbt@example.com", sql, now, total_bytes_billed=2**39, **job)
        if number == 11:
            job = {"reads": [orders], "reservation_id": "pool", "total_slot_ms": 1000}
            add(P, "ann@example.com", "SELECT id FROM raw.orders", now, **job)
