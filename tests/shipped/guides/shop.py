"""The project in the guides' examples, and its clock."""

from datetime import UTC, date, datetime, timedelta

from bqkeep.sandbox import Sandbox
from tests.shipped.user import PROJECT

CUSTOMERS, ORDERS = f"{PROJECT}.shop.customers", f"{PROJECT}.shop.orders"
GA4 = f"{PROJECT}.analytics_123456789"
_VIEW = f"""SELECT loyalty_tier, SUM(total) AS revenue
FROM `{ORDERS}` JOIN `{CUSTOMERS}` USING (customer_id) GROUP BY loyalty_tier"""
_CUSTOMER = "customer_id INT64, email STRING, country STRING"
_EVENT = """event_date STRING, event_name STRING, user_pseudo_id STRING,
event_params ARRAY<STRUCT<key STRING, value STRUCT<string_value STRING, int_value INT64>>>"""


class Shop:
    """Its clock starts 100 days ago. Lower `ago` to move on, and to nothing before a command runs."""

    def __init__(self):
        self.ago = timedelta(days=100)
        self.box = Sandbox(clock=self.now)
        self.box.require_auth = True
        self.box.add_project(PROJECT)

    def now(self):
        return datetime.now(UTC) - self.ago

    def add_sales(self):
        """200 customers, three days of 100 orders, and a view of both."""
        customers = [
            {
                "customer_id": n,
                "email": f"customer{n}@example.com",
                "country": ("DE", "FR")[n % 2],
                "loyalty_tier": ("gold", "silver")[n % 2],
            }
            for n in range(200)
        ]
        self.box.add_table(
            CUSTOMERS, f"{_CUSTOMER}, loyalty_tier STRING", customers, description="One row for each account"
        )
        self.box.add_table(
            ORDERS,
            "order_id INT64, customer_id INT64, day DATE, total NUMERIC",
            [order for day in (1, 2, 3) for order in orders(day)],
            timePartitioning={"type": "DAY", "field": "day"},
        )
        self.box.add_view(f"{PROJECT}.reporting.revenue_by_tier", _VIEW)

    def add_events(self, day, count, stem="events"):
        """Writes the shard of that day of March whole, as GA4 does."""
        page = {"key": "page_location", "value": {"string_value": "/"}}
        rows = [
            {
                "event_date": f"202603{day:02}",
                "event_name": "page_view",
                "user_pseudo_id": f"u{n}",
                "event_params": [page],
            }
            for n in range(count)
        ]
        self.box.add_table(f"{GA4}.{stem}_202603{day:02}", _EVENT, rows)

    def add_reads(self):
        """An hour ago, Looker read the view."""
        self.box.add_job(
            PROJECT,
            "looker@example.com",
            "SELECT loyalty_tier, revenue FROM reporting.revenue_by_tier",
            self.now() - timedelta(hours=1),
            reads=[CUSTOMERS, ORDERS],
            labels={"looker-context-user_id": "7"},
            total_bytes_billed=2**40,
        )

    def drop_loyalty_tier(self):
        self.box.add_job(
            PROJECT,
            "migrations@example.com",
            "ALTER TABLE shop.customers DROP COLUMN loyalty_tier",
            self.now(),
            seconds=0,
            statement_type="ALTER_TABLE",
            destination=CUSTOMERS,
        )
        self.box.update(CUSTOMERS, _CUSTOMER)


def orders(day):
    """Those of that day of March."""
    return [
        {"order_id": day * 100 + n, "customer_id": n, "day": date(2026, 3, day), "total": 10 + n}
        for n in range(100)
    ]
