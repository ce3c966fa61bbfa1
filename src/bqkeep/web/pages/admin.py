"""Connections, the schedule and runs, and the forms that start them."""

from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

from bqkeep.automation.queue import Activity, JobName, RunRequest
from bqkeep.config.jobs import JOBS
from bqkeep.web import admin
from bqkeep.web.parameters import FormText, PageNumber
from bqkeep.web.rendering import render
from bqkeep.web.site import CurrentSite
from bqkeep.web.twins import answer

pages, twins = APIRouter(), APIRouter()


@pages.get("/admin")
def admin_page(request: Request, site: CurrentSite, page: PageNumber = 1) -> Response:
    return render(request, "admin.html", admin=admin.admin(site, page), jobs=JOBS)


@pages.post("/admin")
def submit_run(
    request: Request,
    site: CurrentSite,
    job: Annotated[JobName, Form()],
    connection: FormText = "",
    form_token: FormText = "",
) -> Response:
    site.auth.check_may_run(request)
    action = f"{JOBS[job].action} {connection or 'now'}"
    site.auth.check_form(request, form_token, action, job=job, connection=connection)
    admin.start(site, RunRequest(job, connection or None))
    return RedirectResponse("/admin", 303)


@twins.get("/admin", response_model=admin.Admin)
def get_admin(site: CurrentSite, page: PageNumber = 1) -> JSONResponse:
    """Connections, the schedule and the history of runs."""
    return answer(admin.admin(site, page))


@twins.get("/runs", response_model=Activity)
def get_activity(site: CurrentSite) -> JSONResponse:
    """The run that is under way, with its progress, and those that wait."""
    return answer(site.queue.activity())


@twins.post("/runs", response_model=Activity, status_code=202)
def start_run(site: CurrentSite, request: Request, run: RunRequest) -> JSONResponse:
    """Start a job, or queue it behind the one that is running."""
    site.auth.check_may_start_by_json(request)
    return answer(admin.start(site, run), 202)
