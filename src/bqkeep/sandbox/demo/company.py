"""A made-up web shop in the sandbox, and the days that pass in it."""

from collections import deque
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

from bqkeep.sandbox import names
from bqkeep.sandbox.demo.rows import WAREHOUSES, Trade
from bqkeep.sandbox.demo.tables import DATASETS, EVENTS, TABLES, Design, column, views
from bqkeep.sandbox.names import Json
from bqkeep.sandbox.warehouse import Warehouse

PROJECT = "acme-shop"
_DAY = timedelta(days=1)
_DAYS_OF_ORDERS = 30
_DAYS_OF_EVENTS = 14
_DAYS_BETWEEN_EDITS = 4
_AGE = timedelta(days=540)
# A column that exists gets this description; one that does not is added.
_EDITS = [
    ("shop.orders", column("channel STRING", "Where the order was placed: web, app or marketplace")),
    ("shop.orders", column("gift_wrap BOOL", "Whether the customer asked for gift wrapping")),
    ("logistics.shipments", column("service STRING", "standard, express or locker")),
    ("shop.products", column("discontinued_on DATE", "Null while the product is on sale")),
    ("shop.order_items", column("quantity INT64", "Units ordered, before any return")),
    ("logistics.shipments", column("co2_grams INT64", "The carrier's estimate for this parcel")),
]


