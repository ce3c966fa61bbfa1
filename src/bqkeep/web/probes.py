"""What monitors ask."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client.exposition import choose_encoder

from bqkeep.api.admin import Health
from bqkeep.web import admin, metrics
from bqkeep.web.site import CurrentSite
from bqkeep.web.twins import FAILURES, answer

probes = APIRouter(responses=FAILURES)


@probes.head("/healthz", include_in_schema=False)
@probes.get("/healthz", response_model=Health)
def healthz(site: CurrentSite) -> JSONResponse:
    """The age and outcome of the last runs. It takes no token, and so names no connection."""
    return answer(admin.health(site))


@probes.get("/metrics", include_in_schema=False)
def scrape(request: Request, site: CurrentSite) -> Response:
    encode, media_type = choose_encoder(request.headers.get("accept", ""))
    return Response(encode(metrics.SiteCollector(site)), media_type=media_type)
