"""What an export did with each table leaves its run's summary, so that reading a run costs little."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_COUNTS = ("copied", "unchanged", "removed", "failed", "rows")


def upgrade() -> None:
    op.create_table(
        "exported",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("run_id", sa.Integer, sa.ForeignKey("runs.id", ondelete="CASCADE"), nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("to", "table")),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in _COUNTS),
    )
    values = ", ".join(f"json_extract(one.value, '$.{name}')" for name in ("to", "table", *_COUNTS))
    op.execute(
        f"INSERT INTO exported SELECT NULL, runs.id, {values} "
        "FROM runs, json_each(runs.summary, '$.exports') AS one "
        "WHERE runs.job = 'export' ORDER BY runs.id, one.key"
    )
    op.execute("UPDATE runs SET summary = json_remove(summary, '$.exports') WHERE job = 'export'")
    op.create_index("exported_by_run", "exported", ["run_id"])
    op.create_index("exported_by_table", "exported", ["table", "run_id"])
