"""What tables, people and tools cost."""

from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import AfterValidator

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
    by: Annotated[str, AfterValidator(lambda by: by or "table")] = "table"
    since: str = "30d"
    unread: str = ""
    find: str = ""
    page: PageNumber = 1
    limit: PageSize = 50

    @naming_fields(_FIELDS)
    def ask(self, keep: Keep, *, charts: bool = False, wait: bool = True) -> Held[dict[str, CostReport]]:
        """By `by`. With `charts`, by the other two as well, unless it lists the unread."""
        since, unread = (first_instant(text, keep.now()).strip() for text in (self.since, self.unread))
        check_time("Since", since, keep.now())
        check_time("Unread for", unread, keep.now())
        prefix, since = self.prefix.strip() or None, since or "30d"
        if (
            charts
            and not unread
            and self.by in (held := keep.held_costs(prefix, since=since, wait=wait)).value
        ):
            return held
        one = keep.held_cost(prefix, since=since, by=self.by, unread=unread or None, wait=wait)
        return Held({self.by: one.value}, one.time, one.outdated)

    def page_of(self, report: CostReport) -> Costs:
        word = self.find.strip().lower()
        found = [one for one in report.costs if word in one.key.lower()] if word else report.costs
        costs, paging = cut(found, self.page, self.limit)
        return Costs(**vars(replace(report, costs=tuple(costs))), paging=paging)


@pages.get("/cost")
def cost_page(request: Request, site: CurrentSite, query: Annotated[CostsQuery, Query()]) -> Response:
    try:
        held = query.ask(site.keep, charts=True, wait=False)
    except (SettingsError, NotFoundError) as error:
        return render(request, "cost.html", status=400, query=query, problem=error.problem, costs=None)
    return render(
        request,
        "cost.html",
        query=query,
        problem=None,
        costs=query.page_of(held.value[query.by]),
        whole=held.value[query.by],
        charts={} if query.unread.strip() else held.value,
        as_of=held.time if held.outdated else None,
    )


@twins.get("/cost", response_model=Costs)
def get_cost(site: CurrentSite, query: Annotated[CostsQuery, Query()]) -> JSONResponse:
    """As `bqkeep cost`, a page at a time."""
    return answer(query.page_of(query.ask(site.keep).value[query.by]))
