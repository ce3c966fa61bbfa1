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
from bqkeep.web.auth import Refusal, redirect_within
from bqkeep.web.probes import probes
from bqkeep.web.rendering import own_address, render
from bqkeep.web.site import Site, site_of

log = logging.getLogger(__name__)

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "private, no-cache",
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
    auth, path = site_of(request).auth, request.scope["path"]
    try:
        auth.check_request(request)
        if "token" in request.query_params and not _wants_json(request):
            # Right or wrong, it leaves the address before any page is shown.
            back = own_address(request, token=None)
            response = auth.sign_in(request, request.query_params["token"], back) or redirect_within(back)
        elif path in _OPEN_PATHS or path.startswith("/static/") or auth.may_read(request):
            response = await call_next(request)
        elif _wants_json(request):
            remedy = "Send it as Authorization: Bearer TOKEN. The page /login says where to find it."
            raise Refusal(401, "request", "token_required", "Reading takes a token.", remedy)
        else:
            back = own_address(request) if request.method == "GET" else "/"
            response = RedirectResponse("/login?" + urlencode({"next": back}), 303)
    except Exception as error:
        response = _failure(request, error)
    response.headers.update(_HEADERS)
    if "token" in request.query_params:
        response.headers.update({"Cache-Control": "no-store", "Referrer-Policy": "no-referrer"})
    log.debug("%s %s %d", request.method, path, response.status_code)
    return response


def _wants_json(request: Request) -> bool:
    return bool(request.scope["path"].startswith(("/api/", "/healthz", "/metrics")))


def _failure(request: Request, error: Exception) -> Response:
    status, problems = _explain(error, request.scope["path"])
    if not isinstance(error, Refusal | HTTPException) and not site_of(request).auth.may_read(request):
        # The open paths must name nothing, and a problem may name a file or a connection.
        reason, remedy = "The request failed.", "Repeat it with a token to see why."
        problems = [Problem("request", problems[0].code, reason, remedy)]
    if not _wants_json(request):
        return render(request, "failure.html", status=status, code=status, problems=problems)
    response = twins.answer(twins.Failure(problems), status)
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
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
