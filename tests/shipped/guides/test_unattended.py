"""The guide to schedulers. Each one's command line is run here, with no more variables than it would give."""

import ast
import configparser
import json
import re
import signal
import subprocess
from datetime import timedelta
from importlib.metadata import version

import pytest
import requests

from tests.shipped import keys
from tests.shipped.guides.page import GUIDES
from tests.shipped.guides.shop import ORDERS, orders
from tests.support.programs import is_listening, locate

pytestmark = pytest.mark.guide

ROOT = GUIDES.parents[1]


def test_run_it_unattended(shop, earlier, amazon, slack, user, follow, eventually, monkeypatch):
    def copied():
        return earlier.versions(f"{amazon.url}/bigquery", "shop.orders").versions[0].rows

    monkeypatch.setenv("AWS_ENDPOINT_URL", amazon.server.url)
    shop.ago = timedelta(days=2)
    shop.add_sales()
    earlier.scan()
    with follow("unattended") as guide:
        user.login_file.unlink()
        make_the_account(guide, shop.box)
        guide.write("exports")
        variables = guide.write("CREDENTIALS")
        guide.run("chmod")
        secrets = dict(line.split("=", 1) for line in variables.read_text().splitlines())

        shop.drop_loyalty_tier()
        server = start_the_unit(guide, secrets)
        eventually(lambda: is_listening(8765) and len(health()["runs"]) == 4)
        guide.run("/healthz")
        guide.run("/metrics")
        server.send_signal(signal.SIGTERM)
        assert server.wait(60) == 0
        assert copied() == 300
        assert "loyalty_tier" in slack.pop()

        shop.box.append(ORDERS, orders(4))
        guide.write("failed=0")
        *_, line = guide.take("* * *").text.split(maxsplit=5)
        assert guide.terminal.run(line, guide.terminal.bare) == (0, "")
        assert copied() == 400
        with shop.box.deny("*", to=keys.ROBOT):
            code, mailed = guide.terminal.run(line, guide.terminal.bare)
        assert code == 1 and "Access Denied" in mailed
        assert "scan" in slack.pop()

        shop.box.append(ORDERS, orders(5))
        (guide.terminal.home / ".local").rename(guide.terminal.home / "elsewhere")
        for line in bash_commands(guide.take("BashOperator").text):
            code, printed = guide.terminal.run(line, guide.terminal.bare)
            assert code == 0, printed
        assert copied() == 500

        check_glue(guide)


def health():
    return requests.get("http://127.0.0.1:8765/healthz", timeout=60).json()


def make_the_account(guide, box):
    guide.run("service-accounts create")
    while guide.calls:
        match guide.calls.pop(0)[1:]:
            case ["iam", "service-accounts", "create", name, "--project", project]:
                assert f"{name}@{project}.iam.gserviceaccount.com" == keys.ROBOT
            case ["iam", "service-accounts", "keys", "create", file, "--iam-account", keys.ROBOT]:
                guide.terminal.path(file).write_text(json.dumps(keys.service_account(box.accounts)))
            case other:
                pytest.fail(f"Nothing stands in for gcloud {other}")


def start_the_unit(guide, secrets):
    terminal = guide.terminal
    guide.write("launch-inventory")
    file = guide.write("ExecStart")
    guide.run("systemctl")
    assert guide.calls == [
        ["loginctl", "enable-linger"],
        ["systemctl", "--user", "enable", "--now", file.stem],
    ]
    guide.calls.clear()
    offline = {"HOME": str(terminal.home), "XDG_RUNTIME_DIR": str(terminal.home)}
    verified = subprocess.run(
        [locate("systemd-analyze"), "--user", "verify", file], env=offline, capture_output=True, text=True
    )
    assert verified.returncode == 0 and file.name not in verified.stderr, verified.stderr
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(file.read_text().replace("%h", "~"))
    assert "TOKEN" in terminal.path(unit["Service"]["EnvironmentFile"]).read_text()
    return terminal.start(unit["Service"]["ExecStart"], terminal.bare | secrets)


def bash_commands(dag):
    """What the DAG's operators would run."""
    tree = ast.parse(dag)
    constants = {one.targets[0].id: one.value.value for one in tree.body if isinstance(one, ast.Assign)}
    commands = [one.value for one in ast.walk(tree) if getattr(one, "arg", None) == "bash_command"]
    assert len(commands) == dag.count("BashOperator(")
    return [eval(ast.unparse(command), constants) for command in commands]


def check_glue(guide):
    """The commands must fit the template, whose job tests/export/glue runs."""
    from cfnlint.decode import cfn_yaml

    for hint in ("create-secret", "cloudformation deploy", "start-job-run"):
        guide.run(hint)
    secret, _, wheel, script, deploy, *runs = guide.calls
    guide.calls.clear()

    def option(call, name):
        return call[call.index(name) + 1]

    template = cfn_yaml.load(str(ROOT / option(deploy, "--template-file")))
    given = dict(word.split("=", 1) for word in deploy[deploy.index("--parameter-overrides") + 1 :])
    defaults = {name: one["Default"] for name, one in template["Parameters"].items() if "Default" in one}
    values = defaults | given
    assert set(values) == set(template["Parameters"])
    for name, value in given.items():
        assert re.fullmatch(template["Parameters"][name].get("AllowedPattern", ".*"), value), name
    assert values["SecretName"] == option(secret, "--name")
    assert guide.terminal.path(option(secret, "--secret-string").removeprefix("file://")).exists()
    assert wheel[3] == f"dist/bqkeep-{version('bqkeep')}-py3-none-any.whl" and (ROOT / script[3]).exists()
    for (*_, file, folder), key in ((wheel, "PackageKey"), (script, "ScriptKey")):
        assert folder + file.rpartition("/")[2] == f"s3://{values['AssetsBucket']}/{values[key]}"
    [job] = (one for one in template["Resources"].values() if one["Type"] == "AWS::Glue::Job")
    assert job["Properties"]["Name"] == {"Ref": "AWS::StackName"}
    assert {option(run, "--job-name") for run in runs} == {option(deploy, "--stack-name")}
