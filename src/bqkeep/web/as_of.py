"""The `at` of a page: the time that it shows, and the addresses that keep that time."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated
from urllib.parse import quote, urlencode

from fastapi import Depends, Request, Response
from fastapi.responses import RedirectResponse

from bqkeep.model.times import iso, parse_time
from bqkeep.web.printed_times import as_typed_end, last_instant
from bqkeep.web.rendering import own_address, table_url
from bqkeep.web.site import CurrentSite, Site


@dataclass(frozen=True)
class AsOf:
    """`time` is None for now. `text` is what the form shows."""

    time: datetime | None
    text: str = ""

    def at(self, time: datetime | None) -> "AsOf":
        return AsOf(time)

    def table(self, key: str) -> str:
        return table_url(key) + self._query({})

    def lineage(self, key: str, **parameters: str) -> str:
        return "/lineage/" + quote(key, safe="/*:") + self._query(parameters)

    def _query(self, parameters: dict[str, str]) -> str:
        # As a time, since an age would move from one page to the next.
        parameters = ({"at": iso(self.time)} if self.time else {}) | parameters
        return "?" + urlencode(parameters, safe=":") if parameters else ""


def _as_of(site: CurrentSite, at: str = "") -> AsOf:
    """What `--at` takes means the same here. A time as the pages print it includes its minute."""
    if not at.strip():
        return AsOf(None)
    now = site.keep.now()
    try:
        datetime.fromisoformat(at.strip())
    except ValueError:
        return AsOf(parse_time(last_instant(at, now), now), at)
    return AsOf(parse_time(at, now), as_typed_end(at))


def from_form(request: Request, site: Site, when: AsOf) -> Response:
    """On the form a date includes its day, so what was typed leads to an address with the exact time."""
    exact = last_instant(request.query_params["at"], site.keep.now()) if when.time else None
    return RedirectResponse(own_address(request, at=exact, typed=None), 303)


When = Annotated[AsOf, Depends(_as_of)]
