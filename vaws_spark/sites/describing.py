"""A table's entry for the catalogue, from its files."""

import os
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from vaws_spark.errors import ConfigurationError

_AS_SPARK_READS = {"uint8": "smallint", "uint16": "int", "uint32": "bigint"}
_AS_SPARK_READS |= {
    "uint64": "decimal(20,0)",
    "string_view": "string",
    "timestamp[ns]": "timestamp",
}


def describe(path: str | os.PathLike[str], *, ranges: bool = False) -> dict[str, Any]:
    """The `rows` and `columns` of a local Parquet or Delta table. It reads a column at a time.

    `ranges` adds each column's least and greatest value, which improves plans. They are real
    values, and every site can read the catalogue.
    """
    from pyspark.errors import PySparkException
    from pyspark.sql.pandas.types import from_arrow_type

    from vaws_spark.storage.places import Place

    try:
        is_delta = Path(path, "_delta_log").exists()
        files = (
            Place.of(path).delta_table().to_pyarrow_dataset()
            if is_delta
            else ds.dataset(path, partitioning="hive")
        )
        rows, columns = files.count_rows(), {}
        for field in files.schema:
            if not pa.types.is_nested(field.type):
                kind = _AS_SPARK_READS.get(str(field.type))
                kind = kind or from_arrow_type(field.type, True).simpleString()
                values = files.to_table([field.name])[0]
                columns[field.name] = {"type": kind, **_statistics(values, ranges=ranges)}
    except (pa.ArrowException, OSError, PySparkException) as error:
        raise ConfigurationError(f"Cannot read {path} as Parquet or Delta: {error}") from error
    return {"rows": rows, "columns": columns}


def _statistics(values: pa.ChunkedArray, *, ranges: bool) -> dict[str, Any]:
    if values.null_count == len(values):
        return {}
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    is_text = values.type in (pa.string(), pa.large_string(), pa.string_view(), pa.binary())
    values = values.cast(pa.large_binary()) if is_text else values
    found = {"distinct": pc.count_distinct(values).as_py()}
    if is_text:
        return found | {"bytes": round(4 + pc.mean(pc.binary_length(values)).as_py())}
    for end, value in pc.min_max(values).as_py().items() if ranges else ():
        if isinstance(value, date):
            found[end] = value
        elif type(value) in (int, float, Decimal) and abs(value) < 1e300:
            found[end] = float(value)
    return found
