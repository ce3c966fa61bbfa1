"""The installed command with no endpoint setting: real host names, TLS and tokens, all ending on loopback."""

from pathlib import Path
from urllib.request import urlopen

import pytest

from tests.shipped import hosts, keys, namespace
from tests.shipped.front import Front
from tests.shipped.user import PROJECT, User
from tests.support.aws import Bucket

_INNER = pytest.StashKey[namespace.Inner]()


def _is_ours(item):
    return item.path.is_relative_to(Path(__file__).parent)


def pytest_configure(config):
    config.addinivalue_line("markers", "guide: follows a guide; run only by `-m guide`, as in .ci/wheel")


def pytest_collection_modifyitems(config, items):
    if not namespace.INSIDE and config.option.markexpr.strip() != "guide":
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("guide")])
        items[:] = [item for item in items if not item.get_closest_marker("guide")]


def pytest_itemcollected(item):
    if namespace.INSIDE:
        return
    item.add_marker(pytest.mark.xdist_group("shipped"))
    # The inner pytest keeps the time.
    item.add_marker(pytest.mark.timeout(0), append=False)
    if reason := namespace.why_unavailable():
        item.add_marker(pytest.mark.skip(f"No network namespace can be made: {reason}"))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item):
    if namespace.INSIDE or not _is_ours(item) or namespace.why_unavailable():
        return None
    config, place = item.config, {"nodeid": item.nodeid, "location": item.location}
    if _INNER not in config.stash:
        config.stash[_INNER] = namespace.Inner(config)
        config.add_cleanup(config.stash[_INNER].stop)
    item.ihook.pytest_runtest_logstart(**place)
    for report in config.stash[_INNER].run(item):
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(**place)
    return True


@pytest.fixture(autouse=True)
def _only_loopback():
    namespace.require_only_loopback()


@pytest.fixture
def google(sandbox):
    """A sandbox that wants a token. `my-project` has `shop.orders`, and 3 shards of `analytics.events_*`."""
    sandbox.require_auth = True
    orders = [{"id": n, "customer_id": n % 7} for n in range(100)]
    sandbox.add_table(f"{PROJECT}.shop.orders", "id INT64, customer_id INT64", orders)
    for n in (1, 2, 3):
        sandbox.add_table(f"{PROJECT}.analytics.events_2024030{n}", "id INT64", [{"id": n}])
    return sandbox


@pytest.fixture
def front(google, tmp_path):
    """Google's hosts. A test fails if an unknown one was called, or a known one with another's method."""
    with Front(tmp_path / "front.pem") as front:
        front.routes |= dict.fromkeys([hosts.BIGQUERY, *hosts.GOOGLE_REST.values()], google.rest_url)
        front.routes[hosts.STORAGE_READ] = google.storage_url
        yield front
    assert front.strangers == []
    # gRPC hides the host, and only one leads to it.
    called = {(call.method, call.headers.get("host", hosts.STORAGE_READ)) for call in google.calls}
    assert [
        (method, host) for method, host in called if hosts.MUTUAL.get(host, host) != hosts.host_of(method)
    ] == []


@pytest.fixture
def user(google, front, tmp_path):
    """Logged in with gcloud, and with the connection `c` to `my-project`. The front is `https_proxy`."""
    made = User(tmp_path / "user", front)
    made.log_in(keys.login(google.accounts))
    made.connect()
    yield made
    made.close()


@pytest.fixture
def amazon(front, moto):
    """AWS's hosts, with an empty `s3://my-bucket`. Gives that bucket."""
    urlopen(f"{moto.url}/moto-api/reset", data=b"").close()
    front.routes |= dict.fromkeys(hosts.AWS, moto.url)
    bucket = Bucket(moto, hosts.BUCKET)
    bucket.s3.create_bucket(Bucket=bucket.name)
    return bucket
