"""The tables of a connection, project or dataset."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse

from bqkeep.api.browsing import Listing, SortColumn
from bqkeep.api.keep import Keep
from bqkeep.model.results import cut
from bqkeep.web.parameters import Choices, PageNumber, PageSize
from bqkeep.web.rendering import render
from bqkeep.web.site import CurrentSite
from bqkeep.web.twins import answer

pages, twins = APIRouter(), APIRouter()

_GROUPS_A_PAGE = 100


class BrowseQuery(Choices):
    type: str = ""
    label: str = ""
    deleted: bool = False
    sort: SortColumn = "key"
    order: Literal["asc", "desc"] = "asc"
    page: PageNumber = 1
    limit: PageSize = 50

    def ask(self, keep: Keep, prefix: str) -> Listing:
        filters = self.model_dump(include={"type", "label", "deleted", "sort", "page", "limit"})
        return keep.browse(prefix, descending=self.order == "desc", **filters)


class _BrowsePageQuery(BrowseQuery):
    groups_page: PageNumber | None = None


@pages.get("/browse")
@pages.get("/browse/{prefix:path}")
def browse_page(request: Request, site: CurrentSite, query: Annotated[_BrowsePageQuery, Query()]) -> Response:
    listing = query.ask(site.keep, request.path_params.get("prefix", ""))
    place = next((n for n, group in enumerate(listing.groups) if group.key == listing.group.key), 0)
    groups, paging = cut(listing.groups, query.groups_page or place // _GROUPS_A_PAGE + 1, _GROUPS_A_PAGE)
    return render(request, "browse.html", listing=listing, query=query, groups=groups, groups_paging=paging)


@twins.get("/browse", response_model=Listing)
def browse_all(site: CurrentSite, query: Annotated[BrowseQuery, Query()]) -> JSONResponse:
    """As `bqkeep ls`, a page at a time."""
    return answer(query.ask(site.keep, ""))


@twins.get("/browse/{prefix:path}", response_model=Listing)
def browse_under(site: CurrentSite, prefix: str, query: Annotated[BrowseQuery, Query()]) -> JSONResponse:
    """As `bqkeep ls PREFIX`, a page at a time."""
    return answer(query.ask(site.keep, prefix))
