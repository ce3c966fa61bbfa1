"""Browsers' sessions. Each is an empty file in the home, so that it outlasts a restart and can be ended."""

import hmac
import logging
import re
import secrets
import time
from contextlib import suppress
from pathlib import Path

from bqkeep.config.private import make_private_folder, write_private_file
from bqkeep.model.errors import BqkeepError

log = logging.getLogger(__name__)

SESSION_SECONDS = 14 * 24 * 3600

_FOLDER = "serve-sessions"
# A cookie, and a file's name: the time at which the session ends, and 32 bytes.
_SHAPE = re.compile(r"([0-9]{1,12})\.[0-9a-f]{64}")


class Sessions:
    """A file's name is the cookie signed with the token. It gives neither away, and fits no other token."""

    def __init__(self, home: Path) -> None:
        self._folder = home / _FOLDER
        self._unwritten: set[str] = set()

    def begin(self, token: str) -> str:
        """A new session's cookie. Where the home cannot be written, it lasts until this server stops."""
        cookie = f"{int(time.time()) + SESSION_SECONDS}.{secrets.token_hex(32)}"
        name = _name(cookie, token)
        try:
            make_private_folder(self._folder)
            for file in self._folder.iterdir():
                if _SHAPE.fullmatch(file.name) and not _is_current(file.name):
                    file.unlink(missing_ok=True)
            write_private_file(self._folder / name, "")
        except OSError as error:
            log.warning("%s: %s. This sign-in lasts until the server stops.", self._folder, error.strerror)
            self._unwritten = {name, *filter(_is_current, self._unwritten)}
        return cookie

    def is_open(self, cookie: str, token: str) -> bool:
        if _is_current(cookie):
            name = _name(cookie, token)
            with suppress(OSError):
                return name in self._unwritten or (self._folder / name).exists()
        return False

    def end(self, cookie: str, token: str) -> None:
        if not self.is_open(cookie, token):
            return
        if (name := _name(cookie, token)) in self._unwritten:
            self._unwritten.discard(name)
            return
        try:
            (self._folder / name).unlink(missing_ok=True)
        except OSError as error:
            reason = f"The session could not be ended: {error.strerror}."
            remedy = "Make the folder writable, or change the token."
            raise BqkeepError(str(self._folder), "session_not_ended", reason, remedy) from None


def signature(key: str, text: str) -> str:
    return hmac.new(key.encode(errors="replace"), text.encode(), "sha256").hexdigest()


def _name(cookie: str, token: str) -> str:
    return f"{cookie.partition('.')[0]}.{signature(token, cookie)}"


def _is_current(text: str) -> bool:
    match = _SHAPE.fullmatch(text)
    return bool(match and int(match[1]) > time.time())
