"""A reader of the guides, on a machine with no proxy, and the project that they work on."""

import json
import shutil
from datetime import timedelta
from http.server import BaseHTTPRequestHandler

import pytest

from bqkeep import Keep
from tests.shipped import hosts, keys
from tests.shipped.guides.guide import Guide
from tests.shipped.guides.shop import Shop
from tests.shipped.guides.terminal import Terminal
from tests.shipped.user import PROJECT, TRUST_VARIABLES
from tests.support.programs import handling


@pytest.fixture
def shop():
    made = Shop()
    with made.box:
        yield made


@pytest.fixture
def google(shop):
    return shop.box


@pytest.fixture
def terminal(user, front, tmp_path):
    shutil.rmtree(user.path)
    made = Terminal(user, front.certificate, tmp_path / "terminal")
    yield made
    made.close()


@pytest.fixture
def earlier(shop, user, terminal, monkeypatch):
    """What the first hour leaves, with a `Keep` on the shop's clock for the runs before the guide begins."""
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(user.login_file.parent))
    for name in TRUST_VARIABLES:
        monkeypatch.setenv(name, terminal.bare[name])
    terminal.run(". ~/.venvs/bqkeep/bin/activate")
    with Keep(user.path, clock=shop.now) as keep:
        keep.init(project=PROJECT, code="prod")
        yield keep


@pytest.fixture
def follow(shop, terminal, user):
    """Opens a guide, today. Use it in a `with`, which fails at its end if a block is left."""

    def follow(name):
        shop.ago = timedelta()
        user.log_in(keys.login(shop.box.accounts))
        return Guide(name, terminal, shop.box, user)

    return follow


@pytest.fixture
def slack(front):
    """The messages that have come to the webhook."""
    messages = []

    class Webhook(BaseHTTPRequestHandler):
        def do_POST(self):
            assert self.path == "/services/T0000/B0000/XXXX"
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            messages.extend(f"{one['title']}\n{one['text']}" for one in body["attachments"])
            self.send_response(200)
            self.send_header("Content-Length", "2")
            self.end_headers()
            self.wfile.write(b"ok")

    with handling(Webhook) as address:
        front.routes[hosts.SLACK] = f"http://{address}"
        yield messages
