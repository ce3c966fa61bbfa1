"""Listening, and starting and stopping all that the pages depend on."""

import errno
import ipaddress
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import uvicorn

from bqkeep.api.keep import Keep
from bqkeep.automation.queue import RunQueue
from bqkeep.automation.schedule import Schedule
from bqkeep.config.application import load_application
from bqkeep.model.errors import BqkeepError, SettingsError
from bqkeep.web.app import create_app
from bqkeep.web.auth import Auth
from bqkeep.web.rendering import load_templates
from bqkeep.web.sessions import Sessions
from bqkeep.web.site import Site
from bqkeep.web.tokens import ACCESS_VARIABLE, own_tokens, read_tokens

_GRACE_SECONDS = 3


@dataclass(frozen=True)
class Address:
    """Where a server answers. `token` is the one that it made; one that the user set is never given out."""

    url: str
    token: str | None = field(repr=False)

    @property
    def link(self) -> str:
        """For a browser. It signs in, if the server made its token."""
        return f"{self.url}/?token={self.token}" if self.token else self.url


def serve(
    home: Path,
    *,
    host: str = "127.0.0.1",
    port: int = 0,
    schedule: bool = True,
    on_ready: Callable[[Address], None],
) -> None:
    """Returns after Ctrl-C or SIGTERM, so call it on the main thread."""
    former = {
        stop: signal.signal(stop, signal.default_int_handler) for stop in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        with serving(home, host=host, port=port, schedule=schedule) as address:
            try:
                on_ready(address)
                while True:
                    time.sleep(1)
            except KeyboardInterrupt:
                return
    finally:
        for stop, handler in former.items():
            signal.signal(stop, handler)


@contextmanager
def serving(
    path: Path, *, host: str = "127.0.0.1", port: int = 0, schedule: bool = True
) -> Iterator[Address]:
    """Answers at the address given, until the block ends. A run that is under way is then interrupted."""
    with ExitStack() as stack:
        keep = stack.enter_context(Keep(path))
        tokens = read_tokens(load_application(keep.home))
        listener = stack.enter_context(_listen(host, port, anywhere=bool(tokens and tokens.access)))
        tokens = tokens or own_tokens(keep.home)
        keep.warm()
        load_templates()
        # Bills are counted from the first reading.
        keep.metrics()
        queue = stack.enter_context(closing(RunQueue(keep, after_run=keep.warm)))
        timetable = stack.enter_context(closing(Schedule(keep, queue))) if schedule else None
        site = Site(keep, Auth(tokens, host, Sessions(keep.home)), queue, timetable)
        stack.enter_context(_answering(site, listener))
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        yield Address(url, tokens.admin if tokens.made else None)


def _listen(host: str, port: int, *, anywhere: bool) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not (anywhere or ipaddress.ip_address(address[0]).is_loopback):
            remedy = f"Set {ACCESS_VARIABLE} to a long random text, or leave out --host."
            reason = "Without an access token, the catalog is served to this machine only."
            raise SettingsError(host, "token_required", reason, remedy)
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            reason, remedy = "Another program listens there.", "Give another --port; 0 picks a free one."
            raise SettingsError(f"{host}:{port}", "port_in_use", reason, remedy) from None
        reason = f"Listening there failed: {getattr(error, 'strerror', error)}."
        raise SettingsError(f"{host}:{port}", "bad_address", reason, "Check --host and --port.") from None
    # Connections inherit it. Without it, each page waits 40 ms for a delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def _answering(site: Site, listener: socket.socket) -> Iterator[None]:
    config = uvicorn.Config(
        create_app(site),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="web", daemon=True)
    thread.start()
    try:
        while not server.started:
            thread.join(0.01)
            if not thread.is_alive():
                remedy = "This is a fault in bqkeep. Please report it, with the messages above."
                raise BqkeepError("bqkeep", "internal_error", "The web server did not start.", remedy)
        yield
    finally:
        server.should_exit = True
        thread.join()
