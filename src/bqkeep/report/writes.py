"""The recorded change behind a jump in a table's rows."""

from datetime import datetime, timedelta

from bqkeep.model.results import Change
from bqkeep.store.history import ChangeQuery, list_changes
from bqkeep.store.scope import Scope

WRITES = ("created", "recreated", "data")
# A change bears the time at which its dataset was listed, which may be a little before the write.
_LISTING = timedelta(hours=1)
_CHANGES_READ = 8


def write_at(scope: Scope, key: str, time: datetime) -> Change | None:
    """`time` is in whole seconds: the write's own, or for shards that went, that of the scan."""
    query = ChangeQuery(key, time - _LISTING, kinds=WRITES, limit=_CHANGES_READ, after=0)
    writes = list_changes(scope, query)
    times = [(one, at) for one in writes for at in (one.source_time, one.time) if at]
    return next((one for one, at in times if at.replace(microsecond=0) == time), None)