class Company:
    """Fills the sandbox with a project whose data ends yesterday, by the sandbox's clock.

    Move that clock on before each step. The same seed, dates and steps give the same rows.
    """

    def __init__(self, box: Warehouse, project: str = PROJECT, seed: int = 0) -> None:
        self.project = project
        self.last_day = box.now().date() - _DAY
        self._box, self._trade = box, Trade(seed)
        self._edits = deque(_EDITS)
        # The tables whose loads have stopped.
        self.stalled: set[str] = set()
        self._ordinary_days = 0
        for name, properties in DATASETS.items():
            box.add_dataset(self._ref(name), **properties)
        self._found_tables()
        self._load_history()
        self._found_reports()

    def ordinary_day(self) -> None:
        """Tables grow and a shard arrives. Every few days, someone adds a column or describes one."""
        self._load_days()
        self._ordinary_days += 1
        if self._edits and self._ordinary_days % _DAYS_BETWEEN_EDITS == 0:
            self._put_column(*self._edits.popleft())

    def eventful_day(self) -> None:
        """A busy day and a careless one, at once."""
        self.busy_day()
        self.careless_day()

    def busy_day(self) -> None:
        """Bots swell the events."""
        self._load_days(traffic=4)

    def careless_day(self) -> None:
        """The backups are made public, shop.customers loses a column that views need, and coupons go."""
        access = [{"role": "OWNER", "specialGroup": "projectOwners"}]
        public = {"role": "READER", "specialGroup": "allAuthenticatedUsers"}
        backups = self._box.dataset(self._ref("backups"))
        self._box.update_dataset(backups.ref, access=[*backups.properties.get("access", access), public])
        customers = self._box.table(self._ref("shop.customers"))
        self._box.update(
            customers.ref, [field for field in customers.fields if field["name"] != "loyalty_tier"]
        )
        if self._box.exists(coupons := self._ref("shop.coupons")):
            self._box.drop_table(coupons)

    def rewrite_shard(self, days_back: int = 3) -> str:
        """Late events arrive, and a shard from before the newest is written again. Returns its reference."""
        day = self.last_day - days_back * _DAY
        ref = self._ref(_shard(day))
        self._box.replace(ref, self._box.rows(ref) + self._trade.events(day, busy=0.1))
        return ref

    def _found_tables(self) -> None:
        opened = self.last_day - _DAYS_OF_ORDERS * _DAY
        first_rows = {
            "shop.customers": self._trade.sign_ups(1500, opened, over_days=_AGE.days - _DAYS_OF_ORDERS),
            "shop.products": self._trade.products,
            "shop.coupons": self._trade.coupons(until=self.last_day + 90 * _DAY),
            "logistics.warehouses": WAREHOUSES,
        }
        idle_days = {"shop.products": 12, "shop.coupons": 210, "logistics.warehouses": 400}
        for name, design in TABLES.items():
            modified = _loaded(self.last_day - idle_days.get(name, _DAYS_OF_ORDERS) * _DAY)
            self._add(name, design, first_rows.get(name), _loaded(self.last_day - _AGE), modified)
        base = {
            "baseTableReference": names.to_reference(self._ref("shop.customers")),
            "snapshotTime": f"{_loaded(opened):%Y-%m-%dT%H:%M:%SZ}",
        }
        snapshot = Design(
            "shop.customers as it stood before the move to the new sign-up form",
            TABLES["shop.customers"].fields,
            properties={"snapshotDefinition": base},
        )
        self._add(
            "backups.customers_before_migration", snapshot, first_rows["shop.customers"], _loaded(opened)
        )

    def _load_history(self) -> None:
        for back in reversed(range(_DAYS_OF_ORDERS)):
            day = self.last_day - back * _DAY
            self._load_sales(day)
            if back < _DAYS_OF_EVENTS:
                self._add(_shard(day), EVENTS, self._trade.events(day), min(_loaded(day), self._box.now()))

    def _found_reports(self) -> None:
        for name, design in views(self.project).items():
            self._add(name, design, None, _loaded(self.last_day - 120 * _DAY))
        self._refresh_units_sold()

    def _load_days(self, traffic: float = 1) -> None:
        """Loads every day up to yesterday, and at least one."""
        for _ in range(max(1, (self._box.now().date() - _DAY - self.last_day).days)):
            self.last_day += _DAY
            self._load_sales(self.last_day)
            events = self._trade.events(self.last_day, traffic)
            self._add(_shard(self.last_day), EVENTS, events, self._box.now())
        self._refresh_units_sold()

    def _load_sales(self, day: date) -> None:
        self._append("shop.customers", self._trade.sign_ups(12, day))
        orders, items = self._trade.sales(day)
        self._append("shop.orders", orders)
        self._append("shop.order_items", items)
        self._append("logistics.shipments", self._trade.shipments(orders), ingested=_loaded(day))

    def _refresh_units_sold(self) -> None:
        rows = [{"product_id": key, "units": units} for key, units in sorted(self._trade.units_sold.items())]
        self._box.replace(self._ref("reporting.units_sold"), rows)

    def _append(self, name: str, rows: list[Json], **options: Any) -> None:
        """Leaves out any column that the table has lost."""
        if name in self.stalled:
            return
        table = self._box.table(self._ref(name))
        kept = [{field["name"]: row.get(field["name"]) for field in table.fields} for row in rows]
        self._box.append(table.ref, kept, **options)

    def _put_column(self, name: str, new: Json) -> None:
        table = self._box.table(self._ref(name))
        by_name = {field["name"]: field for field in [*table.fields, new]}
        self._box.update(table.ref, list(by_name.values()))

    def _add(
        self,
        name: str,
        design: Design,
        rows: list[Json] | None,
        created: datetime,
        modified: datetime | None = None,
    ) -> None:
        self._box.add_table(
            self._ref(name),
            design.fields,
            rows,
            description=design.description,
            tableConstraints=self._constraints(design),
            creationTime=created,
            lastModifiedTime=modified or created,
            **design.properties,
        )

    def _constraints(self, design: Design) -> Json | None:
        if not design.primary_key:
            return None
        foreign_keys = [
            {
                "name": f"fk_{key}",
                "referencedTable": names.to_reference(self._ref(target)),
                "columnReferences": [{"referencingColumn": key, "referencedColumn": key}],
            }
            for key, target in design.references.items()
        ]
        primary_key = {"primaryKey": {"columns": list(design.primary_key)}}
        return primary_key | ({"foreignKeys": foreign_keys} if foreign_keys else {})

    def _ref(self, name: str) -> str:
        return f"{self.project}.{name}"


def _shard(day: date) -> str:
    return f"analytics.events_{day:%Y%m%d}"


def _loaded(day: date) -> datetime:
    """When the nightly load brought in a day's data."""
    return datetime.combine(day + _DAY, time(2, 15), UTC)
