"""Sliding windows over Delta tables, verified. See docs/windows.md."""

from vaws_spark.windows.aggregates import (
    Aggregate,
    Mergeable,
    approx_count_distinct,
    count,
    count_distinct,
    distinct,
    max,
    mean,
    min,
    sum,
)
from vaws_spark.windows.together import Together

__all__ = [
    "Aggregate",
    "Mergeable",
    "Together",
    "approx_count_distinct",
    "count",
    "count_distinct",
    "distinct",
    "max",
    "mean",
    "min",
    "sum",
]
