"""The lineage of a table or a column."""

from dataclasses import dataclass

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from bqkeep.model.errors import NotFoundError
from bqkeep.model.graphs import Graph
from bqkeep.model.jsonable import jsonable
from bqkeep.model.results import Lineage, cut
from bqkeep.web.as_of import When, from_form
from bqkeep.web.lineage_graph import lay_out
from bqkeep.web.pages.table import absence_page
from bqkeep.web.parameters import PageNumber
from bqkeep.web.rendering import render
from bqkeep.web.site import CurrentSite
from bqkeep.web.twins import answer

pages, twins = APIRouter(), APIRouter()

_ROWS_A_PAGE = 100


@dataclass(frozen=True)
class DrawnLineage(Lineage):
    """The keys of `bqkeep lineage`, and `graph` if it was asked for."""

    graph: Graph | None = None


@pages.get("/lineage/{key:path}")
def lineage_page(
    request: Request,
    site: CurrentSite,
    key: str,
    when: When,
    columns: bool = False,
    page: PageNumber = 1,
    upstream_page: PageNumber = 1,
    downstream_page: PageNumber = 1,
    typed: bool = False,
) -> Response:
    if typed:
        return from_form(request, site, when)
    try:
        found, graph = site.keep.drawn_lineage(key, at=when.time, columns=columns)
    except NotFoundError as error:
        return absence_page(request, site, key, when, error)
    return render(
        request,
        "lineage.html",
        lineage=found,
        subject=graph.nodes[0],
        graph=graph,
        drawing=lay_out(graph),
        then=when,
        upstream=cut(found.upstream, upstream_page, _ROWS_A_PAGE),
        downstream=cut(found.downstream, downstream_page, _ROWS_A_PAGE),
        columns=cut(found.columns, page, _ROWS_A_PAGE) if columns else None,
    )


@twins.get("/lineage/{key:path}", response_model=DrawnLineage)
def lineage(
    site: CurrentSite, key: str, when: When, columns: bool = False, graph: bool = False
) -> JSONResponse:
    """As `bqkeep lineage`, of a table or a field. `graph` adds the boxes and arrows that the page draws."""
    if not graph:
        return answer(site.keep.lineage_at(key, at=when.time, columns=columns))
    found, drawn = site.keep.drawn_lineage(key, at=when.time, columns=columns)
    return answer(jsonable(found) | {"graph": drawn})
