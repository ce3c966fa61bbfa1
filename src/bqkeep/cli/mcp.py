"""`mcp`."""

import sys
from importlib.util import find_spec

from bqkeep.cli.options import Invocation
from bqkeep.cli.output import tell
from bqkeep.model.errors import missing_extra


def mcp(call: Invocation) -> None:
    """Serve the catalog to an AI assistant, read-only, over standard input and output."""
    # Version 1 of the SDK has no such package.
    if not all(map(find_spec, ("mcp", "mcp_types"))):
        raise missing_extra("mcp", "bqkeep mcp")
    from bqkeep.api.keep import Keep
    from bqkeep.mcp.server import serve

    if sys.stdin.isatty():
        tell("This command is for an assistant to start, and waits for its requests. Ctrl-D ends it.")
    with Keep(call.home, read_only=True) as keep:
        serve(keep)
