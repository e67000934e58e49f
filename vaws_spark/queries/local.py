"""Handing verified rows to the user. PySpark's own conversions do it, kept on the driver."""

from typing import Any

from pyspark.sql import DataFrame, SparkSession

from vaws_spark.queries.jvm import Workbench


def local_frame(bench: Workbench, java: Any, spark: SparkSession) -> DataFrame:
    """`java` is a DataFrame of rows in the driver's JVM."""

    def collect_as_arrow(*, empty_list_if_zero_records: bool = True, **_: Any) -> list[Any]:
        import pyarrow as pa

        header, *messages = map(pa.py_buffer, bench.arrow_messages(java))
        schema = pa.ipc.read_schema(header)
        if messages or empty_list_if_zero_records:
            return [pa.ipc.read_record_batch(message, schema) for message in messages]
        return [pa.RecordBatch.from_arrays([pa.nulls(0, f.type) for f in schema], schema=schema)]

    frame = DataFrame(java, spark)
    vars(frame)["_collect_as_arrow"] = collect_as_arrow  # PySpark's would use executors
    return frame
