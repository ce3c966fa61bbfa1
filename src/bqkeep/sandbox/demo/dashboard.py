"""The made-up company's revenue dashboard."""

from typing import Any

from bqkeep.sandbox.box import Sandbox
from bqkeep.sandbox.sql.engine import result_of

DASHBOARD_SQL = "SELECT SUM(orders) AS orders, SUM(revenue) AS revenue FROM reporting.daily_revenue"


def read_dashboard(box: Sandbox, project: str) -> dict[str, Any]:
    """The one row that it shows now. No job is listed."""
    _, rows = result_of(box, project, DASHBOARD_SQL, "looker@example.com")
    (row,) = rows.to_pylist()
    return dict(row)
