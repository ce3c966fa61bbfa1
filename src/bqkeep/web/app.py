"""The application: what every request passes through, and how a failure is answered."""

import logging
import traceback
from collections.abc import Awaitable, Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from bqkeep.model.errors import BqkeepError, NotFoundError, Problem, SettingsError
from bqkeep.web import pages, twins
from bqkeep.web.auth import Refusal, StaleForm, Throttled, redirect_within
from bqkeep.web.probes import probes
from bqkeep.web.rendering import own_address, render
from bqkeep.web.site import Site, site_of

log = logging.getLogger(__name__)

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_OPEN_PATHS = ("/login", "/healthz")


class _Application(FastAPI):
    def openapi(self) -> dict[str, Any]:
        if self.openapi_schema is None:
            self.openapi_schema = twins.completed(super().openapi())
        return self.openapi_schema


def create_app(site: Site) -> FastAPI:
    app = _Application(
        title="bqkeep",
        version=version("bqkeep"),
        description="The pages of the web catalog as JSON, with the keys of the commands that do the same.",
        openapi_url=f"{twins.PREFIX}/openapi.json",
        # FastAPI's viewers load their scripts from other hosts.
        docs_url=None,
        redoc_url=None,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.site = site
    for router in pages.TWINS:
        app.include_router(router, prefix=twins.PREFIX, responses=twins.FAILURES)
    app.include_router(probes)
    for router in pages.PAGES:
        app.include_router(router, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))
    app.middleware("http")(_guard)
    for kind in (HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _failure)
    return app


async def _guard(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
    path = request.scope["path"]
    try:
        response = _turned_away(request) or await call_next(request)
    except StaleForm as form:
        response = render(request, "again.html", status=403, form=form)
    except Exception as error:
        response = _failure(request, error)
    response.headers.update(_HEADERS)
    # A stored page would come back with the Back button after signing out.
    response.headers["Cache-Control"] = "private, no-cache" if path.startswith("/static/") else "no-store"
    if "token" in request.query_params:
        response.headers.update({"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"})
    log.debug("%s %s %d", request.method, path, response.status_code)
    return response


def _turned_away(request: Request) -> Response | None:
    """The redirect, if the request is not to reach its route. Raises Refusal."""
    auth, path = site_of(request).auth, request.scope["path"]
    is_open = path in _OPEN_PATHS or path.startswith("/static/")
    auth.check_request(request)
    try:
        auth.identify(request)
    except Throttled:
        if not (is_open or auth.may_read(request)):
            raise
    if "token" in request.query_params and not _wants_json(request):
        # Right or wrong, it leaves the address before any page is shown.
        back = own_address(request, token=None)
        try:
            return auth.sign_in(request, request.query_params["token"], back) or redirect_within(back)
        except Throttled:
            if not auth.may_read(request):
                raise
            return redirect_within(back)
    if is_open or auth.may_read(request):
        return None
    if _wants_json(request):
        remedy = "Send it as Authorization: Bearer TOKEN. The page /login says where to find it."
        raise Refusal(401, "request", "token_required", "Reading takes a token.", remedy)
    # A form is posted to its own page, which offers it again after signing in.
    back = "/" if path == "/logout" else own_address(request)
    return RedirectResponse("/login?" + urlencode({"next": back}), 303)


def _wants_json(request: Request) -> bool:
    return bool(request.scope["path"].startswith(("/api/", "/healthz", "/metrics")))


def _failure(request: Request, error: Exception) -> Response:
    status, problems = _explain(error, request.scope["path"])
    if not isinstance(error, Refusal | HTTPException) and not site_of(request).auth.may_read(request):
        # The open paths must name nothing, and a problem may name a file or a connection.
        reason, remedy = "The request failed.", "Repeat it with a token to see why."
        problems = [Problem("request", problems[0].code, reason, remedy)]
    response: Response
    if _wants_json(request):
        response = twins.answer(twins.Failure(problems), status)
    elif isinstance(error, Throttled):
        back = "/" if request.scope["path"] == "/login" else own_address(request, token=None)
        response = render(
            request, "login.html", status=status, back=back, refusal=f"{error.reason} {error.remedy}"
        )
    else:
        response = render(request, "failure.html", status=status, code=status, problems=problems)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    if isinstance(error, Throttled):
        response.headers["Retry-After"] = str(error.seconds)
    return response


def _explain(error: Exception, path: str) -> tuple[int, Sequence[Problem]]:
    match error:
        case Refusal():
            return error.status, [error.problem]
        case BqkeepError():
            status = (
                404 if isinstance(error, NotFoundError) else 400 if isinstance(error, SettingsError) else 503
            )
            return status, [error.problem, *error.others]
        case RequestValidationError():
            remedy = f"{twins.PREFIX}/openapi.json describes the parameters."
            return 400, [
                Problem(str(each["loc"][-1]), "bad_request", f"{each['msg']}.", remedy)
                for each in error.errors()
            ]
        case HTTPException(status_code=404):
            return 404, [Problem(path, "not_found", "There is no such page.", "Check the address.")]
        case HTTPException():
            return error.status_code, [Problem(path, "bad_request", f"{error.detail}.", "Check the request.")]
    log.error("%s failed:\n%s", path, "".join(traceback.format_exception(error)))
    remedy = "Please report it, with what the server printed."
    return 500, [Problem(path, "internal_error", "This is a fault in bqkeep.", remedy)]
