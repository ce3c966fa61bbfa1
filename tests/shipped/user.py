"""Someone who has installed bqkeep, and has set no endpoint."""

import json
import os
import re
from pathlib import Path
from urllib.parse import quote

from tests.shipped.hosts import REGION
from tests.support.home import SCRIPT, Home

PROJECT = "my-project"
PASSWORD = "p@ss:w/rd#%41"
_PROXY_VARIABLES = ("http_proxy", "https_proxy")
TRUST_VARIABLES = ("REQUESTS_CA_BUNDLE", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "AWS_CA_BUNDLE")


class User(Home):
    """A home in its default place. `env` goes to every command; a value of None removes a variable."""

    script = Path(os.environ.get("BQKEEP_TEST_COMMAND", SCRIPT))
    fork_server = None

    def __init__(self, folder, front):
        super().__init__(folder / ".local/share/bqkeep", get_sandbox=None)
        self.folder, self._front = folder, front
        self.login_file = folder / ".config/gcloud/application_default_credentials.json"
        self.env = {
            "HOME": folder,
            "AWS_REGION": REGION,
            "AWS_DEFAULT_REGION": None,
            **dict.fromkeys(["AWS_ENDPOINT_URL", "CLOUDSDK_CONFIG", "XDG_DATA_HOME", "PYTHONPATH"]),
            **dict.fromkeys(TRUST_VARIABLES, front.certificate),
            **dict.fromkeys(_PROXY_VARIABLES, f"http://127.0.0.1:{front.port}"),
        }

    def log_in(self, key):
        """Leave `key` where `gcloud auth application-default login` does."""
        self.login_file.parent.mkdir(parents=True, exist_ok=True)
        self.login_file.write_text(json.dumps(key, indent=2))

    def use_proxy(self, password):
        """Name the front in the environment, with the user name `keeper`."""
        url = f"http://keeper:{quote(password, safe='')}@127.0.0.1:{self._front.port}"
        self.env |= dict.fromkeys(_PROXY_VARIABLES, url)

    def use_no_proxy(self):
        self.env |= dict.fromkeys(_PROXY_VARIABLES)

    def connect(self, extra="", **settings):
        return super().connect(project=PROJECT, extra=extra, endpoints={}, **settings)

    def start(self, args, env=None, **popen_options):
        variables = os.environ | self.env | (env or {})
        overrides = [
            name for name, value in variables.items() if value and re.search("ENDPOINT_URL|EMULATOR", name)
        ]
        overrides += [
            file.name
            for file in self.path.rglob("*.conf")
            if re.search(r"(?m)^[^#\n]*\bendpoints\b", file.read_text())
        ]
        assert overrides == [], "This suite is for the settings that users have."
        return super().start(args, variables, cwd=self.folder, **popen_options)
