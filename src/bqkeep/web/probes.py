"""What monitors ask."""

from fastapi import APIRouter
from fastapi.responses import JSONResponse

from bqkeep.api.admin import Health
from bqkeep.web import admin
from bqkeep.web.site import CurrentSite
from bqkeep.web.twins import FAILURES, answer

probes = APIRouter(responses=FAILURES)


@probes.head("/healthz", include_in_schema=False)
@probes.get("/healthz", response_model=Health)
def healthz(site: CurrentSite) -> JSONResponse:
    """The age and outcome of the last runs. It takes no token, and so names no connection."""
    return answer(admin.health(site))
