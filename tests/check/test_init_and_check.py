import json
import re
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from bqkeep import Keep
from bqkeep.config.home import load_connections
from bqkeep.model.errors import SettingsError
from bqkeep.sandbox.keys import tls_context

SCANNER = "scanner@acme.iam.gserviceaccount.com"
DATA, JOBS, SESSIONS, EDIT = (
    f"roles/bigquery.{name}" for name in ("dataViewer", "jobUser", "readSessionUser", "dataEditor")
)


def check(home):
    with Keep(home.path) as keep:
        report = keep.check()
    return {one.name: one for one in report.checks}, report.problems


def test_init_then_scan(shop, home, key_file):
    emulator = {"BIGQUERY_EMULATOR_HOST": shop.rest_url}
    file = home.json("init", "--project", "acme-shop", "--key", key_file, "--name", 'Le "café" ${x}')["file"]
    assert file == str(home.path / "connections" / "acme-shop.conf")
    assert home.json("scan", env=emulator)["scans"][0]["tables"] == 1
    assert load_connections(home.path).connections[0].name == 'Le "café" ${x}'


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"project": "example.com:p", "billing_project": "payer"}, ("example.com:p", "example.com:p", None)),
        ({"organization": "organizations/42"}, ("organization-42", None, "42")),
        ({"organization": "all", "code": ".."}, ("..", None, None)),
    ],
)
def test_init_writes_a_file_that_loads(home, flags, expected):
    Keep(home.path).init(**flags)
    [connection] = load_connections(home.path).connections
    assert (connection.code, connection.project, connection.organization_id) == expected
    assert connection.access.billing_project == flags.get("billing_project")


def test_the_commented_examples_are_valid(home, key_file):
    file = Keep(home.path).init(project="p", key=str(key_file))
    text, examples = re.subn(r"# ([a-z_.]+ [={] )", r"\1", file.read_text())
    file.write_text(text)
    [connection] = load_connections(home.path).connections
    assert examples == 10
    assert connection.exports and connection.publish.table and connection.access.proxy_url


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({}, "either --project"),
        ({"project": "p", "organization": "1"}, "either --project"),
        ({"project": "My Project"}, "--project"),
        ({"organization": "example.com"}, "organization's number"),
        ({"project": "p", "code": "a/b"}, "may not contain /"),
        ({"project": "p", "key": "absent.json"}, "cannot be read"),
        ({"project": "p", "key": '{"type": "service_account"}'}, "shell's history"),
        ({"project": "p", "code": "taken"}, "already has that code"),
        ({"project": "p", "code": "c"}, "already exists"),
    ],
)
def test_init_refuses_and_changes_nothing(home, flags, words):
    file = home.connect(extra="code = taken", endpoints={})
    before = file.read_text()
    with pytest.raises(SettingsError, match=words):
        Keep(home.path).init(**flags)
    assert (list(file.parent.iterdir()), file.read_text()) == ([file], before)


def test_check_names_each_missing_role_and_granting_them_is_enough(shop, home, signed):
    shop.add_project("payer")
    shop.grant("metadataViewer", on="acme-shop")
    home.connect(extra=signed + "connection.billing_project_id = payer")
    checks, problems = check(home)
    assert {name: set(one.roles) for name, one in checks.items()} == {
        "list": set(),
        "fast_rescans": {JOBS, DATA},
        "profile": {JOBS, DATA},
        "export": {JOBS, DATA, SESSIONS},
        "publish": {JOBS, EDIT},
        "usage": {JOBS, "roles/bigquery.resourceViewer"},
        "restore": {JOBS, DATA, SESSIONS, "roles/bigquery.dataOwner"},
    }
    assert problems == ()
    for command in {command for one in checks.values() for command in one.commands}:
        shape = r"gcloud projects add-iam-policy-binding (\S+) --member=serviceAccount:(\S+) --role=(\S+)"
        project, member, role = re.fullmatch(shape, command).groups()
        assert project == ("payer" if role in (JOBS, SESSIONS) else "acme-shop")
        shop.grant(role, on=project, to=member)
    assert [(one.ok, one.remedy) for one in check(home)[0].values()] == [(True, None)] * 7
    assert all(job.dry_run for job in shop.jobs)
    assert shop.bytes_billed == shop.count("storage.readRows") == 0
    assert not (home.path / "catalog.db").exists()


def test_a_missing_capability_fails_only_once_it_is_configured(shop, home, signed):
    shop.grant("metadataViewer")
    home.connect(extra=signed)
    result = home.run("check")
    assert result.code == 0
    assert f"--member=serviceAccount:{SCANNER} --role={SESSIONS}" in result.stdout
    assert result.stdout.splitlines()[-1].startswith("All that is set up works.")
    home.connect(extra=signed + "exports = [{ dataset = sales, to = out }]")
    assert [problem["object"] for problem in home.json("check", code=3)["problems"]] == ["c (export)"]


