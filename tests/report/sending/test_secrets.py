"""The URLs are secrets, whatever goes wrong with them."""

import json
import logging
import socket

import pytest

from bqkeep.config.home import load_connections
from bqkeep.model.errors import SettingsError
from tests.report.sending.conftest import TOKEN


@pytest.fixture
def failing(shop, hook):
    """A home with one finding: its scan failed."""
    shop.add("orders")
    shop.notify(hook.url)
    shop.box.fail("datasets.list", status=403, reason="accessDenied")
    shop.days(1)
    return shop


def test_no_failure_or_success_lets_a_url_out(failing, hook, other_hook, mailbox, caplog, capfd):
    caplog.set_level(logging.DEBUG)
    other_hook.status, mailbox.password = 404, "another"
    with socket.socket() as closed, socket.create_server(("127.0.0.1", 0)) as silent:
        closed.bind(("127.0.0.1", 0))
        causes = {
            other_hook.url: "HTTP status 404",
            mailbox.url: "code 535",
            f"json://127.0.0.1:{closed.getsockname()[1]}/{TOKEN}": "refused the connection",
            f"json://127.0.0.1:{silent.getsockname()[1]}/{TOKEN}?rto=0.05": "in time",
            f"nosuch://{TOKEN}/{TOKEN}": "does not accept",
            f"json://{hook.address}/{TOKEN}?method={TOKEN}": "does not accept",
        }
        failing.notify(*causes, hook.url)
        report = failing.send()
    assert [one.object for one in report.problems] == [f"c: URL {n} of report.notify" for n in range(1, 7)]
    assert [
        (cause, one.reason)
        for cause, one in zip(causes.values(), report.problems, strict=True)
        if cause not in one.reason
    ] == []
    assert hook.take() == ["Job failed: c"]
    ours = [record.getMessage() for record in caplog.records if not record.name.startswith("mail.")]
    shown = repr(
        (report, ours, capfd.readouterr(), load_connections(failing.home.path), failing.keep.connections())
    )
    assert TOKEN.lower() not in shown.lower()
    assert not [
        file
        for file in failing.home.path.glob("catalog.db*")
        if file.is_file() and TOKEN.encode() in file.read_bytes()
    ]


def test_the_command_and_the_pages_show_no_url(sandbox, home, hook, start):
    home.connect(project="no-such-project", extra="report.notify = [${HOOK}]")
    # Only what sends, or checks the settings, needs the variable.
    assert [one["code"] for one in home.json("scan", code=1)["problems"]] == ["not_found"]
    for command in (["report", "--send"], ["check"]):
        assert home.json(*command, code=2)["problems"][0]["code"] == "missing_variable"
    hook.status = 500
    refused = home.run("report", "--send", "--verbose", env={"HOOK": hook.url})
    assert refused.code == 3 and "URL 1 of report.notify" in refused.stderr
    home.connect(project="no-such-project", extra=f'report.notify = "{hook.url}"')
    web = start()
    page = web.page("/admin")
    assert "HTTP status 500" in page
    assert TOKEN not in refused.stdout + refused.stderr + page + json.dumps(web.api("/admin"))
    hook.status = 200
    assert home.json("report", "--send")["deliveries"] == [
        {"connection": "c", "url": 1, "service": "JSON", "began": 1, "ended": 0, "waiting": 0}
    ]


@pytest.mark.parametrize(
    "value",
    [
        f'"{TOKEN}"',
        f'["json://localhost/a", "hooks.example/{TOKEN}"]',
        f'"json://localhost/{TOKEN} json://localhost/b"',
        f'"json://localhost/{TOKEN},json://localhost/b"',
        f'["json://localhost/{TOKEN}/${{REST}}"]',
        f'[["json://localhost/{TOKEN}"]]',
        f'{{ "json://localhost/{TOKEN}" = true }}',
        f'["json://localhost/{TOKEN}]',
        "${?NO_SUCH_VARIABLE}",
        "[${?NO_SUCH_VARIABLE}]",
        f'"json://localhost/{TOKEN}"\nreport.notfy = "json://localhost/{TOKEN}"',
        f'"json://localhost/{TOKEN}"\nreport.notify = "json://localhost/b"',
    ],
)
def test_a_bad_setting_is_refused_and_not_echoed(shop, value):
    shop.home.connect(extra=f"report.notify = {value}")
    with pytest.raises(SettingsError, match=r"c\.conf") as refusal:
        shop.send()
    assert TOKEN not in str(refusal.value)


def test_the_missing_extra_is_named(home, hook, tmp_path):
    home.connect(endpoints={}, extra=f'report.notify = "{hook.url}"')
    (tmp_path / "sitecustomize.py").write_text("import sys\nsys.modules['apprise'] = None")
    result = home.run("report", "--send", env={"PYTHONPATH": tmp_path})
    assert result.code == 2 and "pip install 'bqkeep[notify]'" in result.stderr
