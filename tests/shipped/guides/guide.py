"""Follows a guide, block by block, as its reader would."""

import os
import re
import subprocess
import tomllib

import pytest

from bqkeep.sandbox.roles import ROLES
from tests.shipped import keys
from tests.shipped.guides import page
from tests.shipped.guides.terminal import HOME
from tests.shipped.user import PROJECT
from tests.support.programs import TOOLS

_EXTRAS = tomllib.loads((page.GUIDES.parents[1] / "pyproject.toml").read_text())["project"][
    "optional-dependencies"
]
_REWRITE = "BQKEEP_TEST_REWRITE"
_DUCKDB = """
import sys, duckdb
connection = duckdb.connect(sys.argv[1], config={"autoinstall_known_extensions": False})
connection.execute("SET enable_progress_bar = false")
for statement in connection.extract_statements(sys.argv[2]):
    if (result := connection.sql(statement)) is not None:
        result.show()
"""


class Guide:
    """Each step takes the next block, which must hold the step's `hint`. None may be left at the end.

    The reader has only the roles that the guide has named so far, in full, as `roles/bigquery.NAME`.
    """

    def __init__(self, name, terminal, google, user):
        self.terminal, self._google, self._user = terminal, google, user
        self._file = page.GUIDES / f"{name}.md"
        self._blocks = page.blocks(self._file.read_text())
        # The calls of crontab, systemctl and the like, for the test to act on.
        self.calls = []
        self._position, self._custom_roles = 0, pytest.MonkeyPatch()
        google.grant(on=PROJECT, to=keys.PERSON)

    def take(self, hint):
        """The block, for a test that checks it in a way of its own."""
        assert self._blocks, f"The guide has no block left for {hint!r}."
        block = self._blocks.pop(0)
        assert hint in block.text, f"The next block does not have {hint!r}:\n{block.text}"
        self._google.grant(*re.findall(r"`roles/bigquery\.(\w+)`", block.lead), on=PROJECT, to=keys.PERSON)
        return block

    def skip(self, hint, *, because):
        print(f"Not run, because {because}:\n{self.take(hint).text}")

    def run(self, hint, code=0):
        """Runs the block's commands. The last must exit with `code`, and the others with 0."""
        commands, outputs = page.commands(self.take(hint)), []
        for command in commands:
            ended, printed = self.terminal.run(command.line)
            assert ended == (code if command is commands[-1] else 0), f"$ {command.line}\n{printed}"
            if command.shown is not None:
                self.compare(command.shown, printed, before=f"$ {command.line}\n")
            for call in self.terminal.take_calls():
                self._stand_in(call)
            outputs.append(printed)
        return "".join(outputs)

    def start(self, hint):
        """Starts a command that goes on running. Gives it, and the line that it printed."""
        [command] = page.commands(self.take(hint))
        process = self.terminal.start(command.line)
        printed = process.stdout.readline()
        self.compare(command.shown, printed, before=f"$ {command.line}\n")
        return process, printed

    def write(self, hint):
        """Saves the block under the last name in the prose, or adds it if that says `add … to NAME`."""
        block = self.take(hint)
        found = re.search(r"\b(as|to)\s+`([^`]+)`[^`]*\Z", block.lead)
        assert found, f"The guide does not say where this goes:\n{block.text}"
        file = self.terminal.path(found[2])
        assert file.parent.exists() and file.exists() == (found[1] == "to"), file
        with file.open("a") as opened:
            opened.write(block.text.replace(HOME, str(self.terminal.home)))
        return file

    def query(self, hint):
        """Runs DuckDB's SQL or Python, in the readers' environment. The block after it shows the output."""
        block, venv = self.take(hint), TOOLS / "readers"
        arguments = {"sql": [_DUCKDB, "guide.duckdb", block.text], "python": [block.text]}[block.language]
        done = subprocess.run(
            [venv / "bin/python", "-c", *arguments],
            # DuckDB's extensions are under this HOME.
            env=self.terminal.bare | {"HOME": str(venv)},
            cwd=self.terminal.home,
            capture_output=True,
            encoding="utf-8",
        )
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
        self.shows(done.stdout)

    def shows(self, printed):
        block = self.take("")
        assert block.language == "text", block.text
        self.compare(block.text, printed, before="```text\n")

    def compare(self, shown, printed, before):
        text = self._file.read_text()
        start = text.index(before + shown, self._position) + len(before)
        self._position = start
        if page.is_true(shown, printed):
            return
        if not os.environ.get(_REWRITE):
            pytest.fail(
                f"{self._file.name} shows\n{before}{shown}\nbut this was printed:\n{printed}\n"
                f"If that is right, {_REWRITE}=1 puts it in the guide."
            )
        self._file.write_text(text[:start] + printed.rstrip("\n") + "\n" + text[start + len(shown) :])

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        self._custom_roles.undo()
        if not failure:
            assert [block.text for block in self._blocks] == [], "No step takes these blocks."
            assert self.calls == [], "The test did nothing about these calls."

    def _stand_in(self, call):
        match call:
            case ["python3", "-m", "venv", folder]:
                assert (self.terminal.home / ".venvs/bqkeep").samefile(folder)
            case ["pip", "install", wanted]:
                # .ci/wheel has installed what the guides ask for.
                assert set(re.fullmatch(r"\.\[(.*)\]", wanted)[1].split(",")) <= set(_EXTRAS)
            case ["gcloud", "auth", "application-default", "login"]:
                self._user.log_in(keys.login(self._google.accounts))
            case ["gcloud", "iam", "roles", "create", name, "--project", project, "--permissions", allowed]:
                self._custom_roles.setitem(
                    ROLES, f"projects/{project}/roles/{name}", frozenset(allowed.split(","))
                )
            case [
                "gcloud",
                "projects",
                "add-iam-policy-binding",
                project,
                "--role",
                role,
                "--member",
                member,
            ]:
                self._google.grant(role, on=project, to=member.partition(":")[2])
            case ["bq", "rm", "-r", "-f", "-d", dataset]:
                self._google.drop_dataset(dataset.replace(":", "."))
            case ["bq", "rm", "-f", "-t", table]:
                self._google.drop_table(table.replace(":", "."))
            case _:
                self.calls.append(call)
