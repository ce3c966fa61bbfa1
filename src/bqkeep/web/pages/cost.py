"""What tables, people and tools cost."""

from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse

from bqkeep.api.held import Held
from bqkeep.api.keep import Keep
from bqkeep.model.errors import NotFoundError, SettingsError
from bqkeep.model.results import Paging, cut
from bqkeep.model.usage import CostReport
from bqkeep.web.parameters import Choices, PageNumber, PageSize
from bqkeep.web.printed_times import first_instant
from bqkeep.web.remedies import check_time, naming_fields
from bqkeep.web.rendering import render
from bqkeep.web.site import CurrentSite
from bqkeep.web.twins import answer

pages, twins = APIRouter(), APIRouter()

_FIELDS = {"--since": "Since", "--unread": "Unread for", "--by": "By"}


@dataclass(frozen=True)
class Costs(CostReport):
    """One page of `costs`. The sums are those of all pages, whatever `find` leaves."""

    paging: Paging


class CostsQuery(Choices):
    prefix: str = ""
    by: str = "table"
    since: str = "30d"
    unread: str = ""
    find: str = ""
    page: PageNumber = 1
    limit: PageSize = 50

    @naming_fields(_FIELDS)
    def ask(self, keep: Keep, *, wait: bool = True) -> Held[CostReport]:
        since, unread = (first_instant(text, keep.now()).strip() for text in (self.since, self.unread))
        check_time("Since", since, keep.now())
        check_time("Unread for", unread, keep.now())
        prefix, by = self.prefix.strip() or None, self.by or "table"
        return keep.held_cost(prefix, since=since or "30d", by=by, unread=unread or None, wait=wait)

    def page_of(self, report: CostReport) -> Costs:
        word = self.find.strip().lower()
        found = [one for one in report.costs if word in one.key.lower()] if word else report.costs
        costs, paging = cut(found, self.page, self.limit)
        return Costs(**vars(replace(report, costs=tuple(costs))), paging=paging)


@pages.get("/cost")
def cost_page(request: Request, site: CurrentSite, query: Annotated[CostsQuery, Query()]) -> Response:
    try:
        asked = query.ask(site.keep, wait=False)
        # The charts are of the whole, and lead to the lists.
        shown = () if query.unread.strip() else ("table", "user", "tool")
        charts = {by: query.model_copy(update={"by": by}).ask(site.keep, wait=False) for by in shown}
    except (SettingsError, NotFoundError) as error:
        return render(request, "cost.html", status=400, query=query, problem=error.problem, costs=None)
    return render(
        request,
        "cost.html",
        query=query,
        problem=None,
        costs=query.page_of(asked.value),
        whole=asked.value,
        charts={by: held.value for by, held in charts.items()},
        as_of=min((held.time for held in (asked, *charts.values()) if held.outdated), default=None),
    )


@twins.get("/cost", response_model=Costs)
def get_cost(site: CurrentSite, query: Annotated[CostsQuery, Query()]) -> JSONResponse:
    """As `bqkeep cost`, a page at a time."""
    return answer(query.page_of(query.ask(site.keep).value))
