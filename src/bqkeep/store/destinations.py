"""Where the recorded exports have put tables, whether they were configured or run by hand."""

import json
from dataclasses import dataclass, field
from datetime import datetime

from sqlalchemy import ColumnElement, Connection, Text, cast, func, select

from bqkeep.store.tables import runs


@dataclass(frozen=True)
class LatestExport:
    """Of the tables asked about, those that it `left` at its destination, and those that `failed`."""

    time: datetime
    left: list[str] = field(default_factory=list)
    failed: list[str] = field(default_factory=list)


def destinations_of(db: Connection, name: str, *, is_prefix: bool = False) -> dict[str, LatestExport]:
    """Each destination of the table of this full name, or of those whose names start so, the latest first."""
    mention = '"table": ' + json.dumps(name).removesuffix('"' if is_prefix else "")
    text: ColumnElement[str] = cast(runs.c.summary, Text)
    exports = (
        select(*runs.c["id", "started", "summary"]).where(runs.c.job == "export").order_by(runs.c.id.desc())
    )
    earlier = exports
    found: dict[str, LatestExport] = {}
    while run := db.execute(earlier.where(text.contains(mention, autoescape=True)).limit(1)).first():
        known = set(found)
        for one in run.summary.get("exports", ()):
            is_meant = one["table"].startswith(name) if is_prefix else one["table"] == name
            if is_meant and one["to"] not in known:
                export = found.setdefault(one["to"], LatestExport(run.started))
                if one["copied"] or one["unchanged"]:
                    export.left.append(one["table"])
                if one["failed"]:
                    export.failed.append(one["table"])
        # The database passes over what is known, since a year of nightly runs may lie before one by hand.
        for url in found.keys() - known:
            text = func.replace(text, f'"to": {json.dumps(url)}, {mention}', "", type_=Text)
        earlier = exports.where(runs.c.id < run.id)
    return found
