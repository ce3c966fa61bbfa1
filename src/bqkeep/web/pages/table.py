"""A table's page."""

from dataclasses import dataclass
from datetime import datetime

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

from bqkeep.api.table_extras import TableExtras
from bqkeep.model.errors import NotFoundError
from bqkeep.model.jsonable import jsonable
from bqkeep.model.results import DatasetDetails, TableDetails, cut
from bqkeep.web import field_tree
from bqkeep.web.as_of import AsOf, When, from_form
from bqkeep.web.formatting import before_it_was_made, just_before
from bqkeep.web.lineage_graph import lay_out
from bqkeep.web.parameters import PageNumber
from bqkeep.web.rendering import browse_url, render
from bqkeep.web.site import CurrentSite, Site
from bqkeep.web.twins import answer

pages, twins = APIRouter(), APIRouter()

_SHARDS_A_PAGE = 15


@dataclass(frozen=True, kw_only=True)
class Table(TableDetails):
    """The keys of `bqkeep show`, and what else the page has."""

    extras: TableExtras


@pages.get("/tables/{key:path}")
def table_page(
    request: Request,
    site: CurrentSite,
    key: str,
    when: When,
    find: str = "",
    page: PageNumber | None = None,
    shards_page: PageNumber = 1,
    typed: bool = False,
) -> Response:
    if typed:
        return from_form(request, site, when)
    try:
        details = site.keep.show(key, at=when.time)
    except NotFoundError as error:
        return absence_page(request, site, key, when, error)
    if isinstance(details, DatasetDetails):
        return RedirectResponse(browse_url(details.key), 303)
    extras = site.keep.table_extras(details, at=when.time)
    shards, shards_paging = cut(extras.members, shards_page, _SHARDS_A_PAGE)
    return render(
        request,
        "table.html",
        table=details,
        at=when.time,
        copied_at=_copied_at(site, details.key, when.time, extras.moment.next),
        then=when,
        extras=extras,
        find=find,
        tree=field_tree.page_of(details.fields, find, page, wanted_key=key),
        drawing=lay_out(extras.lineage),
        shards=shards,
        shards_paging=shards_paging,
    )


def _copied_at(site: Site, key: str, at: datetime | None, next_seen: datetime | None) -> datetime | None:
    """The time of the versions to mark. The table before a change is offered a version without it."""
    if next_seen is None or at != just_before(next_seen):
        return at
    return min(map(before_it_was_made, site.keep.changes(key, since=at, until=next_seen)), default=at)


def absence_page(request: Request, site: Site, key: str, when: AsOf, error: NotFoundError) -> Response:
    """For a time at which a known table or field was not there: the way to the times at which it was."""
    if when.time is None or (found := site.keep.table_moment(key, at=when.time)) is None:
        raise error
    own_key, moment = found
    return render(
        request, "table_absent.html", status=404, key=own_key, moment=moment, then=when, problem=error.problem
    )


@twins.get("/tables/{key:path}", response_model=Table | DatasetDetails)
def show(site: CurrentSite, key: str, when: When) -> JSONResponse:
    """As `bqkeep show`. With `at`, the `extras` too are of that time."""
    details = site.keep.show(key, at=when.time)
    if isinstance(details, DatasetDetails):
        return answer(details)
    return answer(jsonable(details) | {"extras": site.keep.table_extras(details, at=when.time)})
