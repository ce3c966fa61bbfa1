"""The first page, which opens on the report's findings."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse

from bqkeep.api.browsing import Overview
from bqkeep.model.findings import MorningReport
from bqkeep.web.parameters import Choices, PageNumber, PageSize
from bqkeep.web.rendering import render
from bqkeep.web.site import CurrentSite
from bqkeep.web.twins import answer

pages, twins = APIRouter(), APIRouter()


class FindingsQuery(Choices):
    kind: str = ""
    page: PageNumber = 1
    limit: PageSize = 10


@pages.get("/")
def overview_page(request: Request, site: CurrentSite, query: Annotated[FindingsQuery, Query()]) -> Response:
    overview = site.keep.overview(**query.model_dump(), wait=False)
    return render(request, "overview.html", overview=overview, query=query)


@twins.get("/overview", response_model=Overview)
def get_overview(site: CurrentSite, query: Annotated[FindingsQuery, Query()]) -> JSONResponse:
    """Findings, totals, growth, the largest and stalest tables, breaking changes and the last runs."""
    return answer(site.keep.overview(**query.model_dump()))


@twins.get("/report", response_model=MorningReport)
def get_report(site: CurrentSite) -> JSONResponse:
    """As `bqkeep report`."""
    return answer(site.keep.held_report().value)
