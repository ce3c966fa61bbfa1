"""One module for each page: its routes and forms, and its JSON twin, which takes the same parameters."""

from bqkeep.web.pages import (
    admin,
    browse,
    changes,
    cost,
    lineage,
    overview,
    profiling,
    search,
    signing,
    table,
    versions,
)

_MODULES = (overview, search, browse, table, lineage, versions, profiling, changes, cost, admin)

PAGES = (signing.pages, *(module.pages for module in _MODULES))
TWINS = tuple(module.twins for module in _MODULES)
