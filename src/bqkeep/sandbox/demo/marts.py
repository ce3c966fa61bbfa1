"""The made-up company's dbt models and its archive. They claim sizes worth a bill, and hold no rows."""

from dataclasses import dataclass

GIB = 2**30


@dataclass(frozen=True)
class Model:
    """A table, with the MERGE that builds it each night, what that reads, and the bytes that it bills."""

    name: str
    description: str
    schema: str
    rows: int
    bytes: int
    sql: str = ""
    reads: tuple[str, ...] = ()
    billed: int = 0


MODELS = (
    Model(
        "marts.customer_segments",
        "Which campaign each customer belongs in",
        "customer_id INT64, segment STRING, spent NUMERIC",
        1_800,
        60_000,
        "MERGE marts.customer_segments AS old USING (\n"
        "  SELECT customer_id, SUM(o.total) AS spent,\n"
        "    IF(c.loyalty_tier = 'gold', 'vip', 'regular') AS segment\n"
        "  FROM shop.customers AS c JOIN shop.orders AS o USING (customer_id)\n"
        "  GROUP BY customer_id, segment\n"
        ") AS fresh ON old.customer_id = fresh.customer_id\n"
        "WHEN MATCHED THEN UPDATE SET segment = fresh.segment, spent = fresh.spent\n"
        "WHEN NOT MATCHED THEN INSERT (customer_id, segment, spent) VALUES (customer_id, segment, spent)",
        ("shop.customers", "shop.orders", "marts.customer_segments"),
        4 * GIB,
    ),
    Model(
        "marts.visits",
        "Events for each visitor and day, for a dashboard that was retired",
        "visitor STRING, event_date STRING, events INT64",
        900_000_000,
        420 * GIB,
        "MERGE marts.visits AS old USING (\n"
        "  SELECT user_pseudo_id AS visitor, event_date, COUNT(*) AS events\n"
        "  FROM `analytics.events_*` GROUP BY 1, 2\n"
        ") AS fresh ON old.visitor = fresh.visitor AND old.event_date = fresh.event_date\n"
        "WHEN NOT MATCHED THEN INSERT (visitor, event_date, events) VALUES (visitor, event_date, events)",
        ("analytics.events_*", "marts.visits"),
        430 * GIB,
    ),
)

AUDIENCE = Model(
    "marts.newsletter_audience",
    "Who gets the next newsletter",
    "customer_id INT64, email STRING, country STRING",
    720,
    31_000,
)

ARCHIVE = Model(
    "backups.old_clickstream",
    "Page views from before the move to Google Analytics 4",
    "visitor STRING, url STRING, viewed_at TIMESTAMP",
    14_000_000_000,
    3_100 * GIB,
)

# It joins two views that both read shop.orders.
BOARD_VIEW = Model(
    "reporting.top_customer_share",
    "How much of all revenue comes from the best customer",
    "best_customer NUMERIC, all_customers NUMERIC, share NUMERIC",
    0,
    0,
    "SELECT best_customer, all_customers, best_customer / all_customers AS share\n"
    "FROM (SELECT MAX(revenue) AS best_customer FROM `{project}.reporting.customer_value`)\n"
    "CROSS JOIN (SELECT SUM(revenue) AS all_customers FROM `{project}.reporting.daily_revenue`)",
)
