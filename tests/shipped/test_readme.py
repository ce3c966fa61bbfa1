"""The README's commands, read from the README, on a machine with no proxy.

Two lines are stood in for. `pip install` has been done: by `make`, or by .ci/wheel with the line's extras.
For `gcloud auth application-default login`, the test writes the file that gcloud would.
"""

import re
import shlex
import shutil
import signal
from pathlib import Path

import pytest
import requests

from tests.shipped import hosts, keys

README = (Path(__file__).parents[2] / "README.md").read_text()
(BLOCK,) = (block for block in re.findall(r"```sh\n(.*?)```", README, re.DOTALL) if "bqkeep init" in block)


def finish(process):
    stdout, stderr = process.communicate(timeout=120)
    assert process.returncode == 0, f"{process.args}\n{stdout}\n{stderr}"
    return stdout


def first_page(server):
    """Follows the link that `serve` prints, as a browser would."""
    link = re.search(r"http://\S+", server.stdout.readline())
    assert link, server.communicate()
    page = requests.get(link[0], timeout=60)
    page.raise_for_status()
    server.send_signal(signal.SIGINT)
    finish(server)
    return page.text


@pytest.mark.short
def test_the_readmes_commands(google, front, user):
    user.use_no_proxy()
    user.login_file.unlink()
    shutil.rmtree(user.path)
    said = {}
    for line in BLOCK.splitlines():
        match shlex.split(line, comments=True):
            case ["pip", "install", _]:
                pass
            case ["gcloud", "auth", "application-default", "login"]:
                user.log_in(keys.login(google.accounts))
            case ["bqkeep", command, *rest]:
                said[command] = (first_page if command == "serve" else finish)(user.start([command, *rest]))
            case _:
                pytest.fail(f"The README has a line that this test cannot run: {line}")
    assert "prod/shop/orders" in said["search"]
    assert "prod" in said["serve"]
    assert front.hosts(proxied=False) >= {hosts.OAUTH, hosts.BIGQUERY}
