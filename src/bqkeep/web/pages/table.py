"""A table's page."""

from dataclasses import dataclass

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

from bqkeep.api.table_extras import TableExtras
from bqkeep.model.changes import KINDS
from bqkeep.model.jsonable import jsonable
from bqkeep.model.results import DatasetDetails, Lineage, TableDetails, cut
from bqkeep.web import field_tree
from bqkeep.web.lineage_graph import lay_out
from bqkeep.web.parameters import PageNumber
from bqkeep.web.rendering import browse_url, render
from bqkeep.web.site import CurrentSite
from bqkeep.web.twins import answer

pages, twins = APIRouter(), APIRouter()

_SHARDS_A_PAGE = 15
_CHANGES_OF_A_TABLE = 10


@dataclass(frozen=True, kw_only=True)
class Table(TableDetails):
    """The keys of `bqkeep show`, and what else the page has."""

    extras: TableExtras


@pages.get("/tables/{key:path}")
def table_page(
    request: Request,
    site: CurrentSite,
    key: str,
    at: str = "",
    find: str = "",
    page: PageNumber | None = None,
    shards_page: PageNumber = 1,
) -> Response:
    details = site.keep.show(key, at=at or None)
    if isinstance(details, DatasetDetails):
        return RedirectResponse(browse_url(details.key), 303)
    extras = site.keep.table_extras(details)
    lineage = site.keep.lineage(details.key)
    shards, shards_paging = cut(extras.members, shards_page, _SHARDS_A_PAGE)
    kinds = [kind for kind in KINDS if kind != "data"]
    return render(
        request,
        "table.html",
        table=details,
        at=at,
        extras=extras,
        find=find,
        tree=field_tree.page_of(details.fields, find, page, wanted_key=key),
        lineage=lineage,
        graph=lay_out(lineage),
        shards=shards,
        shards_paging=shards_paging,
        changes=site.keep.changes(details.key, until=at or None, kinds=kinds, limit=_CHANGES_OF_A_TABLE),
    )


@twins.get("/tables/{key:path}", response_model=Table | DatasetDetails)
def show(site: CurrentSite, key: str, at: str = "") -> JSONResponse:
    """As `bqkeep show`. `extras` are always those of today."""
    details = site.keep.show(key, at=at or None)
    if isinstance(details, DatasetDetails):
        return answer(details)
    return answer(jsonable(details) | {"extras": site.keep.table_extras(details)})


@twins.get("/lineage/{key:path}", response_model=Lineage)
def lineage(site: CurrentSite, key: str) -> JSONResponse:
    """As `bqkeep lineage`."""
    return answer(site.keep.lineage(key))
