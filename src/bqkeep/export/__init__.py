"""Copies BigQuery tables to Parquet in a folder or on S3, and checks the copy.

Importing this package loads no Google, AWS or Arrow library; `export` loads what it needs.
"""

import os
from collections.abc import Callable, Collection, Sequence

from bqkeep.config.connection import Connection
from bqkeep.config.export_options import ExportOptions
from bqkeep.export.reports import ExportReport
from bqkeep.model.progress import OnProgress, ignore_progress
from bqkeep.model.times import Clock, utc_now


def export(
    work: Sequence[tuple[Connection, ExportOptions]],
    *,
    progress: OnProgress = ignore_progress,
    now: Clock = utc_now,
    beside: Sequence[tuple[Connection, ExportOptions]] = (),
    expected: Collection[str] = (),
    on_each: Callable[[ExportOptions, ExportReport], None] = lambda *_: None,
) -> ExportReport:
    """Copy what changed. Bad settings raise SettingsError before anything is copied.

    `beside` are exports that run apart from these, and whose choice of columns holds for these too.
    The `expected` destinations had a copy, so one that has none is refused. `on_each` is told how each
    export of `work` went.
    """
    # Arrow reads this once, as it loads. Its default pool keeps hundreds of megabytes that it has freed.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    from bqkeep.export.job import run_exports

    return run_exports(work, progress, now, beside, expected, on_each)
