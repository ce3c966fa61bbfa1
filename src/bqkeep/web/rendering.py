"""Templates, and the addresses that they link to. Everything is escaped; no value is marked as safe."""

from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from bqkeep.model.narration import counted
from bqkeep.web import charts, formatting, profile_figures, run_summaries
from bqkeep.web.site import site_of


def table_url(key: str) -> str:
    return "/tables/" + quote(key, safe="/*:")


def versions_url(key: str) -> str:
    return "/versions/" + quote(key, safe="/*:")


def browse_url(key: str) -> str:
    return "/browse/" + quote(key, safe="/:") if key else "/browse"


def own_address(request: Request, **changed: object) -> str:
    """The request's path and query, with some parameters changed. None removes one."""
    kept = [
        (name, value) for name, value in request.query_params.multi_items() if name not in changed and value
    ]
    query = urlencode([*kept, *((name, value) for name, value in changed.items() if value is not None)])
    return quote(request.scope["path"], safe="/*:") + (f"?{query}" if query else "")


_templates = Environment(
    loader=PackageLoader("bqkeep.web"),
    autoescape=True,
    auto_reload=False,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_FILTERS = (
    counted,
    table_url,
    versions_url,
    browse_url,
    *charts.FILTERS,
    *formatting.FILTERS,
    *run_summaries.FILTERS,
    *profile_figures.FILTERS,
)
_templates.filters.update({function.__name__: function for function in _FILTERS})


def load_templates() -> None:
    """Compiles them all, so that no first request waits for that."""
    for name in _templates.list_templates():
        _templates.get_template(name)


def render(request: Request, template: str, *, status: int = 200, **values: Any) -> HTMLResponse:
    site = site_of(request)
    auth = site.auth
    text = _templates.get_template(template).render(
        values,
        path=request.scope["path"],
        here=partial(own_address, request),
        now=site.keep.now(),
        form_token=auth.form_token(request),
        may_read=auth.may_read(request),
        may_run=auth.may_run(request),
        made_its_token=auth.made_its_token,
        has_access_token=auth.has_access_token,
        has_admin_token=auth.has_admin_token,
    )
    return HTMLResponse(text, status)