def test_check_fails_when_nothing_can_be_listed(shop, home, signed):
    shop.grant("jobUser")
    home.connect(extra=signed)
    first, *rest = home.json("check", code=1)["checks"]
    assert (first["name"], first["ok"], first["roles"]) == ("list", False, ["roles/bigquery.metadataViewer"])
    assert [one["ok"] for one in rest] == [None] * 6


def test_a_table_that_needs_a_partition_filter_is_no_missing_right(shop, home, signed):
    shop.add_table(
        "acme-shop.sales.a", "id INT64", timePartitioning={"type": "DAY"}, requirePartitionFilter=True
    )
    home.connect(extra=signed)
    export = check(home)[0]["export"]
    assert (export.ok, export.detail) == (True, "Can open a read session on acme-shop.sales.a.")


def test_check_an_organization(shop, home, signed):
    shop.add_project("aaa-off", "organizations/1", api_enabled=False)
    shop.add_project("inside", "organizations/1")
    shop.add_table("inside.d.t")
    shop.grant("metadataViewer")
    home.connect(organization=True, extra=signed + "connection.organization_id = 1")
    [command] = check(home)[0]["list"].commands
    assert re.fullmatch("gcloud organizations add-iam-policy-binding 1 .* --role=roles/browser", command)
    shop.grant("browser")
    assert check(home)[0]["list"].detail == f"Can list inside.d.t, in one of 2 projects as {SCANNER}."


def test_check_tries_the_profiling_account(shop, home, signed):
    key = shop.accounts.service_account_key("profiler@acme.iam.gserviceaccount.com")
    shop.grant("metadataViewer", to=key["client_email"])
    home.connect(extra=f"{signed}fingerprint.json_key = {json.dumps(key)}")
    checks, [problem] = check(home)
    assert [name for name, one in checks.items() if not one.ok] == ["profile"]
    assert "serviceAccount:profiler@" in problem.remedy


@pytest.mark.parametrize(
    ("table", "remedy"),
    [("sales.orders", EDIT), ("sales.new", EDIT), ("absent.t", "bq mk --dataset acme-shop:absent")],
)
def test_check_tries_the_table_to_publish(shop, home, signed, table, remedy):
    shop.grant("dataViewer", "jobUser")
    home.connect(extra=f"{signed}publish.table = acme-shop.{table}")
    [problem] = check(home)[1]
    assert problem.object == "c (publish)"
    assert remedy in problem.remedy


@pytest.mark.parametrize("variable", ["GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "REQUESTS_CA_BUNDLE"])
def test_grpc_over_tls_carries_the_token(shop, home, signed, tmp_path, variable):
    pem, tokens = tmp_path / "server.pem", []
    tls_context(pem)

    class Everything(grpc.GenericRpcHandler):
        def service(self, call):
            tokens.append(dict(call.invocation_metadata)["authorization"].removeprefix("Bearer "))
            return grpc.unary_unary_rpc_method_handler(lambda request, context: b"")

    server = grpc.server(ThreadPoolExecutor(1), [Everything()])
    identity = grpc.ssl_server_credentials([(pem.with_suffix(".key").read_bytes(), pem.read_bytes())])
    port = server.add_secure_port("127.0.0.1:0", identity)
    server.start()
    try:
        home.connect(extra=f'{signed}endpoints.storage = "https://127.0.0.1:{port}"')
        assert "did not answer" in check(home)[0]["export"].detail
        assert tokens == []
        checks = home.json("check", env={"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": "", variable: pem})["checks"]
    finally:
        server.stop(0)
    assert all(one["ok"] for one in checks)
    assert [shop.tokens[token].principal for token in tokens] == [SCANNER]


def test_check_asks_for_no_role_where_a_scope_is_lacking(shop, home, signed):
    shop.fail("datasets.list", status=403, reason="ACCESS_TOKEN_SCOPE_INSUFFICIENT")
    home.connect(extra=signed)
    [problem] = check(home)[1]
    assert "access scope" in problem.remedy


def test_check_tries_a_hidden_dataset_that_the_filter_names(shop, home, signed):
    shop.add_table("acme-shop._raw.events", "id INT64", [{"id": 1}])
    home.connect(extra=f"{signed}filter = \"dataset = '_raw'\"")
    assert "acme-shop._raw.events" in check(home)[0]["list"].detail


def test_check_names_the_right_that_row_policies_need(shop, home, signed):
    shop.grant("dataViewer", "jobUser", "readSessionUser")
    home.connect(extra=signed)
    export = check(home)[0]["export"]
    assert export.ok and "bigquery.rowAccessPolicies.list" in export.detail
    shop.grant("dataOwner")
    assert "policies" not in check(home)[0]["export"].detail


def test_an_editor_is_told_that_restore_needs_to_see_row_policies(shop, home, signed):
    shop.grant("dataEditor", "jobUser", "readSessionUser")
    home.connect(extra=signed)
    checks, problems = check(home)
    assert (checks["restore"].roles, problems) == (("roles/bigquery.dataOwner",), ())
    assert "rowAccessPolicies.list" in checks["restore"].detail
