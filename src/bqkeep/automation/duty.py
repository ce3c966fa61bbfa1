"""The duty of keeping a home's schedule: one server has it, and notes what fell due for the next."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from bqkeep.config.private import make_private_folder
from bqkeep.model.errors import BqkeepError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Due:
    """When the schedule last queued a job, and the connections that were then set up for it."""

    time: datetime
    connections: tuple[str, ...]

    def is_unmet(self, starts: Mapping[str, datetime | None]) -> bool:
        """`starts` are those of the last runs that came to their end, by connection."""
        own = (started for code, started in starts.items() if code in self.connections)
        return any(started is None or started < self.time for started in own)


class Duty:
    """A file lock, which the system releases however its holder ends."""

    def __init__(self, home: Path) -> None:
        self._home, self._note = home, home / "schedule.json"
        self._lock = FileLock(home / "schedule.lock", blocking=False, thread_local=False)

    @property
    def is_held(self) -> bool:
        return self._lock.is_locked

    def take(self) -> bool:
        """Whether this server has it now. Raises BqkeepError if none could."""
        try:
            if not self.is_held:
                make_private_folder(self._home)
                self._lock.acquire()
        except Timeout:
            return False
        except OSError as error:
            reason = f"No job is run by the schedule, since its lock cannot be taken: {error.strerror}."
            remedy = "Make the home writable, or start with --no-schedule."
            raise BqkeepError(self._lock.lock_file, "schedule_not_kept", reason, remedy) from None
        return True

    def release(self) -> None:
        self._lock.release()

    def noted(self) -> dict[str, Due]:
        """By job."""
        try:
            return msgspec.json.decode(self._note.read_bytes(), type=dict[str, Due])
        except FileNotFoundError:
            return {}
        except (OSError, msgspec.DecodeError) as error:
            log.warning("%s cannot be read, so unfinished runs wait for their time: %s", self._note, error)
            return {}

    def note(self, due: Mapping[str, Due]) -> None:
        draft = self._note.with_suffix(".new")
        try:
            draft.write_bytes(msgspec.json.encode({**self.noted(), **due}))
            draft.replace(self._note)
        except OSError as error:
            log.warning("%s cannot be written, so a restart would drop these runs: %s", self._note, error)
