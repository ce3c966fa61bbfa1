"""The feed of changes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from bqkeep.api.keep import Keep
from bqkeep.model.changes import KINDS
from bqkeep.model.errors import NotFoundError, SettingsError
from bqkeep.model.results import Change, Paging
from bqkeep.web.parameters import PageNumber, PageSize
from bqkeep.web.rendering import render
from bqkeep.web.site import CurrentSite
from bqkeep.web.twins import answer

pages, twins = APIRouter(), APIRouter()


@dataclass(frozen=True)
class Feed:
    changes: Sequence[Change]
    paging: Paging


class FeedQuery(BaseModel):
    prefix: str = ""
    since: str = ""
    until: str = ""
    kind: list[str] = []
    breaking: bool = False
    after: Annotated[int, Field(ge=0)] | None = None
    exclude: list[str] = []
    page: PageNumber = 1
    limit: PageSize = 50

    def ask(self, keep: Keep) -> Feed:
        found = keep.changes(
            self.prefix.strip() or None,
            since=self.since.strip() or None,
            until=self.until.strip() or None,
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
