"""A table's versions in each copy."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import JSONResponse
from pydantic import Field

from bqkeep.model.kept_versions import TableVersions
from bqkeep.web.as_of import When, from_form
from bqkeep.web.parameters import PageNumber
from bqkeep.web.rendering import render
from bqkeep.web.site import CurrentSite
from bqkeep.web.twins import answer

pages, twins = APIRouter(), APIRouter()


def _versions(
    site: CurrentSite,
    key: str,
    when: When,
    copy: str = "",
    in_place: bool = False,
    retained: bool = False,
    page: PageNumber | None = None,
    limit: Annotated[int, Field(ge=1, le=1000)] = 20,
    wait: Annotated[float, Field(ge=0, le=60)] = 10,
) -> TableVersions:
    return site.keep.table_versions(
        key,
        at=when.time,
        copy=copy or None,
        in_place=in_place,
        retained=retained,
        page=page,
        limit=limit,
        wait=wait,
    )


_Versions = Annotated[TableVersions, Depends(_versions)]


@pages.get("/versions/{key:path}")
def versions_page(
    request: Request,
    site: CurrentSite,
    found: _Versions,
    when: When,
    copy: str = "",
    in_place: bool = False,
    retained: bool = False,
    typed: bool = False,
) -> Response:
    if typed:
        return from_form(request, site, when)
    return render(
        request,
        "versions.html",
        found=found,
        asked_at=when.text,
        only=copy,
        in_place=in_place,
        retained=retained,
    )


@twins.get("/versions/{key:path}", response_model=TableVersions)
def versions(found: _Versions) -> JSONResponse:
    """A table's versions in each copy that this home knows, with the commands that restore them."""
    return answer(found)
