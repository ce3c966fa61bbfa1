"""What the search index holds: a row for each entry, one for what it has lost, and one for each dataset.

It is derived from the other tables, so one that an earlier bqkeep made is simply filled again.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import Any, NamedTuple

from sqlalchemy import Connection, bindparam, select

from bqkeep.model.entries import Entry
from bqkeep.model.fields import walk
from bqkeep.model.inventory import DELETED, OK
from bqkeep.model.refs import DatasetRef
from bqkeep.model.tables import Dataset, Table
from bqkeep.model.words import name_terms, prose_terms, words
from bqkeep.store import documents, sqlite
from bqkeep.store.entries import select_stored, stored_entry
from bqkeep.store.tables import changes, dataset_versions, datasets, entries

_BATCH = 1000
# The tokenizer takes any character past ASCII as part of a word, and no query's word has this one.
_MARK = "\u00b7"
_SEPARATOR = re.compile(r"[^a-z0-9\x80-\U0010ffff]")
_IS_CHOSEN = sqlite.among_bound(entries.c.id, "ids")
_OF_ENTRY = (changes.c.dataset_id == entries.c.dataset_id) & (changes.c.name == entries.c.name)
_BREAKS = (
    select(entries.c.id.label("entry"), changes.c.id, changes.c.time, changes.c.details)
    .select_from(entries.join(changes, _OF_ENTRY))
    .where(_IS_CHOSEN, changes.c.kind == "schema")
    .order_by(changes.c.id)
)
_NAMES = select(*entries.c["id", "name", "state"], datasets.c.name.label("dataset")).join(datasets)
_NAMES = _NAMES.add_columns(*datasets.c["connection", "project"]).where(_IS_CHOSEN)
_DATASET = (
    select(*datasets.c["id", "connection", "project", "name"], dataset_versions.c.document)
    .join(dataset_versions)
    .where(datasets.c.id == bindparam("dataset"))
    .order_by(dataset_versions.c.id.desc())
    .limit(1)
)


class LostField(NamedTuple):
    """A field's last removal. It may have come back since."""

    path: str
    type: str
    time: datetime
    change: int


def exact_term(name: str) -> str:
    """One term for a field's whole name, which the same word in a longer name does not match."""
    return _MARK + _SEPARATOR.sub(_MARK, name.casefold())


def about(described: Table | Dataset) -> str:
    labels = (f"{key} {value}" for key, value in described.labels.items())
    return "\n".join((described.friendly_name or "", described.description or "", *labels))


def place(entry: Entry) -> str:
    return f"{entry.ref.dataset} {entry.ref.project} {entry.key.partition('/')[0]}"


def index_entries(db: Connection, found: Iterable[tuple[int, Entry]]) -> None:
    rows = []
    for entry_id, entry in found:
        fields = [field for _, field in walk(entry.all_fields)]
        names, texts = [one.name for one in fields], "\n".join(one.description or "" for one in fields)
        rows.append(_row(entry_id, entry.name, place(entry), about(entry.head), names, texts))
    sqlite.index_rows(db, rows)


def index_losses(db: Connection, ids: Collection[int]) -> None:
    """The names of those entries that are dropped, and of the fields that the others have lost."""
    if not ids:
        return
    rows, lost = [], lost_fields(db, ids)
    for row in db.execute(_NAMES, {"ids": list(ids)}):
        row_id, where = sqlite.LOSSES + row.id, f"{row.dataset} {row.project} {row.connection}"
        if row.state == DELETED:
            rows.append(_row(row_id, row.name, where))
        elif row.state == OK and row.id in lost:
            names = [part for one in lost[row.id] for part in one.path.split(".")]
            rows.append(_row(row_id, "", f"{row.name} {where}", field_names=names))
    sqlite.unindex_rows(db, [sqlite.LOSSES + entry_id for entry_id in ids])
    sqlite.index_rows(db, rows)


def index_dataset(db: Connection, dataset_id: int) -> None:
    if row := db.execute(_DATASET, {"dataset": dataset_id}).first():
        text = about(documents.dataset_from(DatasetRef(row.project, row.name), row.document))
        sqlite.index_rows(
            db, [_row(sqlite.DATASETS + row.id, row.name, f"{row.project} {row.connection}", text)]
        )


def is_outdated(db: Connection) -> bool:
    """An earlier bqkeep indexed no datasets."""
    return bool(db.scalar(select(dataset_versions.c.id).limit(1))) and not sqlite.has_rows(
        db, sqlite.DATASETS
    )


def index_all(db: Connection) -> None:
    ids = db.scalars(select(entries.c.id).order_by(entries.c.id)).all()
    showing = select_stored().where(_IS_CHOSEN, entries.c.state == OK).order_by(entries.c.id)
    for start in range(0, len(ids), _BATCH):
        batch = ids[start : start + _BATCH]
        index_entries(db, [(row.id, stored_entry(row).entry) for row in db.execute(showing, {"ids": batch})])
        index_losses(db, batch)
    for dataset_id in db.scalars(select(datasets.c.id)).all():
        index_dataset(db, dataset_id)


def unindex_connection(db: Connection, code: str) -> None:
    """Leaves none of its words in the index."""
    own = datasets.c.connection == code
    ids = db.scalars(select(entries.c.id).join(datasets).where(own)).all()
    parents = db.scalars(select(datasets.c.id + sqlite.DATASETS).where(own)).all()
    sqlite.unindex_rows(db, [*ids, *(sqlite.LOSSES + entry_id for entry_id in ids), *parents])
    sqlite.rebuild_search_index(db)


def lost_fields(db: Connection, ids: Collection[int]) -> dict[int, list[LostField]]:
    found: dict[int, dict[str, LostField]] = defaultdict(dict)
    for row in db.execute(_BREAKS, {"ids": list(ids)}):
        for detail in row.details:
            if detail["what"] == "field_removed":
                lost = LostField(detail["path"], detail["before"], row.time, row.id)
                found[row.entry][lost.path.lower()] = lost
    return {entry_id: list(fields.values()) for entry_id, fields in found.items()}


def _row(
    row_id: int,
    name: str,
    where: str,
    text: str = "",
    field_names: Collection[str] = (),
    field_texts: str = "",
) -> dict[str, Any]:
    terms = (term for one in field_names for term in name_terms(one))
    return {
        "id": row_id,
        "whole_name": " ".join(("".join(words(name)), *map(exact_term, field_names))),
        "name": " ".join(name_terms(name)),
        "place": " ".join(name_terms(where)),
        "about": " ".join(prose_terms(text)),
        "field_names": " ".join(terms),
        "field_texts": " ".join(prose_terms(field_texts)),
    }
