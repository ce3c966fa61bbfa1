"""Profiling one table, with its estimate first. That calls BigQuery, so it too takes the admin token."""

from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse
from pydantic import Field

from bqkeep.api.estimates import ProfileEstimate
from bqkeep.automation.queue import Activity, ProfileRequest
from bqkeep.web import admin
from bqkeep.web.parameters import FormText
from bqkeep.web.rendering import render
from bqkeep.web.site import CurrentSite, Site
from bqkeep.web.twins import answer

pages, twins = APIRouter(), APIRouter()


@dataclass(frozen=True)
class Approval:
    """`max_bytes_billed` is one of the estimate's `caps`, or any size within the connection's budget."""

    max_bytes_billed: Annotated[int, Field(ge=0, strict=True)]
    full: bool = False


@pages.get("/profile/{key:path}")
def profiling_page(request: Request, site: CurrentSite, key: str, full: bool = False) -> Response:
    if not site.auth.may_run(request):
        return render(request, "profiling.html", status=403, key=site.keep.show(key).key, estimate=None)
    estimate = site.keep.profile_estimate(key, full=full)
    return render(request, "profiling.html", key=estimate.key, estimate=estimate)


@pages.post("/profile/{key:path}")
def submit_profile(
    request: Request,
    site: CurrentSite,
    key: str,
    max_bytes_billed: Annotated[int, Form(ge=0)],
    full: Annotated[bool, Form()] = False,
    form_token: FormText = "",
) -> Response:
    site.auth.check_may_run(request)
    site.auth.check_form(request, form_token, f"Profile {key}", max_bytes_billed=max_bytes_billed, full=full)
    _start(site, key, Approval(max_bytes_billed, full))
    return RedirectResponse("/admin", 303)


@twins.get("/profile/{key:path}", response_model=ProfileEstimate)
def get_profile_estimate(request: Request, site: CurrentSite, key: str, full: bool = False) -> JSONResponse:
    """The plan and price of profiling one table, from a dry run."""
    site.auth.check_may_run(request)
    return answer(site.keep.profile_estimate(key, full=full))


@twins.post("/profile/{key:path}", response_model=Activity, status_code=202)
def start_profile(request: Request, site: CurrentSite, key: str, approval: Approval) -> JSONResponse:
    """Queue the profile of one table, under a cap."""
    site.auth.check_may_start_by_json(request)
    return answer(_start(site, key, approval), 202)


def _start(site: Site, key: str, approval: Approval) -> Activity:
    key = site.keep.profilable(key, approval.max_bytes_billed)
    run = ProfileRequest("profile", key=key, max_bytes_billed=approval.max_bytes_billed, full=approval.full)
    return admin.enqueue(site, run)
