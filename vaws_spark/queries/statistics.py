"""The statistics that Spark computes with jobs of its own, as queries that can be verified."""

import math
from collections.abc import Sequence
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import NumericType

_FINEST_ACCURACY = 2**31 - 1


def approxQuantile(
    self: DataFrame, col: str | Sequence[str], probabilities: Sequence[float], relativeError: float
) -> list[Any]:
    if relativeError < 0 or not all(0 <= p <= 1 for p in probabilities):
        raise ValueError("Probabilities must be from 0 to 1, and relativeError at least 0.")
    accuracy = math.ceil(1 / max(relativeError, 1 / _FINEST_ACCURACY))
    points = F.array(*(F.lit(float(p)) for p in probabilities)).cast("array<double>")
    columns = [_number(self, name) for name in ([col] if isinstance(col, str) else col)]
    (row,) = self.select(
        *(
            F.percentile_approx(F.when(~F.isnan(c), c), points, min(accuracy, _FINEST_ACCURACY))
            for c in columns
        )
    ).collect()
    quantiles = [each or [] for each in row]
    return quantiles[0] if isinstance(col, str) else quantiles


def corr(self: DataFrame, col1: str, col2: str, method: str | None = None) -> float:
    if method not in (None, "", "pearson"):
        raise ValueError(f"Only the Pearson correlation is supported, not {method!r}.")
    x, y = _pair(self, col1, col2)
    ((covariance, spread),) = self.select(
        F.covar_pop(x, y), F.stddev_pop(x) * F.stddev_pop(y)
    ).collect()
    return float(covariance / spread) if spread else math.nan


def cov(self: DataFrame, col1: str, col2: str) -> float:
    ((covariance,),) = self.select(F.covar_samp(*_pair(self, col1, col2))).collect()
    return float(covariance or 0)


def crosstab(self: DataFrame, col1: str, col2: str) -> DataFrame:
    rows, columns = (F.coalesce(F.col(c).cast("string"), F.lit("null")) for c in (col1, col2))
    cells = self.select(rows.alias("row"), F.regexp_replace(columns, "`", "").alias("column"))
    table = cells.groupBy(F.col("row").alias(f"{col1}_{col2}")).pivot("column").count()
    return table.fillna(0)


def _pair(frame: DataFrame, *names: str) -> list[Column]:
    """Like Spark, count a null as zero."""
    return [F.coalesce(_number(frame, name), F.lit(0.0)) for name in names]


def _number(frame: DataFrame, name: str) -> Column:
    (field,) = frame.select(name).schema
    if not isinstance(field.dataType, NumericType):
        raise ValueError(f"The column {name} is {field.dataType.simpleString()}, not a number.")
    return F.col(name).cast("double")
