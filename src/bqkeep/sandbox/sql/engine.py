"""Runs the query of a job."""

from typing import TYPE_CHECKING

import pyarrow as pa
from sqlglot import exp

from bqkeep.sandbox import names
from bqkeep.sandbox.admission import RESULTS_DATASET, Call
from bqkeep.sandbox.destination import write_destination
from bqkeep.sandbox.errors import ApiError, invalid, invalid_query
from bqkeep.sandbox.job import Job
from bqkeep.sandbox.schema import Fields
from bqkeep.sandbox.sql import dml, syntax
from bqkeep.sandbox.sql.binder import Binder
from bqkeep.sandbox.sql.duck import Session
from bqkeep.sandbox.sql.external import require_sources
from bqkeep.sandbox.sql.insert import Insert

if TYPE_CHECKING:
    from bqkeep.sandbox.box import Sandbox

_RESERVED_PREFIXES = ("_PARTITION", "_TABLE_", "_FILE_", "_ROW_TIMESTAMP")


def result_fields(box: "Sandbox", project: str, sql: str) -> Fields:
    return result_of(box, project, sql, None)[0]


def result_of(box: "Sandbox", project: str, sql: str, principal: str | None) -> tuple[Fields, pa.Table]:
    """A query's columns and rows, with no job and no bill. With no principal, it reads no rows."""
    with Session() as session, box.lock:
        query = syntax.parse(sql, box.now())
        Binder(box, session, project, principal).bind(query)
        return session.run(query)


def run_query(box: "Sandbox", call: Call, job: Job) -> None:
    config = job.configuration["query"]
    if config.get("useLegacySql", True):
        raise invalid_query("The sandbox has no legacy SQL, which is the default. Set useLegacySql to false.")
    statement = syntax.parse(
        config.get("query", ""), box.now(), config.get("queryParameters", []), call.principal
    )
    default = config.get("defaultDataset")
    dataset = names.from_reference({"projectId": job.project} | default) if default else None
    with Session(box.random.random(), box.project(job.project).time_zone) as session:
        binder = Binder(box, session, job.project, call.principal, job.location, dataset)
        refs = [ref for _, ref in binder.named_tables(statement)]
        box.reach(call, refs)
        require_sources(box, call, [ref for ref in refs if len(names.split(ref)) == 3])
        if isinstance(statement, exp.Query):
            _select(binder, call, job, statement)
        elif isinstance(statement, exp.Insert):
            _insert(binder, job, statement)
        elif isinstance(statement, dml.STATEMENTS):
            _change(binder, job, statement)
        elif isinstance(statement, exp.TruncateTable):
            _truncate(binder, job, statement)
        else:
            raise invalid_query(f"The sandbox does not run {statement.key.upper()} statements.")
        job.billed = 0 if job.dry_run else binder.billed


def _select(binder: Binder, call: Call, job: Job, query: exp.Query) -> None:
    box, destination = binder.box, job.configuration["query"].get("destinationTable")
    syntax.name_columns(query)
    with box.lock:
        binder.bind(query)
        if destination:
            binder.locate(names.parent(names.from_reference(destination)))
    _estimate(binder, job, "SELECT")
    job.fields, job.rows = binder.session.run(query)
    for field in job.fields:
        if field["name"].upper().startswith(_RESERVED_PREFIXES):
            raise invalid(
                f'Invalid field name "{field["name"]}". Field names are not allowed to start with the '
                f"(case-insensitive) prefixes {', '.join(_RESERVED_PREFIXES)}"
            )
    if job.dry_run:
        return
    if destination:
        write_destination(box, call, job.configuration["query"], job.fields, job.rows, "WRITE_EMPTY")
        return
    dataset = RESULTS_DATASET + str(job.location).lower().encode().hex()
    ref = f"{job.project}.{dataset}.anon{job.id.encode().hex()}"
    box.add_table(ref, job.fields, job.rows, location=job.location)
    job.configuration["query"]["destinationTable"] = names.to_reference(ref)


def _insert(binder: Binder, job: Job, statement: exp.Insert) -> None:
    with binder.box.lock:
        insert = Insert(binder, statement)
        _estimate(binder, job, "INSERT")
        if not job.dry_run:
            job.affected = insert.run()
    job.configuration["query"]["destinationTable"] = names.to_reference(insert.table.ref)


def _change(binder: Binder, job: Job, statement: exp.Expr) -> None:
    with binder.box.lock:
        table = dml.bind(binder, statement)
        _estimate(binder, job, statement.key.upper())
        if not job.dry_run:
            job.affected = dml.run(binder, statement, table)
    job.configuration["query"]["destinationTable"] = names.to_reference(table.ref)


def _truncate(binder: Binder, job: Job, statement: exp.TruncateTable) -> None:
    table = binder.open(binder.ref(statement.expressions[0]), "tables.updateData")
    _estimate(binder, job, "TRUNCATE_TABLE")
    if not job.dry_run:
        binder.box.replace(table.ref, [])


def _estimate(binder: Binder, job: Job, statement_type: str) -> None:
    job.location = binder.location = binder.location or "US"
    # Nothing says that a dry run foresees a runtime merge.
    binder.scanned |= {} if job.dry_run else binder.merged
    job.statement_type, job.processed, job.tables = statement_type, binder.processed, list(binder.scanned)
    job.row_secured, job.hides_bytes_as_zero = binder.row_secured, binder.hides_bytes_as_zero
    if job.cap is not None and binder.billed > job.cap and not job.dry_run:
        message = f"Query exceeded limit for bytes billed: {job.cap}. {binder.billed} or higher required."
        raise ApiError(400, "bytesBilledLimitExceeded", message)
