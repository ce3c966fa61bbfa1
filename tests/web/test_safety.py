import re
import socket
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest

from bqkeep.model.errors import SettingsError
from bqkeep.web import pages
from bqkeep.web.server import serving
from tests.web.client import Client

ACCESS, ADMIN = "access-token-for-tests", "admin-token-for-tests"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def code_of(response):
    return response.status_code, response.json()["problems"][0]["code"]


def refusal(home, **options):
    with pytest.raises(SettingsError) as caught, serving(home.path, **options):
        pass
    return caught.value


@pytest.fixture
def private(home, start, monkeypatch):
    """A server with both tokens. Its home has no connection, so an allowed run is `not_set_up`."""
    monkeypatch.setenv("BQKEEP_ACCESS_TOKEN", ACCESS)
    (home.path / "application.conf").write_text(f'serve.admin-token = "{ADMIN}"')
    return start()


def test_other_addresses_are_refused_without_an_access_token(home, monkeypatch):
    assert refusal(home, host="0.0.0.0").code == "token_required"
    assert not (home.path / "serve-token").exists()
    monkeypatch.setenv("BQKEEP_ADMIN_TOKEN", ADMIN)
    assert refusal(home, host="0.0.0.0").code == "token_required"


@pytest.mark.parametrize("access", ["short", ADMIN, "with spaces in the middle of it"])
def test_a_weak_or_shared_token_is_refused_and_not_printed(home, monkeypatch, access):
    monkeypatch.setenv("BQKEEP_ACCESS_TOKEN", access)
    monkeypatch.setenv("BQKEEP_ADMIN_TOKEN", ADMIN)
    error = refusal(home)
    assert error.code == "bad_token" and access not in str(error)


def test_a_token_that_every_user_can_read_is_refused(monkeypatch):
    # Not pytest's folder, which is closed to other users.
    with TemporaryDirectory(dir="/tmp") as folder:
        home = SimpleNamespace(path=Path(folder))
        file = home.path / "application.conf"
        monkeypatch.setenv("MY_TOKEN", ADMIN)
        for value, folder_mode, file_mode in (
            (ADMIN, 0o700, 0o644),
            (ADMIN, 0o755, 0o640),
            ("${MY_TOKEN}", 0o755, 0o644),
        ):
            file.write_text(f"serve.admin-token = {value}")
            home.path.chmod(folder_mode)
            file.chmod(file_mode)
            with serving(home.path, schedule=False) as server, Client(server) as web:
                assert web.get("/api/v1/runs", headers=bearer(ADMIN)).ok
        file.write_text(f"serve.admin-token = {ADMIN}")
        error = refusal(home)
    assert "application.conf:1" in str(error) and "chmod" in error.remedy and ADMIN not in str(error)


@pytest.mark.parametrize(("access", "admin"), [("", ""), ("", ADMIN), (ACCESS, ""), (ACCESS, ADMIN)])
def test_in_no_mode_does_a_stranger_read_or_start_a_run(home, start, monkeypatch, access, admin):
    monkeypatch.setenv("BQKEEP_ACCESS_TOKEN", access)
    monkeypatch.setenv("BQKEEP_ADMIN_TOKEN", admin)
    owner = start()
    assert (owner.link == owner.url) == bool(access or admin) != (home.path / "serve-token").exists()
    routes = {
        (method, re.sub(r"{.*}", "c", prefix + route.path))
        for prefix, routers in (("/api/v1", pages.TWINS), ("", pages.PAGES))
        for router in routers
        for route in router.routes
        for method in route.methods
        if route.path != "/login"
    }
    assert {("POST", "/api/v1/runs"), ("POST", "/admin"), ("GET", "/tables/c")} <= routes
    with Client(owner.url) as stranger:
        form = {"job": "scan", "form_token": stranger.form_token()}
        for method, path in [*routes, ("GET", "/api/v1/openapi.json"), ("GET", "/nowhere")]:
            response = stranger.request(method, path, data=form, allow_redirects=False)
            if path.startswith("/api/"):
                assert code_of(response) == (401, "token_required"), path
            else:
                assert response.headers["location"].startswith("/login?"), path
        assert stranger.get("/static/%2e%2e/gate.py").status_code == 404
        assert stranger.get("/healthz").json() == {"ok": True, "runs": [], "problems": []}
        login = stranger.page("/login")
    named = [name in login for name in ("BQKEEP_ACCESS_TOKEN", "BQKEEP_ADMIN_TOKEN", "serve-token")]
    assert named == [bool(access), bool(admin), not (access or admin)] and str(home.path) not in login
    assert owner.get("/api/v1/overview", headers=bearer(access or admin)).ok
    may_run = bool(admin or not access)
    answer = (400, "not_set_up") if may_run else (403, "admin_required")
    assert code_of(owner.run("scan", headers=bearer(admin or access))) == answer


