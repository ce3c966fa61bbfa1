"""The first page."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from bqkeep.api.browsing import Overview
from bqkeep.web.rendering import render
from bqkeep.web.site import CurrentSite
from bqkeep.web.twins import answer

pages, twins = APIRouter(), APIRouter()


@pages.get("/")
def overview_page(request: Request, site: CurrentSite) -> Response:
    return render(request, "overview.html", overview=site.keep.overview())


@twins.get("/overview", response_model=Overview)
def get_overview(site: CurrentSite) -> JSONResponse:
    """Totals, growth, the largest and stalest tables, breaking changes and the last runs."""
    return answer(site.keep.overview())
