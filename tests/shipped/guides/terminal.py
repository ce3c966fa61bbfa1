"""The reader's machine: a shell with the installed command, and stand-ins for what cannot run here."""

import json
import os
import signal
import subprocess
from contextlib import suppress

from tests.shipped.hosts import REGION
from tests.shipped.user import TRUST_VARIABLES
from tests.support.environment import NO_METADATA_PROBES
from tests.support.programs import locate

# What the guides call the reader's home folder.
HOME = "/home/you"
# PATH has these and no others, so that a real gcloud or aws is never started.
_REAL = ["bash", "cat", "chmod", "curl", "env", "grep", "jq", "mkdir", "rm"]
_STOOD_IN = ["aws", "bq", "claude", "gcloud", "loginctl", "pip", "python3", "systemctl"]


class Terminal:
    """Variables last from one command to the next. A stand-in only notes its arguments, for `take_calls`."""

    def __init__(self, user, certificate, folder):
        self.home, self._folder, self._started = user.folder, folder, []
        self._calls = folder / "calls"
        (programs := folder / "bin").mkdir(parents=True)
        for name in _REAL:
            (programs / name).symlink_to(locate(name))
        for name in _STOOD_IN:
            note = f"jq -cn '$ARGS.positional' --args -- {name} \"$@\" >>{self._calls}"
            (programs / name).write_text(f"#!/bin/sh\n{note}\n")
            (programs / name).chmod(0o755)
        (venv := self.home / ".venvs/bqkeep/bin").mkdir(parents=True)
        (venv / "bqkeep").symlink_to(user.script)
        (venv / "activate").write_text(f"PATH={venv}:$PATH\n")
        (aws := self.home / ".aws").mkdir()
        (aws / "config").write_text(f"[default]\nregion = {REGION}\n")
        (aws / "credentials").write_text("[default]\naws_access_key_id = a\naws_secret_access_key = b\n")
        # All that cron, systemd or an assistant would pass on.
        self.bare = {"HOME": str(self.home), "PATH": str(programs), "LANG": "C.UTF-8"}
        self.bare |= NO_METADATA_PROBES | dict.fromkeys(TRUST_VARIABLES, str(certificate))
        self.variables = dict(self.bare)

    def path(self, written):
        return self.home / written.removeprefix("~/")

    def run(self, line, variables=None):
        """The exit code, and the results followed by the messages. With `variables`, in a new shell."""
        kept = self._folder / "variables"
        process = self.start(f"trap 'env -0 >{kept}' EXIT\n{line}", variables)
        printed = "".join(process.communicate(timeout=120))
        if variables is None:
            self.variables = dict(one.split("=", 1) for one in kept.read_text().split("\0") if one)
        return process.returncode, printed.replace(str(self.home), HOME)

    def start(self, line, variables=None):
        process = subprocess.Popen(
            ["bash", "--norc", "-o", "pipefail", "-c", line.replace(HOME, str(self.home))],
            env=variables or self.variables,
            cwd=self.home,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            start_new_session=True,
        )
        self._started.append(process)
        return process

    def take_calls(self):
        lines = self._calls.read_text().splitlines() if self._calls.exists() else []
        self._calls.unlink(missing_ok=True)
        return [json.loads(line) for line in lines]

    def close(self):
        for process in self._started:
            with process, suppress(ProcessLookupError):
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
