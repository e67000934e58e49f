"""Verified writes to a table of the session catalog."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from vaws_spark.cluster.bridge import hadoop_settings
from vaws_spark.errors import UnsupportedOperationError, WriteError
from vaws_spark.queries import columns
from vaws_spark.queries.frame import VerifiedDataFrame
from vaws_spark.queries.jvm import Workbench
from vaws_spark.queries.parquet_writes import may_write, write_parquet
from vaws_spark.queries.requests import Request
from vaws_spark.storage.staging import StagedFile, Staging

_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_READ_OPTIONS = {"mergeschema", "path", "serialization.format"}


@dataclass(frozen=True)
class Table:
    """A name, and what `java/sql/Table.java` found under it. Without a format there is nothing."""

    java: Any
    spark: SparkSession
    name: str
    default_location: str
    format: str = ""
    location: str = ""
    columns: str = ""
    partition_by: Sequence[str] = ()
    oddities: Sequence[str] = ()
    options: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def find(cls, bench: Workbench, spark: SparkSession, name: str) -> "Table":
        java = bench.java.table(spark._jsparkSession, name)
        if (described := java.describe()) is None:
            raise WriteError(f"{name} is not in a database of the catalog spark_catalog.")
        table = cls(java, spark, **json.loads(described))
        if table.oddities:
            raise UnsupportedOperationError(
                f"Verified writes do not support {table.oddities[0]}, as {table.name} has."
            )
        return replace(table, format=table.format.lower())

    @classmethod
    def existing(cls, bench: Workbench, spark: SparkSession, name: str) -> "Table":
        table = cls.find(bench, spark, name)
        if table.format in ("", "view") or table.java.isHiddenByView():
            raise WriteError(f"{name} is a view, or there is no such table.")
        return table

    def schema(self) -> StructType:
        text = self._delta_log().schema_json if self.format == "delta" else self.columns
        return StructType.fromJson(json.loads(text))

    def is_shaped_like(self, frame: DataFrame, partition_by: Sequence[str]) -> bool:
        """Of a Delta table."""
        same_columns = columns.nullable(self.schema()) == columns.nullable(frame.schema)
        return same_columns and self._delta_log().partition_by == list(partition_by)

    def _delta_log(self) -> Any:
        from vaws_spark.storage.delta import DeltaLog, Storage  # they need an extra

        return DeltaLog(Storage(partial(hadoop_settings, self.spark)).at(self.location))


def save(frame: VerifiedDataFrame, request: Request, path: str) -> None:
    if request.format == "delta":
        from vaws_spark.queries.delta_writes import write_delta  # it needs an extra

        write_delta(frame, request, path)
    else:
        write_parquet(frame, request, path)


def insert(frame: VerifiedDataFrame, request: Request, table: Table, *, casts: bool = True) -> None:
    """Write to an existing table, by column name."""
    if request.format != table.format:
        raise WriteError(f"{table.name} has the format {table.format}, not {request.format}.")
    if request.options.get("path", table.location) not in (table.location, table.location[5:]):
        raise WriteError(f"{table.name} is in {table.location}, not in {request.options['path']}.")
    files: list[StagedFile] = []
    if request.format == "delta":
        save(frame, replace(request, casts=casts), table.location)
    else:
        asked = columns.partition_columns(table.schema(), request.partition_by)
        if asked and asked != table.partition_by:
            raise WriteError(f"{table.name} is partitioned by {table.partition_by}, not {asked}.")
        rows: Any = columns.fitted(frame, table.schema(), casts=True)
        stored = {k.lower(): v for k, v in table.options.items() if k.lower() not in _READ_OPTIONS}
        options = {**stored, **request.options}
        request = replace(request, partition_by=table.partition_by, options=options)
        files = write_parquet(rows, request, table.location)
    _update(table, table.partition_by, files)


def save_as_table(frame: VerifiedDataFrame, request: Request, table: Table) -> None:
    if not may_write(bool(table.format), request, f"The table {table.name}"):
        return
    if table.format and table.format != request.format:
        raise WriteError(f"{table.name} has the format {table.format}, not {request.format}.")
    in_part = request.mode == "append" or (
        "partitionoverwritemode" in request.options and request.is_dynamic
    )
    if table.format == "delta" or (table.format and in_part):
        return insert(frame, request, table, casts=request.mode == "append")
    path = request.options.get("path")
    location = frame._bench.staging(frame.sparkSession, path or table.default_location).target()
    # A new table never takes the place of files, unless the user says both where and so.
    if location != table.location and not (path and request.mode != "ignore"):
        request = replace(request, mode="error")
    if request.format == "parquet":
        return _create_parquet(frame, request, table, location, managed=not path)
    if "delta" not in str(frame.sparkSession.conf.get("spark.sql.catalog.spark_catalog")).lower():
        raise WriteError(
            "A Delta table in the catalog needs delta-spark and its DeltaCatalog. Without them, "
            "write to a path with save()."
        )
    save(frame, request, location)
    table.java.create("delta", path and location, StructType().json(), [], {})


def _create_parquet(
    frame: VerifiedDataFrame, request: Request, table: Table, location: str, *, managed: bool
) -> None:
    """As in Spark, an overwrite makes a new table. Here the old one stays until that is ready."""
    partition_by = columns.partition_columns(frame.schema, request.partition_by)
    ordered = [name for name in frame.columns if name not in partition_by] + partition_by
    schema = columns.nullable(StructType([frame.schema[name] for name in ordered]))
    if table.format and table.location != location and table.java.isManaged():
        raise WriteError(f"{table.name} is in {table.location}. Drop it to make it elsewhere.")
    stored = {key: value for key, value in request.options.items() if key != "path"}
    request = replace(request, partition_by=partition_by)
    if managed or (table.format and table.java.isManaged()):  # its files go with its name
        request = replace(request, options={**request.options, "partitionoverwritemode": "static"})
    keeps_files = request.mode == "append" or (request.is_dynamic and bool(partition_by))
    replaced = False

    def prepare(staging: Staging) -> None:
        nonlocal replaced
        if not keeps_files:
            staging.set_aside()  # or dropping a managed table would delete it
        replaced = True
        table.java.drop()
        table.java.create(
            "parquet", None if managed else location, schema.json(), partition_by, stored
        )

    try:
        files = write_parquet(frame, request, location, prepare)
    except BaseException:
        if replaced:
            table.java.restore()
        raise
    if keeps_files:
        table.java.recoverPartitions()
    _update(table, partition_by, files)


def _update(table: Table, partition_by: Sequence[str], files: Sequence[StagedFile]) -> None:
    partitions = {tuple(value or _NULL_PARTITION for value in file.partition) for file in files}
    table.java.update([dict(zip(partition_by, values, strict=True)) for values in partitions])
