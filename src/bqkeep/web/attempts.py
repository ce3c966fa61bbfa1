"""The limit on wrong tokens."""

import math
import threading
import time
from collections.abc import Callable

_WINDOW_SECONDS = 60
_FROM_ONE, _FROM_ALL = 10, 30


class TooManyAttempts(Exception):
    def __init__(self, seconds: int) -> None:
        self.seconds = seconds


class Attempts:
    """Counts wrong tokens by address, and all together, since a guesser may have many addresses.

    One that has given a right token answers only for its own, so strangers elsewhere cannot shut it out.
    """

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._lock = threading.Lock()
        self._wrong: list[tuple[float, str]] = []
        self._known: set[str] = set()

    def make(self, address: str, check: Callable[[], str | None]) -> str | None:
        """What `check` finds; None is a wrong guess. Past the limit it is not asked, lest guessing go on."""
        with self._lock:
            now = self._clock()
            self._wrong = [one for one in self._wrong if now - one[0] < _WINDOW_SECONDS]
            limits = [([when for when, who in self._wrong if who == address], _FROM_ONE)]
            if address not in self._known:
                limits.append(([when for when, _ in self._wrong], _FROM_ALL))
            if reached := [times[-most] for times, most in limits if len(times) >= most]:
                raise TooManyAttempts(math.ceil(max(reached) + _WINDOW_SECONDS - now))
            if found := check():
                self._known.add(address)
            else:
                self._wrong.append((now, address))
            return found