def test_a_failing_health_check_names_nothing_to_a_stranger(home, start):
    owner = start()
    (home.path / "catalog.db").write_text("not a database" * 100)
    with Client(owner.url) as stranger:
        response = stranger.get("/healthz")
    assert response.status_code == 503 and str(home.path) not in response.text
    assert str(home.path) in owner.get("/healthz").text


def test_a_token_leaves_the_address_whether_right_or_wrong(estate):
    with Client(estate.url) as web:
        assert web.get("/browse?token=wrong").url == estate.url + "/login?next=%2Fbrowse"
        web.api("/overview", 401, token=estate.token)
        for path, location in (("/browse?type=VIEW&", "/browse?type=VIEW"), ("/%2Fother.example?", "/")):
            headers = web.get(f"{path}token={estate.token}", allow_redirects=False).headers
            assert (headers["location"], headers["cache-control"]) == (location, "no-store")
        web.api("/overview")


def test_a_port_in_use_is_explained(home):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert refusal(home, port=taken.getsockname()[1]).code == "port_in_use"


@pytest.mark.parametrize(
    ("host", "status"),
    [("localhost:1", 200), ("[::1]:1", 200), ("other.example", 403), ("127.0.0.1.other.example", 403)],
)
def test_the_host_header_must_name_this_machine(web, estate, host, status):
    for path in ("/", "/api/v1/overview", "/healthz"):
        assert web.get(path, headers=bearer(estate.token) | {"Host": host}).status_code == status


@pytest.mark.parametrize("path", ["/", "/nowhere", "/api/v1/overview", "/static/icon.svg"])
def test_every_answer_has_a_strict_policy(web, path):
    headers = web.get(path).headers
    assert headers["content-security-policy"].startswith("default-src 'none'")
    assert "unsafe" not in headers["content-security-policy"]
    assert headers["x-content-type-options"] == "nosniff"


def test_another_site_cannot_start_a_run(web):
    form = {"job": "scan", "form_token": web.form_token()}
    assert web.post("/admin", data={"job": "scan"}).status_code == 403
    for headers in ({"Origin": "http://other.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        assert web.post("/admin", data=form, headers=headers).status_code == 403
        assert code_of(web.run("scan", headers=headers)) == (403, "cross_site")
    for headers in ({}, {"Content-Type": "text/plain"}):
        assert web.post("/api/v1/runs", data='{"job": "scan"}', headers=headers).status_code in (400, 415)
    assert code_of(web.post("/api/v1/runs", data="x" * 20_000)) == (413, "body_too_large")
    assert web.idle()


def test_reading_takes_the_access_token(private):
    forged = f"bqkeep_session_{private.url.rpartition(':')[2]}=9999999999.00"
    for headers in ({}, bearer("wrong"), bearer("é"), {"Cookie": forged}):
        assert code_of(private.get("/api/v1/overview", headers=headers)) == (401, "token_required")
    assert private.get("/browse?type=VIEW").url.endswith("/login?next=%2Fbrowse%3Ftype%3DVIEW")
    assert private.get("/healthz").status_code == 200
    for token in (ACCESS, ADMIN):
        assert private.get("/api/v1/overview", headers=bearer(token) | {"Host": "catalog.example"}).ok


def test_runs_take_the_admin_token(private):
    assert code_of(private.run("scan", headers=bearer(ACCESS))) == (403, "admin_required")
    assert code_of(private.run("scan", headers=bearer(ADMIN))) == (400, "not_set_up")
    private.submit("/login", token=ACCESS)
    assert private.submit("/admin", job="scan").status_code == 403
    private.submit("/login", token=ADMIN)
    assert "No connection is set up to scan" in private.submit("/admin", job="scan").text


def test_signing_in_and_out(private):
    assert private.submit("/login", token="wrong").status_code == 403
    for back, location in (("//other.example", "/"), ("/\\other.example", "/"), ("/changes", "/changes")):
        response = private.submit("/login", token=ACCESS, back=back)
        assert response.headers["location"] == location
    assert "HttpOnly" in response.headers["set-cookie"] and ACCESS not in response.headers["set-cookie"]
    assert private.api("/overview")["tables"] == 0
    with Client(private.url) as stranger:
        assert private.submit("/logout", form_token=stranger.form_token()).status_code == 403
    private.submit("/logout")
    private.api("/overview", 401)
