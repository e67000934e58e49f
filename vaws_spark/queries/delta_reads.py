"""Reading chosen files of a Delta table, verified, with no jar."""

import json
from collections.abc import Mapping
from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from vaws_spark.queries.frame import VerifiedDataFrame
from vaws_spark.queries.jvm import Workbench
from vaws_spark.storage.delta import DeltaLog

FILE = "_vaws_file"

Files = Mapping[str, tuple[Any, ...]]  # as `DeltaLog.files` gives them


def schema_of(log: DeltaLog) -> StructType:
    return StructType.fromJson(json.loads(log.schema_json))


def listing(bench: Workbench, spark: SparkSession, log: DeltaLog, files: Files) -> DataFrame:
    """A row for each file: its name, and its partition columns."""
    schema = schema_of(log)
    keys = StructType([StructField(FILE, StringType()), *(schema[c] for c in log.partition_by)])
    rows = spark.createDataFrame([(name, *values) for name, values in files.items()], keys)
    return VerifiedDataFrame.of(bench, rows)


def read_files(
    bench: Workbench, spark: SparkSession, log: DeltaLog, path: str, files: Files
) -> DataFrame:
    """Their rows, each with the name of its file. `path` is the table's, as Hadoop spells it."""
    data = StructType([field for field in schema_of(log) if field.name not in log.partition_by])
    stored = bench.parquet(spark, data, (f"{path}/{name}" for name in files))
    url = F.url_decode(F.regexp_replace("_metadata.file_path", r"\+", "%2B"))
    name = url.substr(F.lit(len(path) + 2), F.lit(2**31 - 1))
    stray = F.raise_error(F.concat(F.lit("A file is not where the Delta log says: "), url))
    # The join must not drop a row in silence, however a file system spells its paths.
    named = stored.withColumn(FILE, F.when(url.startswith(f"{path}/"), name).otherwise(stray))
    rows = VerifiedDataFrame.of(bench, named)
    if not log.partition_by:
        return rows
    return rows.join(listing(bench, spark, log, files).hint("broadcast"), FILE)
