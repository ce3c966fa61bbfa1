"""One run, in a process of its own: it cannot slow the pages, and its crash cannot stop them.

It reads its request from standard input and writes its progress to standard output, as lines of JSON.
It stops when standard input closes, which it does however the server ends.
"""

import json
import os
import signal
import sys
import threading
import time

from bqkeep.api.keep import Keep
from bqkeep.model.jsonable import jsonable
from bqkeep.model.progress import Progress

_REPORT_SECONDS = 0.1
_EXIT_INTERRUPTED = 130


class _Reporter:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sent: dict[str, float] = {}

    def __call__(self, progress: Progress) -> None:
        with self._lock:
            now = time.monotonic()
            if progress.done == progress.total or now - self._sent.get(progress.task, 0) > _REPORT_SECONDS:
                self._sent[progress.task] = now
                print(json.dumps(jsonable(progress)), flush=True)


def _stop_when_input_closes() -> None:
    while os.read(sys.stdin.fileno(), 1):
        pass
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        message = json.loads(sys.stdin.readline())
        threading.Thread(target=_stop_when_input_closes, daemon=True).start()
        keep, request = Keep(message["home"]), message["request"]
        if "key" in request:
            keep.run_profile(request["key"], request["max_bytes_billed"], request["full"], _Reporter())
        else:
            keep.run(request["job"], request["connection"], progress=_Reporter())
    except (KeyboardInterrupt, BrokenPipeError):
        # A normal exit would wait for every thread that is still waiting on a silent server.
        os._exit(_EXIT_INTERRUPTED)


if __name__ == "__main__":
    main()
