"""Know what is in BigQuery and what changed, and keep a verified copy outside it."""

from importlib import import_module
from typing import TYPE_CHECKING

from bqkeep.model.errors import (
    BigQueryError,
    BqkeepError,
    CatalogError,
    NotFoundError,
    Problem,
    SettingsError,
)

if TYPE_CHECKING:
    from bqkeep.api.keep import Keep
    from bqkeep.check.report import CheckReport
    from bqkeep.erase.report import EraseReport
    from bqkeep.export.reports import (
        CheckedTable,
        ExportReport,
        StatusReport,
        TableStatus,
        VerifyReport,
        VersionsReport,
    )
    from bqkeep.model.findings import Finding, MorningReport
    from bqkeep.model.profiles import ProfileReport
    from bqkeep.model.results import (
        Change,
        DatasetDetails,
        FieldSummary,
        Lineage,
        SearchResult,
        TableDetails,
        TableSummary,
    )
    from bqkeep.model.usage import CostReport
    from bqkeep.publish.report import PublishReport, ScriptReport
    from bqkeep.restore.report import RestoreReport
    from bqkeep.scan.report import ScanReport
    from bqkeep.usage.report import UsageReport

__all__ = [
    "BigQueryError",
    "BqkeepError",
    "CatalogError",
    "Change",
    "CheckReport",
    "CheckedTable",
    "CostReport",
    "DatasetDetails",
    "EraseReport",
    "ExportReport",
    "FieldSummary",
    "Finding",
    "Keep",
    "Lineage",
    "MorningReport",
    "NotFoundError",
    "Problem",
    "ProfileReport",
    "PublishReport",
    "RestoreReport",
    "ScanReport",
    "ScriptReport",
    "SearchResult",
    "SettingsError",
    "StatusReport",
    "TableDetails",
    "TableStatus",
    "TableSummary",
    "UsageReport",
    "VerifyReport",
    "VersionsReport",
]

# Loaded on first use, so that `bqkeep --help` and a cluster's executors do not pay for the catalog.
_MODULES = {
    "CheckReport": "bqkeep.check.report",
    "CheckedTable": "bqkeep.export.reports",
    "CostReport": "bqkeep.model.usage",
    "EraseReport": "bqkeep.erase.report",
    "ExportReport": "bqkeep.export.reports",
    "Finding": "bqkeep.model.findings",
    "Keep": "bqkeep.api.keep",
    "MorningReport": "bqkeep.model.findings",
    "ProfileReport": "bqkeep.model.profiles",
    "PublishReport": "bqkeep.publish.report",
    "RestoreReport": "bqkeep.restore.report",
    "ScanReport": "bqkeep.scan.report",
    "ScriptReport": "bqkeep.publish.report",
    "StatusReport": "bqkeep.export.reports",
    "TableStatus": "bqkeep.export.reports",
    "UsageReport": "bqkeep.usage.report",
    "VerifyReport": "bqkeep.export.reports",
    "VersionsReport": "bqkeep.export.reports",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'bqkeep' has no attribute {name!r}")
    return getattr(import_module(_MODULES.get(name, "bqkeep.model.results")), name)
