"""Verified writes to a Delta table. They need no jar: the driver reads and commits the log."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, cast

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from vaws_spark.errors import WriteError
from vaws_spark.queries import columns, jvm
from vaws_spark.queries.delta_reads import FILE, listing, read_files, schema_of
from vaws_spark.queries.files import write_files
from vaws_spark.queries.frame import VerifiedDataFrame
from vaws_spark.queries.parquet_writes import may_write
from vaws_spark.queries.requests import Request
from vaws_spark.storage import delta
from vaws_spark.storage.staging import StagedFile, Staging

_CONSTRAINT = "delta.constraints."

Removals = Callable[[Sequence[StagedFile]], Collection[str] | None]


def write_delta(frame: VerifiedDataFrame, request: Request, path: str) -> None:
    bench, transaction = frame._bench, request.transaction
    with Staging(bench.staging(frame.sparkSession, path)) as staging:
        exists = any(not name.startswith((".", "_")) for name in staging.names("_delta_log"))
        log = delta.DeltaLog(delta.place_of(staging)) if exists else None
        if not may_write(exists, request, staging.target):
            return
        if log and transaction and log.has_committed(transaction):
            return
        if staging.has():
            staging.java.stageInside()
        schema, partition_by = _existing(log, request) if log else _new(frame, request, staging)
        rows = columns.checked(
            columns.fitted(frame, schema, casts=request.casts), _conditions(log, request)
        )
        if log:
            rows, removals = _overwriting(rows, request, log, staging.target)

        def publish(files: list[StagedFile]) -> None:
            if log:
                overwrites = request.mode == "overwrite"
                log.commit(staging, files, removals(files), transaction, overwrites=overwrites)
            else:
                delta.create(staging, files, schema.json(), partition_by, transaction)

        plain = cast(VerifiedDataFrame, rows)._plain
        write_files(bench, plain, request.action, request.layout(partition_by), staging, publish)
    frame.sparkSession.catalog.refreshByPath(path)


def _new(frame: DataFrame, request: Request, staging: Staging) -> tuple[StructType, list[str]]:
    visible = [name for name in staging.names() if not name.startswith((".", "_"))]
    if visible and not staging.has("_delta_log"):  # else they are from a write that was killed
        raise WriteError(f"{staging.target} has files, such as {visible[0]}, but no Delta log.")
    schema = columns.nullable(frame.schema)
    delta.require_storable(schema.json())
    return schema, columns.partition_columns(schema, request.partition_by)


def _existing(log: delta.DeltaLog, request: Request) -> tuple[StructType, list[str]]:
    log.require_writable()
    schema = schema_of(log)
    asked = columns.partition_columns(schema, request.partition_by)
    if asked and asked != log.partition_by:
        raise WriteError(f"The table is partitioned by {log.partition_by}, not by {asked}.")
    if request.mode == "overwrite" and log.properties.get("delta.appendOnly", "").lower() == "true":
        raise WriteError("The table is append-only (delta.appendOnly).")
    return schema, log.partition_by


def _conditions(log: delta.DeltaLog | None, request: Request) -> list[tuple[Column, str]]:
    properties = log.properties if log else {}
    texts = {
        f"the constraint {key.removeprefix(_CONSTRAINT)}": text
        for key, text in properties.items()
        if key.startswith(_CONSTRAINT)
    }
    if request.replace_where is not None:
        texts["replaceWhere"] = request.replace_where
    return [(F.expr(text), f"{name} ({text})") for name, text in texts.items()]


def _overwriting(
    rows: DataFrame, request: Request, log: delta.DeltaLog, path: str
) -> tuple[DataFrame, Removals]:
    """The rows to write, and which files they replace: all of them, if that is None."""
    if request.replace_where is not None:
        rows, touched = _replace_where(rows, request.replace_where, log, path)
        return rows, lambda _: touched
    if request.is_dynamic and log.partition_by:
        return rows, lambda files: log.files_in({file.partition for file in files})
    return rows, lambda _: None if request.mode == "overwrite" else ()


def _replace_where(
    rows: Any, text: str, log: delta.DeltaLog, path: str
) -> tuple[DataFrame, list[str]]:
    """A file with any row to replace is removed, and its other rows are written again."""
    spark, schema, files = rows.sparkSession, rows.schema, log.files()
    condition = F.expr(text)
    if jvm.columns_named(spark, text) <= {name.lower() for name in log.partition_by}:
        whole = listing(rows._bench, spark, log, files).where(condition)
        return rows, [row[FILE] for row in whole.collect()]

    def read(names: Collection[str]) -> DataFrame:
        return read_files(rows._bench, spark, log, path, {name: files[name] for name in names})

    if not files:
        return rows, []
    touched = [row[0] for row in read(files).where(condition).select(FILE).distinct().collect()]
    log.require_removable(touched)
    if touched:
        kept = read(touched).where(~F.coalesce(condition, F.lit(False)))
        rows = rows.union(kept.select(*map(columns.column, schema.names)))
    return rows, touched
