"""The functions that users call.

They import the driver's side when called. A user's module that imports them may also be loaded on
executors, which need not have our dependencies.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from pyspark import RDD, SparkContext
from pyspark.sql import DataFrame, SparkSession

from vaws_spark.errors import ClusterError, ConfigurationError, UnsupportedOperationError
from vaws_spark.settings import Settings

if TYPE_CHECKING:
    from vaws_spark.control import Controller

T = TypeVar("T")

MAX_LOCAL_EXECUTORS = 64


def verify(rdd: RDD[T]) -> RDD[T]:
    """Return a `VerifiedRDD`: all that is computed from it runs twice, and is compared.

    Call it on the source, before any shuffle or cache. Under `spark.vaws.mode=off` it returns
    `rdd` itself.

        vaws.verify(sc.textFile("books/")).flatMap(str.split).countByValue()
    """
    return _controller_of(rdd, "verify").verify(rdd)


def once(rdd: RDD[T]) -> RDD[T]:
    """Run an impure step or an unverifiable input a single time, and verify all that follows.

    Its output is taken on trust and sealed, and the report names it. If `rdd` is verified, all
    the steps since its last shuffle or cache run once.

        vaws.once(sc.parallelize(urls).map(download)).map(parse).collect()
    """
    return _controller_of(rdd, "once").once(rdd)


def controller(spark: SparkSession | SparkContext) -> "Controller":
    """The one `Controller` of this session's application."""
    from vaws_spark.control import Controller

    _refuse_connect(spark)
    if not isinstance(spark, (SparkSession, SparkContext)):
        raise ConfigurationError(
            f"vaws.controller takes a SparkSession or a SparkContext, not {type(spark).__name__}."
        )
    return Controller.of(spark.sparkContext if isinstance(spark, SparkSession) else spark)


def local_cluster(executors: int = 3, conf: Mapping[str, Any] | None = None) -> SparkSession:
    """Start a session with real executor processes on this machine, each a failure domain.

    It is ready when it returns. Stop it with `spark.stop()`, or use it in a `with` block; either
    way no process or file is left. Calling it again with the same arguments returns the same one.
    """
    from vaws_spark.cluster.local import LocalCluster

    if type(executors) is not int or not 1 <= executors <= MAX_LOCAL_EXECUTORS:
        raise ConfigurationError(
            f"executors must be a whole number from 1 to {MAX_LOCAL_EXECUTORS}, not {executors!r}."
        )
    texts = {k: str(v).lower() if isinstance(v, bool) else str(v) for k, v in (conf or {}).items()}
    Settings.parse(texts)
    current = SparkSession._instantiatedSession
    if isinstance(current, LocalCluster) and current._sc._jsc is None:
        current.stop()  # only its context was stopped
    elif isinstance(current, LocalCluster) and current.arguments == (executors, texts):
        return current
    if running := SparkContext._active_spark_context:
        raise ClusterError(
            f"A SparkContext is already running on {running.master}, and PySpark allows only one. "
            "Stop it first, or use it as it is: vaws.verify works on any session."
        )
    cluster = LocalCluster.start(executors, texts)
    try:
        controller(cluster).report()  # compiles our Java while the executors start
        cluster.await_executors()
    except BaseException:
        cluster.stop()
        raise
    return cluster


def _controller_of(rdd: Any, function: str) -> "Controller":
    _refuse_connect(rdd)
    if isinstance(rdd, DataFrame):
        raise UnsupportedOperationError(
            f"vaws.{function} takes an RDD, and DataFrames cannot be verified yet. "
            "vaws.once(df.rdd) admits the rows unverified, and verifies what follows."
        )
    if not isinstance(rdd, RDD):
        raise UnsupportedOperationError(
            f"vaws.{function} takes an RDD, not {type(rdd).__name__}. Make one with "
            "sc.parallelize or sc.textFile."
        )
    return controller(rdd.ctx)


def _refuse_connect(value: Any) -> None:
    if type(value).__module__.startswith("pyspark.sql.connect."):
        raise ClusterError(
            "Spark Connect gives no access to the driver's scheduler, which verification needs. "
            "Use a classic session: spark-submit, or dedicated compute on Databricks."
        )
