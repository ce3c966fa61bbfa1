"""What the threads of one scan have found so far."""

import threading
from collections import Counter

from bqkeep.model.changes import DATASET_ITSELF
from bqkeep.model.errors import Problem
from bqkeep.model.inventory import DatasetUpdate
from bqkeep.model.progress import OnProgress, Progress

_NAMED = 10


class Tally:
    def __init__(self, code: str, on_progress: OnProgress) -> None:
        self.problems: list[Problem] = []
        self.notes: list[str] = []
        self.empty_projects: list[str] = []
        self._unread_views: list[str] = []
        self.entries: Counter[str] = Counter()
        self._task = f"Scanning {code}"
        self._on_progress = on_progress
        self._done = self._total = self._read = 0
        self._lock = threading.Lock()

    def advance(self, *, done: int = 0, found: int = 0) -> None:
        with self._lock:
            self._done += done
            self._total += found
            self._on_progress(Progress(self._task, self._done, self._total))

    @property
    def accounted_for(self) -> int:
        """The entries that were read, or found unchanged or dropped."""
        return self._read + self.entries["deleted"]

    def count_read(self, entries: int) -> None:
        with self._lock:
            self._read += entries

    def count(self, update: DatasetUpdate) -> None:
        outcomes = {
            name: difference.kind if difference.kind in ("created", "deleted") else "changed"
            for name, difference in update.differences
            if name != DATASET_ITSELF
        }
        with self._lock:
            self.entries.update(outcomes.values())
            self._unread_views += (
                f"{entry.key}: {entry.lineage_error}" for entry in update.entries if entry.lineage_error
            )

    def all_notes(self) -> tuple[str, ...]:
        """An organization can have thousands of empty projects and legacy views, so few are named."""
        notes = sorted({*self.notes, *sorted(self._unread_views)[:_NAMED]})
        if (more := len(self._unread_views) - _NAMED) > 0:
            notes.append(f"The lineage of {more:,} more views may be short; `bqkeep lineage` tells of each.")
        if self.empty_projects:
            more = len(self.empty_projects) - _NAMED
            names = ", ".join(sorted(self.empty_projects)[:_NAMED])
            rest = f" and {more:,} more projects" if more > 0 else ""
            notes.append(f"This account can see no dataset in {names}{rest}.")
        return tuple(notes)
