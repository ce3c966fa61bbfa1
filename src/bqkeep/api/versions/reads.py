"""Reads of copies that may outlast the request which began them."""

import logging
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent import futures

from bqkeep.api.versions.finding import Found, Sought, find
from bqkeep.model.errors import BqkeepError, Problem

log = logging.getLogger(__name__)

# For so long, a read that has ended waits for someone to ask again.
_UNCLAIMED_SECONDS = 30

_Outcome = Found | Problem


class Reads:
    """A request joins the read that is under way, so asking again never starts a slow one over.

    Safe for many threads.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._unclaimed: dict[tuple[str, Sought], futures.Future[tuple[_Outcome, float]]] = {}

    def outcomes(
        self, sought: Sought, copies: Mapping[str, Sequence[str]], wait: float | None
    ) -> dict[str, _Outcome]:
        """Those that end within `wait` seconds, by URL. `copies` has the tables expected at each."""
        with self._lock:
            oldest = time.monotonic() - _UNCLAIMED_SECONDS
            self._unclaimed = {
                key: read
                for key, read in self._unclaimed.items()
                if not read.done() or read.result()[1] > oldest
            }
            for url, expected in copies.items():
                if (url, sought) not in self._unclaimed:
                    self._unclaimed[url, sought] = _begin(url, sought, expected)
            reads = {url: self._unclaimed[url, sought] for url in copies}
        ended = futures.wait(reads.values(), wait).done
        with self._lock:
            self._unclaimed = {key: read for key, read in self._unclaimed.items() if read not in ended}
        return {url: read.result()[0] for url, read in reads.items() if read in ended}


def _begin(url: str, sought: Sought, expected: Sequence[str]) -> futures.Future[tuple[_Outcome, float]]:
    read = futures.Future[tuple[_Outcome, float]]()

    def run() -> None:
        read.set_result((_attempt(url, sought, expected), time.monotonic()))

    # Not a pool's thread, for which the process would wait before it exits.
    threading.Thread(target=run, name="bqkeep-versions", daemon=True).start()
    return read


def _attempt(url: str, sought: Sought, expected: Sequence[str]) -> _Outcome:
    try:
        return find(url, sought, expected)
    except BqkeepError as error:
        return error.problem
    except Exception:
        log.exception("Reading %s failed", url)
        remedy = "Please report it, with what the server printed."
        return Problem(url, "internal_error", "This is a fault in bqkeep.", remedy)
