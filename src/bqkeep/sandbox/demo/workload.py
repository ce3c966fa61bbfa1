"""The made-up company's job history: nightly loads, dbt runs and dashboards. The jobs are listed, not run."""

import json
import uuid
from collections.abc import Collection
from datetime import datetime, timedelta
from typing import Any

from bqkeep.sandbox.box import Sandbox
from bqkeep.sandbox.demo.marts import ARCHIVE, AUDIENCE, BOARD_VIEW, GIB, MODELS, Model
from bqkeep.sandbox.schema import to_fields

_DAY = timedelta(days=1)
_DAYS_OF_HISTORY = 21
_AGE = timedelta(days=300)
_BUILD_SECONDS = 40
_LOAD_SECONDS = 90
_RETENTION = timedelta(days=7)
_AUDIENCE_LIFE = timedelta(days=5)
# How much the dashboards are used, from Monday to Sunday.
_BUSY = (1.5, 1.2, 1.1, 1.0, 0.9, 0.2, 0.3)
_EMAIL_TAG = "projects/{project}/locations/us/taxonomies/1/policyTags/1"
_LOADED = {"shop.customers": "US", "shop.orders": "US", "shop.order_items": "US", "logistics.shipments": "EU"}
_LOOKER = {"looker-context-user_id": "7"}
_STUDIO = {"requestor": "looker_studio"}
# Who asks, with what labels, the SQL, and the tables that BigQuery lists: a view's bases, not the view.
_QUESTIONS: list[tuple[str, dict[str, str], str, list[str]]] = [
    (
        "looker",
        _LOOKER,
        "SELECT day, revenue FROM reporting.daily_revenue WHERE day <= '{day}'",
        ["shop.orders"],
    ),
    (
        "finance-analyst",
        _STUDIO,
        "SELECT loyalty_tier, revenue FROM reporting.revenue_by_tier",
        ["shop.customers", "shop.orders"],
    ),
    (
        "crm-manager",
        {},
        "SELECT customer_id FROM marts.customer_segments WHERE segment = 'vip'",
        ["marts.customer_segments"],
    ),
    (
        "crm-manager",
        {},
        "SELECT customer_id, email FROM marts.newsletter_audience WHERE country = 'US'",
        ["marts.newsletter_audience"],
    ),
    (
        "looker",
        _LOOKER,
        "SELECT share FROM reporting.top_customer_share",
        ["shop.customers", "shop.orders"],
    ),
    (
        "growth-analyst",
        {},
        "SELECT address.country, COUNT(*) FROM shop.customers WHERE signed_up_at >= '{day}' GROUP BY 1",
        ["shop.customers"],
    ),
    (
        "looker",
        _LOOKER,
        "SELECT category, SUM(units) FROM reporting.units_sold JOIN shop.products USING (product_id)\n"
        "GROUP BY category",
        ["shop.order_items", "shop.products"],
    ),
    (
        "dispatch-planner",
        _STUDIO,
        "SELECT city, COUNT(*) FROM logistics.shipments JOIN logistics.warehouses USING (warehouse_id)\n"
        "WHERE _PARTITIONDATE = '{day}' GROUP BY city",
        ["logistics.shipments", "logistics.warehouses"],
    ),
]


