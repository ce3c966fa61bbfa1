"""Signing out, restarts, and the limit on wrong tokens."""

import re
from contextlib import contextmanager

import pytest

from bqkeep.web.attempts import Attempts, TooManyAttempts
from bqkeep.web.server import serving
from tests.web.client import Client
from tests.web.test_safety import ACCESS, ADMIN, bearer, code_of


@pytest.fixture
def server(home, monkeypatch):
    """Starts the home's server, always on one port."""
    monkeypatch.setenv("BQKEEP_ACCESS_TOKEN", ACCESS)
    monkeypatch.setenv("BQKEEP_ADMIN_TOKEN", ADMIN)
    port = 0

    @contextmanager
    def running():
        nonlocal port
        with serving(home.path, port=port, schedule=False) as address:
            port = int(address.url.rpartition(":")[2])
            yield address.url

    return running


def signed_in(url, token=ADMIN):
    return Client(f"{url}/?token={token}")


def with_cookies_of(client):
    other = Client(client.url)
    other.cookies.update(client.cookies)
    return other


def test_only_the_session_that_signed_out_is_over_also_after_a_restart(server):
    with server() as url:
        leaving, staying = signed_in(url, ACCESS), signed_in(url)
        as_reader = with_cookies_of(leaving)
        leaving.submit("/login", token=ADMIN)
        as_admin = with_cookies_of(leaving)
        as_admin.api("/overview")
        assert as_admin.get("/").headers["cache-control"] == "no-store"
        leaving.submit("/logout")
        as_admin.api("/overview", 401)
    with server():
        for old in (as_reader, as_admin):
            assert old.get("/admin").url.endswith("/login?next=%2Fadmin")
            assert code_of(old.run("scan")) == (401, "token_required")
        assert code_of(staying.run("scan")) == (400, "not_set_up")


def test_a_new_token_ends_its_sessions_and_their_files_are_no_cookies(server, home, monkeypatch):
    with server() as url:
        reader, admin = signed_in(url, ACCESS), signed_in(url)
        (name,) = admin.cookies.keys()
        statuses = [
            Client(url).get("/api/v1/overview", cookies={name: file.name}).status_code
            for file in (home.path / "serve-sessions").iterdir()
        ]
        assert statuses == [401, 401]
    monkeypatch.setenv("BQKEEP_ADMIN_TOKEN", ADMIN + "2")
    with server():
        reader.api("/overview"), admin.api("/overview", 401)


def test_a_home_that_cannot_keep_sessions_still_signs_in_and_out(server, home):
    (home.path / "serve-sessions").touch()
    with server() as url:
        web = signed_in(url)
        old = with_cookies_of(web)
        old.api("/overview")
        web.submit("/logout")
        old.api("/overview", 401)


def test_forms_outlast_a_restart_and_those_of_another_session_are_offered_again(server):
    with server() as url:
        web, stranger = signed_in(url), Client(url)
        mine, theirs = web.form_token(), stranger.form_token()
    with server():
        assert "No connection is set up to scan" in web.submit("/admin", job="scan", form_token=mine).text
        assert stranger.submit("/login", token=ADMIN, form_token=theirs).status_code == 303
        for path, fields, answer in (("/admin", {"job": "usage"}, 400), ("/logout", {}, 303)):
            again = web.submit(path, form_token=theirs, **fields)
            form = again.text.partition(f'method="post" action="{path}"')[2].partition("</form>")[0]
            offered = dict(re.findall(r'name="(\w+)" value="(.*?)"', form))
            assert again.status_code == 403 and offered.items() >= fields.items()
            assert web.post(path, data=offered, allow_redirects=False).status_code == answer
        assert web.submit("/admin", job="scan").headers["location"] == "/login?next=%2Fadmin"
        stale = web.submit("/login", token=ADMIN, form_token=mine)
        assert 'name="token"' in stale.text and ADMIN not in stale.text


WAYS = {
    "form": lambda web, token: web.submit("/login", token=token),
    "link": lambda web, token: web.get("/changes", params={"token": token}, allow_redirects=False),
    "bearer": lambda web, token: web.get("/metrics", headers=bearer(token)),
}


@pytest.mark.parametrize("way", WAYS)
def test_wrong_tokens_are_limited_and_lock_out_nobody_who_is_signed_in(server, way):
    with server() as url:
        member, stranger = signed_in(url), Client(url)
        for number in range(10):
            assert WAYS[way](stranger, f"wrong-{number}").status_code in (303, 401, 403)
            # Nor does a right token wipe the slate, or a reader could guess at the admin's for ever.
            assert number == 9 or stranger.get("/metrics", headers=bearer(ACCESS)).ok
        for attempt in WAYS.values():
            for token in ("wrong", ADMIN):
                refused = attempt(stranger, token)
                assert refused.status_code == 429 and 0 < int(refused.headers["retry-after"]) <= 60
        assert not stranger.cookies and stranger.get("/healthz").ok
        assert "Sign out" not in stranger.get("/login", headers=bearer(ADMIN)).text
        assert member.get(f"/admin?token={ADMIN}").url == url + "/admin"
        assert code_of(member.run("scan")) == (400, "not_set_up")
        assert stranger.get("/metrics", headers=bearer(ACCESS) | {"X-Forwarded-For": "192.0.2.1"}).ok


def test_many_addresses_share_a_limit_which_passes_and_spares_a_known_one():
    now = [0]
    attempts = Attempts(lambda: now[0])
    assert attempts.make("monitor", lambda: "token")
    for number in range(30):
        now[0] = number
        assert attempts.make(f"guesser-{number}", lambda: None) is None
    with pytest.raises(TooManyAttempts) as refused:
        attempts.make("another", pytest.fail)
    assert refused.value.seconds == 31 and attempts.make("monitor", lambda: "token")
    now[0] += 31
    assert attempts.make("another", lambda: "token")
