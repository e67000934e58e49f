"""What becomes of each public method of `DataFrame`, `GroupedData` and `DataFrameWriter`."""

from collections.abc import Callable
from typing import Any, NoReturn

from vaws_spark.errors import UnsupportedOperationError

# These only build a plan. Their results are verified in turn.
_TRANSFORMATIONS = """
    agg alias coalesce crossJoin cube describe distinct drop dropDuplicates drop_duplicates dropna
    exceptAll fillna filter freqItems groupBy groupby groupingSets hint intersect intersectAll join
    lateralJoin limit mapInArrow mapInPandas melt nearestByJoin offset orderBy randomSplit
    repartition repartitionById repartitionByRange replace rollup sample sampleBy select selectExpr
    sort sortWithinPartitions subtract summary to toDF union unionAll unionByName unpivot where
    withColumn withColumnRenamed withColumns withColumnsRenamed withMetadata withWatermark zip
    colRegex metadataColumn printSchema isLocal sameSemantics semanticHash __getitem__
"""
LAZY = _TRANSFORMATIONS.split()
DESCRIPTIONS = ["columns", "dtypes", "isStreaming", "schema", "sparkSession"]
SUBQUERIES = ["asTable", "exists", "scalar"]
GROUPED = ["agg", "apply", "applyInArrow", "applyInPandas", "avg", "cogroup", "count"]
GROUPED += ["max", "mean", "min", "sum"]

_VIEW = (
    "spark.sql would read the view unverified. Register the plain DataFrame and query it with "
    "vaws.sql(spark, text), or pass this one: vaws.sql(spark, 'SELECT * FROM {t}', t=df)"
)
_FORMAT = "only Parquet and Delta files can be read back and matched"
_LAYOUT = "only partitionBy is supported"
REASONS = {
    **dict.fromkeys(["createTempView", "createOrReplaceTempView", "registerTempTable"], _VIEW),
    **dict.fromkeys(["createGlobalTempView", "createOrReplaceGlobalTempView"], _VIEW),
    **dict.fromkeys(["csv", "jdbc", "json", "orc", "text", "xml"], _FORMAT),
    **dict.fromkeys(["bucketBy", "clusterBy", "sortBy"], _LAYOUT),
    "checkpoint": "one executor would write the copy alone. Use cache or localCheckpoint",
    "inputFiles": "executors may have listed them. Ask the plain DataFrame",
    "mergeInto": "Spark would run the merge unverified. Write with replaceWhere",
    "observe": "observed metrics would be one executor's word. Aggregate instead",
    "pandas_api": "pandas-on-Spark runs plain jobs. Use toPandas",
    "plot": "plots run plain jobs. Use toPandas",
    "toJSON": "use select(to_json(struct('*')))",
    "transpose": "Spark collects the index unverified. Use unpivot and pivot",
    "writeStream": "a verified DataFrame is a batch. For streams, use vaws.delta_sink",
    "writeTo": "use write.saveAsTable or write.insertInto",
    "zipWithIndex": "Spark counts the rows unverified. Use row_number, or rdd.zipWithIndex",
}


def refuse_the_rest(verified: type, plain: type) -> None:
    """Whatever PySpark has, now or later, and `verified` does not define, is refused by name."""
    for name in dir(plain):
        if not name.startswith("_") and name not in vars(verified):
            refusal = _refusal(name)
            is_method = callable(getattr(plain, name))
            setattr(verified, name, refusal if is_method else property(refusal))


def _refusal(name: str) -> Callable[..., NoReturn]:
    reason = REASONS.get(name, "it has no verified form")

    def refuse(self: Any, *arguments: Any, **keywords: Any) -> NoReturn:
        raise UnsupportedOperationError(f"{name} is refused on a verified DataFrame: {reason}.")

    refuse.__name__, refuse.__doc__ = name, f"Refused: {reason}."
    return refuse
