"""Events for the tests of windows, and what plain Spark makes of them."""

import random

import pyarrow as pa
from helpers import rows
from pyspark.sql import functions as F

from vaws_spark import windows

SCHEMA = pa.schema({"time": pa.timestamp("us", "UTC"), "source": pa.string(), "port": pa.int32()})
TOTALS = windows.Aggregate("source", n=windows.count(), ports=windows.count_distinct("port"))


def totals(events, *keys):
    measures = F.count("*").alias("n"), F.count_distinct("port").alias("ports")
    return events.groupBy(*keys, "source").agg(*measures)


def at(*minutes, seed=0):
    dice = random.Random(seed)
    times = [None if minute is None else round(minute * 60e6) for minute in minutes]
    others = [dice.choices(choices, k=len(times)) for choices in ("ab", [22, 80, 443])]
    return pa.table([times, *others], schema=SCHEMA)


def expected(spark, batches, window="4 minutes", slide="1 minute", offset=None):
    """Spark's own batch `window()`."""
    events = spark.createDataFrame(pa.concat_tables(batches))
    grouped = totals(events, F.window("time", window, slide, offset))
    bounds = "window.start AS window_start", "window.end AS window_end"
    return rows(grouped.selectExpr(*bounds, "source", "n", "ports"))
