"""A DataFrame stays plain, and is verified by each action. So views and functions take it."""

from importlib import import_module
from typing import Any

import pyspark
from pyspark.sql import DataFrameReader, GroupedData, SparkSession

from vaws_spark.protection.diversion import Function, divert
from vaws_spark.protection.guard import Guard
from vaws_spark.queries import statements
from vaws_spark.queries.frame import pivot_values
from vaws_spark.queries.held import Held
from vaws_spark.replication.callsite import call_site
from vaws_spark.replication.rdd import VerifiedRDD

_ACTIONS = """
    collect toPandas toArrow count take tail head first isEmpty show toLocalIterator foreach
    foreachPartition approxQuantile corr cov crosstab _repr_html_
    mergeInto observe toJSON transpose writeTo zipWithIndex
"""


def frame_class() -> Any:
    classic = "" if pyspark.__version__.startswith("3.") else "classic."
    return import_module(f"pyspark.sql.{classic}dataframe").DataFrame


def install() -> None:
    divert(frame_class(), _ACTIONS, _action)
    divert(frame_class(), "write", lambda guard, plain, frame: guard.frame(frame).write)
    divert(frame_class(), "rdd", _rdd)
    divert(frame_class(), "checkpoint localCheckpoint", _checkpoint)
    divert(GroupedData, "pivot", _pivot)
    divert(SparkSession, "sql", _sql)
    divert(SparkSession, "createDataFrame", _create)
    divert(VerifiedRDD, "toDF", _to_frame)
    divert(DataFrameReader, "load csv json orc parquet text xml table", _labelled)


def _action(guard: Guard, plain: Function, frame: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return guard.plain(getattr(guard.frame(frame), plain.__name__)(*arguments, **keywords))


def _rdd(guard: Guard, plain: Function, frame: Any) -> Any:
    if "_vaws_rdd" not in vars(frame):
        frame._vaws_rdd = guard.frame(frame).rdd
    return frame._vaws_rdd


def _checkpoint(
    guard: Guard, plain: Function, frame: Any, eager: bool = True, storageLevel: Any = None
) -> Any:
    (held,) = guard.frame(frame).localCheckpoint(eager)._basis.held
    return guard.lend(held)


def _pivot(guard: Guard, plain: Function, groups: Any, pivot_col: str, values: Any = None) -> Any:
    if values is None:
        values = pivot_values(guard.frame(groups._df), pivot_col)
    return plain(groups, pivot_col, values)


def _sql(
    guard: Guard, plain: Function, spark: Any, /, sqlQuery: str, args: Any = None, **frames: Any
) -> Any:
    return guard.plain(statements.run(guard.bench, spark, sqlQuery, args, frames))


def _create(
    guard: Guard,
    plain: Function,
    spark: Any,
    data: Any,
    schema: Any = None,
    samplingRatio: float | None = None,
    verifySchema: bool = True,
) -> Any:
    if not isinstance(data, VerifiedRDD):
        return plain(spark, data, schema, samplingRatio, verifySchema)
    names = list(schema) if isinstance(schema, list | tuple) else []
    if schema is None or names:
        schema, verifySchema = spark._inferSchema(data, samplingRatio), False
    plan = data._plan
    rows = plain(spark, plan.as_plain(data.ctx.serializer), schema, None, verifySchema)
    rows = rows.toDF(*names, *rows.columns[len(names) :])
    return guard.lend(Held(guard.bench, rows, call_site(), plan))


def _to_frame(
    guard: Guard, plain: Function, rdd: Any, schema: Any = None, sampleRatio: float | None = None
) -> Any:
    return SparkSession.builder.getOrCreate().createDataFrame(rdd, schema, sampleRatio)


def _labelled(
    guard: Guard, plain: Function, reader: Any, /, *arguments: Any, **keywords: Any
) -> Any:
    """Spark would name these jobs after a line of Py4J."""
    label = f"{call_site()}, to infer a schema or list files"
    with guard.bench.local_property("vaws.label", label):
        return plain(reader, *arguments, **keywords)
