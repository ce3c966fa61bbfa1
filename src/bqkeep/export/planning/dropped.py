"""Finds the tables of a copy whose sources BigQuery no longer lists. Pure."""

from collections.abc import Callable, Iterable, Mapping

from bqkeep.copy.manifest import Manifest
from bqkeep.export.planning.sources import QUERIED_TYPES


def sources_ever(manifest: Manifest) -> set[str]:
    """The physical tables that the draft or any kept version was read from."""
    return {span.unit.source for span in manifest.spans}


def dropped_tables(
    held: Iterable[Manifest], listing: Mapping[str, str], covers: Callable[[str], bool]
) -> dict[str, bool]:
    """Those with a source that is gone or now a view, each with whether its draft has any of that source.

    One that has none still needs its run: a killed one may have emptied the draft and got no further,
    and old versions go only when the policy is applied.
    """
    found = {}
    for manifest in held:
        if not (ref := manifest.ref):
            continue
        units = manifest.units.values()
        views = {unit.source for unit in units if unit.queried}
        gone = {
            name
            for name in sources_ever(manifest) or ({ref.table} if manifest.newest else ())
            if (name not in listing or (listing[name] in QUERIED_TYPES and name not in views))
            and covers(name)
        }
        if gone:
            found[ref.table] = any(unit.source in gone for unit in units)
    return found
