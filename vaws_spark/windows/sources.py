"""Arrow tables and Delta tables, as DataFrames to ingest."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import from_arrow_schema

from vaws_spark.errors import SourceChangedError, WriteError
from vaws_spark.queries.delta_reads import FILE, read_files
from vaws_spark.storage.delta import DeltaLog
from vaws_spark.storage.places import Place
from vaws_spark.windows.parquet import Parquet

_ROWS_PER_GROUP = 1 << 19  # a task reads whole groups


@contextmanager
def from_arrow(
    parquet: Parquet, rows: pa.Table | pa.RecordBatchReader, directory: Place
) -> Iterator[DataFrame]:
    """Through a file in `directory`: Spark would send a local table's rows inside its tasks."""
    if not isinstance(rows, pa.Table | pa.RecordBatchReader):
        raise WriteError(f"Events are a DataFrame or an Arrow table, not {type(rows).__name__}.")
    schema = pa.schema([field.with_type(_for_spark(field.type)) for field in rows.schema])
    scratch = directory / f"_vaws-{uuid.uuid4()}"
    path, timestamps = scratch / "events.parquet", {"coerce_timestamps": "us"}
    try:
        with (
            path.create() as file,
            pq.ParquetWriter(file, schema, **timestamps, allow_truncated_timestamps=True) as writer,
        ):
            for piece in [rows] if isinstance(rows, pa.Table) else rows:
                try:
                    writer.write(piece.cast(schema), _ROWS_PER_GROUP)
                except pa.ArrowInvalid as error:
                    raise WriteError(f"Spark has no type for one of the values: {error}") from error
        yield parquet.read_paths([path.for_hadoop], from_arrow_schema(schema, True))
    finally:
        scratch.delete()


def from_delta(parquet: Parquet, log: DeltaLog, path: Place, since: int | None) -> DataFrame:
    """The rows added after the version `since`, or all of them."""
    log.require_plain_files()
    files = log.files() if since is None else _appended(log, path, since)
    return read_files(parquet.bench, parquet.spark, log, path.for_hadoop, files).drop(FILE)


def _appended(log: DeltaLog, path: Place, since: int) -> dict[str, tuple[Any, ...]]:
    """The files as they were added, since compaction mixes old rows with new."""
    files: dict[str, tuple[Any, ...]] = {}
    for version in range(since + 1, log.version + 1):
        try:
            lines = (path / f"_delta_log/{version:020}.json").read_bytes().splitlines()
        except FileNotFoundError as error:
            raise SourceChangedError(
                f"The log of {path} no longer has version {version}, so what is new is unknown."
            ) from error
        actions = [json.loads(line) for line in lines]
        if any(action.get("remove", {}).get("dataChange") for action in actions):
            raise SourceChangedError(
                f"Version {version} of {path} deleted or changed rows that may have been ingested. "
                "Only appends and compaction can be followed."
            )
        added = [unquote(a["add"]["path"]) for a in actions if a.get("add", {}).get("dataChange")]
        values = DeltaLog(path, version).files() if added and log.partition_by else {}
        files |= {name: values.get(name, ()) for name in added}
    return files


def _for_spark(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return _for_spark(kind.value_type)
    if pa.types.is_unsigned_integer(kind):
        return pa.int32() if kind.bit_width < 32 else pa.int64()
    return pa.string() if pa.types.is_null(kind) or pa.types.is_string_view(kind) else kind