class Workload:
    """Adds dbt's tables to a company's project, and the last three weeks' jobs, by the sandbox's clock."""

    def __init__(self, box: Sandbox, project: str) -> None:
        self._box, self._project = box, project
        now = box.now()
        box.add_dataset(self._ref("marts"), description="Tables that dbt builds", labels={"team": "data"})
        for table in (ARCHIVE, AUDIENCE, *MODELS):
            tags = {"policyTags": {"names": [_EMAIL_TAG.format(project=project)]}}
            box.add_table(
                self._ref(table.name),
                [field | tags if field["name"] == "email" else field for field in to_fields(table.schema)],
                description=table.description,
                numRows=table.rows,
                numBytes=table.bytes,
                creationTime=now - _AGE,
                lastModifiedTime=now if table in MODELS else now - _AGE,
            )
        box.add_view(
            self._ref(BOARD_VIEW.name),
            BOARD_VIEW.sql.format(project=project),
            BOARD_VIEW.schema,
            description=BOARD_VIEW.description,
            creationTime=now - _AGE,
            lastModifiedTime=now - _AGE,
        )
        for back in reversed(range(_DAYS_OF_HISTORY)):
            self._list_day(now - back * _DAY)

    def ordinary_day(self, stalled: Collection[str] = ()) -> None:
        """Lists the jobs of the day that ends now. The `stalled` tables were not loaded."""
        self._list_day(self._box.now(), stalled)
        for model in MODELS:
            table = self._box.table(self._ref(model.name))
            self._box.update(table.ref, claimed_rows=table.num_rows + model.rows // 500)

    def clean_up(self) -> None:
        """Lists the statements behind the company's eventful day. Call it just before that."""
        for kind, name, sql in (
            ("ALTER_TABLE", "shop.customers", "ALTER TABLE shop.customers DROP COLUMN loyalty_tier"),
            ("DROP_TABLE", "shop.coupons", "DROP TABLE shop.coupons"),
        ):
            self._list_statement("shop-migrations", kind, name, sql)

    def edit_revenue_view(self) -> None:
        """Finance stops counting returned orders as revenue."""
        name = "reporting.daily_revenue"
        view = self._box.table(self._ref(name)).properties["view"]
        sql = view["query"].replace("!= 'cancelled'", "NOT IN ('cancelled', 'returned')")
        self._list_statement(
            "finance-analyst", "CREATE_VIEW", name, f"CREATE OR REPLACE VIEW {name} AS\n{sql}"
        )
        self._box.update(
            self._ref(name),
            view=view | {"query": sql},
            description="Revenue and orders for each day, without cancellations or returns",
        )

    def expire_audience(self) -> None:
        """A table that is read every day is given a few days to live."""
        end = self._box.now() + _AUDIENCE_LIFE
        sql = f"ALTER TABLE {AUDIENCE.name} SET OPTIONS (expiration_timestamp = TIMESTAMP '{end:%F %T}')"
        self._list_statement("shop-migrations", "ALTER_TABLE", AUDIENCE.name, sql)
        self._box.update(self._ref(AUDIENCE.name), expirationTime=end)

    def purge_orders(self) -> None:
        """A job that should keep seven years of orders keeps seven days."""
        oldest = self._box.now().date() - _RETENTION
        sql = f"DELETE shop.orders WHERE DATE(ordered_at) < CURRENT_DATE() - INTERVAL {_RETENTION.days} DAY"
        self._list_statement("data-retention", "DELETE", "shop.orders", sql, {"airflow-dag": "retention"})
        self._box.delete(self._ref("shop.orders"), lambda order: order["ordered_at"].date() < oldest)

    def _list_statement(
        self, who: str, kind: str, name: str, sql: str, labels: dict[str, str] | None = None
    ) -> None:
        """Call it just before the change that the statement makes."""
        now, target = self._box.now(), self._ref(name)
        self._list(who, sql, now, seconds=1, statement_type=kind, destination=target, labels=labels)

    def _list_day(self, end: datetime, stalled: Collection[str] = ()) -> None:
        for name, location in _LOADED.items():
            if name in stalled:
                continue
            self._list(
                "airflow",
                None,
                end - timedelta(seconds=_LOAD_SECONDS),
                seconds=_LOAD_SECONDS,
                job_type="LOAD",
                location=location,
                destination=self._ref(name),
                labels={"airflow-dag": "nightly_load"},
            )
        for hours, (who, labels, sql, reads) in enumerate(_QUESTIONS, 8):
            self._list(
                who,
                sql.format(day=(end - _DAY).date()),
                end - timedelta(hours=hours),
                location="EU" if reads[0].startswith("logistics.") else "US",
                reads=list(map(self._ref, reads)),
                labels=labels,
                total_bytes_billed=round(40 * GIB * len(reads) * _BUSY[(end - _DAY).weekday()]),
            )
        invocation = str(uuid.uuid4())
        for model in MODELS:
            self._list_build(model, invocation, end)

    def _list_build(self, model: Model, invocation: str, end: datetime) -> None:
        comment = json.dumps({"app": "dbt", "node_id": f"model.acme.{model.name.partition('.')[2]}"})
        self._list(
            "dbt",
            f"/* {comment} */\n{model.sql}",
            end - timedelta(seconds=_BUILD_SECONDS),
            seconds=_BUILD_SECONDS,
            statement_type="MERGE",
            reads=list(map(self._ref, model.reads)),
            destination=self._ref(model.name),
            labels={"dbt_invocation_id": invocation},
            total_bytes_billed=model.billed,
        )

    def _list(self, who: str, sql: str | None, created: datetime, seconds: float = 0, **job: Any) -> None:
        self._box.add_job(self._project, f"{who}@example.com", sql, created, seconds=seconds, **job)

    def _ref(self, name: str) -> str:
        return f"{self._project}.{name}"
