"""The feed of changes, and a single one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from pydantic import Field

from bqkeep.api.keep import Keep
from bqkeep.model.changes import KINDS
from bqkeep.model.errors import NotFoundError, SettingsError
from bqkeep.model.results import Change, Paging
from bqkeep.web.parameters import Choices, PageNumber, PageSize
from bqkeep.web.printed_times import first_instant, last_instant
from bqkeep.web.remedies import check_time, naming_fields
from bqkeep.web.rendering import own_address, render
from bqkeep.web.site import CurrentSite
from bqkeep.web.twins import answer

pages, twins = APIRouter(), APIRouter()

_FIELDS = {"--since": "Since", "--until": "Until", "--after": "After", "--exclude": "Exclude"}


@dataclass(frozen=True)
class Feed:
    changes: Sequence[Change]
    paging: Paging


class FeedQuery(Choices):
    prefix: str = ""
    since: str = ""
    until: str = ""
    kind: list[str] = Field([])
    breaking: bool = False
    after: Annotated[int, Field(ge=0)] | None = None
    exclude: list[str] = Field([])
    page: PageNumber = 1
    limit: PageSize = 50

    @naming_fields(_FIELDS)
    def ask(self, keep: Keep) -> Feed:
        since, until = first_instant(self.since, keep.now()), self.until
        check_time("Since", since, keep.now())
        check_time("Until", until, keep.now())
        found = keep.changes(
            self.prefix.strip() or None,
            since=since.strip() or None,
            until=until.strip() or None,
            kinds=[kind for kind in self.kind if kind],
            breaking=self.breaking,
            limit=self.limit + 1,
            offset=(self.page - 1) * self.limit,
            after=self.after,
            exclude=self.exclude,
        )
        return Feed(found[: self.limit], Paging(self.page, self.limit, more=len(found) > self.limit))


@pages.get("/changes")
def changes_page(request: Request, site: CurrentSite, query: Annotated[FeedQuery, Query()]) -> Response:
    # To the twin, as to the command, a date is its first instant. So the page moves to an address
    # that says exactly what the reader meant, and that means the same to both.
    if (until := last_instant(query.until, site.keep.now())) != query.until:
        return RedirectResponse(own_address(request, until=until), 303)
    try:
        feed, problem = query.ask(site.keep), None
    except (SettingsError, NotFoundError) as error:
        # The form stays, so that the mistake can be corrected in it.
        feed, problem = None, error.problem
    status = 400 if problem else 200
    return render(
        request, "changes.html", status=status, feed=feed, problem=problem, query=query, kinds=KINDS
    )


@twins.get("/changes", response_model=Feed)
def get_changes(site: CurrentSite, query: Annotated[FeedQuery, Query()]) -> JSONResponse:
    """As `bqkeep changes`, a page at a time."""
    return answer(query.ask(site.keep))


@pages.get("/changes/{id}")
def change_page(request: Request, site: CurrentSite, id: int) -> Response:
    return render(request, "change.html", change=site.keep.change(id))


@twins.get("/changes/{id}", response_model=Change)
def get_change(site: CurrentSite, id: int) -> JSONResponse:
    """One item of `bqkeep changes`."""
    return answer(site.keep.change(id))
