"""The results of a search."""

from collections.abc import Sequence
from dataclasses import dataclass

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from bqkeep.model.results import SearchResult
from bqkeep.web.parameters import PageSize
from bqkeep.web.rendering import render
from bqkeep.web.site import CurrentSite
from bqkeep.web.twins import answer

pages, twins = APIRouter(), APIRouter()


@dataclass(frozen=True)
class Results:
    results: Sequence[SearchResult]


@pages.get("/search")
def search_page(request: Request, site: CurrentSite, q: str = "", limit: PageSize = 20) -> Response:
    return render(request, "search.html", q=q, limit=limit, results=site.keep.search(q, limit=limit))


@twins.get("/search", response_model=Results)
def search(site: CurrentSite, q: str = "", limit: PageSize = 20) -> JSONResponse:
    """As `bqkeep search`."""
    return answer(Results(site.keep.search(q, limit=limit)))
