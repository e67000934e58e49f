"""The functions that users call.

They import the driver's side when called. A user's module that imports them may also be loaded on
executors, which need not have our dependencies.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, cast

from pyspark import RDD, SparkContext, __version__
from pyspark.sql import DataFrame, SparkSession

from vaws_spark.cluster.runtime import refuse_connect, require_supported
from vaws_spark.errors import ClusterError, ConfigurationError, UnsupportedOperationError
from vaws_spark.settings import Settings

if TYPE_CHECKING:
    from vaws_spark.checkup.findings import Diagnosis
    from vaws_spark.control import Controller

require_supported(__version__)

Session = TypeVar("Session", bound=SparkSession | SparkContext)
Data = TypeVar("Data", bound="RDD[Any] | DataFrame")

MAX_LOCAL_EXECUTORS = 64


def verify(data: Data, /, *, rel_tol: float = 0, abs_tol: float = 0) -> Data:
    """Return a `VerifiedRDD` or `VerifiedDataFrame`: all that is computed from it runs twice.

    A DataFrame can be any batch query. An RDD must be the source, before any shuffle or cache.
    Under `spark.vaws.mode=off` this returns `data` itself.

    Replicas must agree bit for bit. On mixed hardware, give the tolerance within which honest
    machines' floats agree, as for `math.isclose`.

        vaws.verify(sc.textFile("books/")).flatMap(str.split).countByValue()
        vaws.verify(orders.join(customers, "customer").groupBy("country").count()).show()
    """
    return cast(Data, _controller_of(data, "verify").verify(data, rel_tol, abs_tol))


def once(data: Data, /) -> Data:
    """Run an impure step or an unverifiable input a single time, and verify all that follows.

    Its output is taken on trust and sealed, and the report names it. If `data` is verified, all
    the steps since its last shuffle or cache run once.

        vaws.once(sc.parallelize(urls).map(download)).map(parse).collect()
        vaws.once(spark.read.jdbc(url, "customers")).join(orders, "customer").count()
    """
    return cast(Data, _controller_of(data, "once").once(data))


def sql(spark: SparkSession, text: str, args: Any = None, /, **frames: Any) -> DataFrame:
    """Like `spark.sql`, but the statement is verified, or refused before anything runs.

    A query gives a `VerifiedDataFrame`. `INSERT` and `CREATE TABLE ... AS` are verified writes.

        vaws.sql(spark, "INSERT INTO totals SELECT day, sum(price) FROM sales GROUP BY day")
    """
    from vaws_spark.queries.statements import run

    control = controller(spark)
    args = frames.pop("args", args)
    if control.settings.mode == "off":
        return spark.sql(text, args, **frames)
    return run(control.workbench, spark, text, args, frames)


def delta_sink(
    spark: SparkSession,
    path: "str | os.PathLike[str]",
    *,
    transform: Callable[[DataFrame], DataFrame] | None = None,
    partition_by: Sequence[str] = (),
) -> Callable[[DataFrame, int], None]:
    """A function for `foreachBatch` that verifies each micro-batch and appends it exactly once.

    `transform` is applied to each batch, verified. Joins and aggregations belong there.

        events.writeStream.foreachBatch(vaws.delta_sink(spark, "events/")).start()
    """
    from vaws_spark.queries.streams import DeltaSink

    control = controller(spark)
    bench = None if control.settings.mode == "off" else control.workbench
    return DeltaSink(bench, os.fspath(path), transform, partition_by)


def protect(spark: Session, /) -> Session:
    """From now on, verify or refuse every action and write of this application. Returns `spark`.

    The program goes on using plain PySpark. The report lists any job that still ran unverified.

        spark = vaws.protect(SparkSession.builder.getOrCreate())
    """
    from vaws_spark.protection import programs

    programs.protect(controller(spark))
    return spark


def doctor(spark: SparkSession | SparkContext) -> "Diagnosis":
    """Try out the cluster, and say how to fix what would get in the way of verification.

    It runs a task on each executor, and excludes one of them for about a second.
    """
    from vaws_spark.checkup.examination import examine

    return examine(_context_of(spark))


def controller(spark: SparkSession | SparkContext) -> "Controller":
    """The one `Controller` of this session's application."""
    from vaws_spark.control import Controller

    return Controller.of(_context_of(spark))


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


def _context_of(spark: Any) -> SparkContext:
    refuse_connect(spark)
    if not isinstance(spark, (SparkSession, SparkContext)):
        raise ConfigurationError(
            f"Expected a SparkSession or a SparkContext, not {type(spark).__name__}."
        )
    return spark.sparkContext if isinstance(spark, SparkSession) else spark


def _controller_of(data: Any, function: str) -> "Controller":
    refuse_connect(data)
    if not isinstance(data, (RDD, DataFrame)):
        raise UnsupportedOperationError(
            f"vaws.{function} takes an RDD or a DataFrame, not {type(data).__name__}. Make one "
            "with sc.parallelize, sc.textFile or spark.read."
        )
    return controller(data.ctx if isinstance(data, RDD) else data.sparkSession)
