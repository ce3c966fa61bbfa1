"""A mark of a home's settings files, which changes when one is edited, added or removed."""

import hashlib
from contextlib import suppress
from pathlib import Path

from bqkeep.config.home import connection_files


def settings_stamp(home: Path) -> str:
    """Of their names, sizes and times, and not their text: that may hold a password worth guessing at."""
    from bqkeep.config.application import FILE_NAME

    facts = []
    for file in (home / FILE_NAME, *connection_files(home)):
        with suppress(OSError):
            status = file.stat()
            facts.append((file.name, status.st_size, status.st_mtime_ns))
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]
