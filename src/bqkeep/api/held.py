"""Answers that take seconds on a large catalog, held in memory for as long as they are true."""

import logging
import threading
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Generic, TypeVar

from bqkeep.config.home import CONNECTIONS, Loaded, connection_files, load_connections
from bqkeep.config.kept_values.inputs import SettingsInputs
from bqkeep.config.text import read_text
from bqkeep.model.errors import SettingsError
from bqkeep.model.times import Clock

log = logging.getLogger(__name__)

T = TypeVar("T")

# The clock alone changes an answer: a job falls overdue, an expiry comes near, a period moves on.
_LIFETIME = timedelta(minutes=5)
# A slow answer stands a while longer, in which the next is made aside.
_LIFETIME_IF_SLOW = timedelta(minutes=15)


@dataclass(frozen=True)
class Held(Generic[T]):
    """A `value` as of `time`. If it is `outdated`, the next one is being worked out."""

    value: T
    time: datetime
    outdated: bool = False


@dataclass(frozen=True)
class _Made(Generic[T]):
    held: Held[T]
    state: Hashable
    slow: bool

    def stands(self, state: Hashable, now: datetime, lifetime: timedelta = _LIFETIME) -> bool:
        return self.state == state and timedelta() <= now - self.held.time < lifetime


@dataclass
class _Slot(Generic[T]):
    made: _Made[T] | None = None
    making: threading.Lock = field(default_factory=threading.Lock)


class HeldAnswers(Generic[T]):
    """The answers to the `most` questions last asked. Threads may share it."""

    def __init__(self, clock: Clock, most: int, slow_seconds: float = 1) -> None:
        self._clock, self._most, self._slow_seconds = clock, most, slow_seconds
        self._slots: dict[Hashable, _Slot[T]] = {}
        self._lock = threading.Lock()

    def get(self, question: Hashable, state: Hashable, make: Callable[[], T], *, wait: bool) -> Held[T]:
        """It is made again once the `state` differs, which must be taken before `make` reads anything.

        One who will not `wait` for a slow answer gets the one before, if there is one, marked as outdated.
        """
        with self._lock:
            slot = self._slots[question] = self._slots.pop(question, _Slot[T]())
            if len(self._slots) > self._most:
                del self._slots[next(iter(self._slots))]
        if (made := slot.made) and made.stands(state, self._clock()):
            return made.held
        if made and made.slow:
            stands = made.stands(state, self._clock(), _LIFETIME_IF_SLOW)
            if stands or not wait:
                if slot.making.acquire(blocking=False):
                    threading.Thread(target=self._make_aside, args=(slot, state, make), daemon=True).start()
                return replace(made.held, outdated=not stands)
        with slot.making:
            if (made := slot.made) and made.stands(state, self._clock()):
                return made.held
            return self._make(slot, state, make)

    def _make(self, slot: _Slot[T], state: Hashable, make: Callable[[], T]) -> Held[T]:
        now, started = self._clock(), time.thread_time()
        held = Held(make(), now)
        slot.made = _Made(held, state, time.thread_time() - started >= self._slow_seconds)
        return held

    def _make_aside(self, slot: _Slot[T], state: Hashable, make: Callable[[], T]) -> None:
        try:
            self._make(slot, state, make)
        except Exception as error:
            # The next to ask works it out, and so is told why that fails.
            log.debug("An answer could not be worked out again: %s", error)
            slot.made = None
        finally:
            slot.making.release()


class HeldSettings:
    """A home's connections, read offline, and again when a file that they come from has changed."""

    def __init__(self, home: Path, clock: Clock) -> None:
        self._home = home
        self._inputs: SettingsInputs | None = None
        self._loaded = HeldAnswers[Loaded](clock, 1)

    def state(self) -> Hashable:
        from bqkeep.config.hocon_syntax import parse_assignments

        if (inputs := self._inputs) is None or not inputs.unchanged():
            inputs, included = SettingsInputs(), list[Path]()
            inputs.note_file(self._home / CONNECTIONS)
            for file in connection_files(self._home):
                inputs.note_file(file)
                # Whoever loads the file tells what is wrong with it.
                with suppress(SettingsError):
                    parse_assignments(read_text(file), str(file), file.parent, included)
            for file in included:
                inputs.note_file(file)
            self._inputs = inputs
        return tuple(inputs.files.items())

    def loaded(self) -> Loaded:
        def load() -> Loaded:
            return load_connections(self._home, offline=True)

        return self._loaded.get(None, self.state(), load, wait=True).value
