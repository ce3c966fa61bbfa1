"""`serve`."""

import logging
import sys
from importlib.util import find_spec
from typing import Annotated

import typer

from bqkeep.cli.options import Invocation
from bqkeep.cli.output import log_to_stderr, print_json, say
from bqkeep.model.errors import missing_extra

_WEB_MODULES = ("fastapi", "jinja2", "prometheus_client", "python_multipart", "uvicorn")


def serve(
    call: Invocation,
    port: Annotated[
        int, typer.Option("--port", metavar="N", min=0, max=65535, help="0 picks a free one.")
    ] = 8765,
    host: Annotated[
        str, typer.Option("--host", metavar="ADDRESS", help="Any but loopback needs an access token.")
    ] = "127.0.0.1",
    no_schedule: Annotated[bool, typer.Option("--no-schedule", help="Run no job unless asked to.")] = False,
) -> None:
    """Serve the catalog as web pages and JSON, and run the schedule."""
    if not all(map(find_spec, _WEB_MODULES)):
        raise missing_extra("web", "bqkeep serve")
    from bqkeep.config.home import locate_home
    from bqkeep.web import server

    def announce(address: server.Address) -> None:
        if call.as_json:
            print_json({"url": address.url, "link": address.link, "token": address.token})
        else:
            say(f"The catalog is at {address.link} (Ctrl-C stops it)")
        sys.stdout.flush()

    log_to_stderr(logging.DEBUG if call.verbose else logging.INFO)
    server.serve(locate_home(call.home), host=host, port=port, schedule=not no_schedule, on_ready=announce)
