"""An RDD stays plain through its narrow steps, and is verified from the first that is not one."""

from collections.abc import Sequence
from typing import Any

from pyspark import RDD, SparkContext

from vaws_spark.protection.diversion import Function, divert
from vaws_spark.protection.guard import Guard
from vaws_spark.replication.plan import combine
from vaws_spark.replication.rdd import VerifiedRDD
from vaws_spark.replication.refusals import REFUSED

# PySpark builds all its other shuffles and actions on these.
_BOUNDARIES = """
    union zip cartesian zipWithIndex coalesce partitionBy combineByKey groupByKey sortByKey
    repartitionAndSortWithinPartitions collect take toLocalIterator lookup foreach foreachPartition
    saveAsTextFile sumApprox meanApprox countApproxDistinct
"""


def install() -> None:
    divert(RDD, " ".join([_BOUNDARIES, *REFUSED.keys() - {"checkpoint", "toDF"}]), _verified)
    divert(RDD, "persist localCheckpoint", _in_place)
    for kind in RDD, VerifiedRDD:
        divert(kind, "checkpoint", lambda guard, plain, rdd: rdd.localCheckpoint())
    divert(SparkContext, "union", _union)
    divert(SparkContext, "runJob", _run_job)


def _verified(guard: Guard, plain: Function, rdd: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return getattr(guard.rdd(rdd), plain.__name__)(*arguments, **keywords)


def _in_place(guard: Guard, plain: Function, rdd: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Programs call these for their effect, so the object itself has to become a verified one."""
    source = object.__new__(type(rdd))
    vars(source).update(vars(rdd))
    rdd.__dict__, rdd.__class__ = vars(guard.rdd(source)), VerifiedRDD
    return getattr(rdd, plain.__name__)(*arguments, **keywords)


def _union(guard: Guard, plain: Function, sc: Any, rdds: Sequence[Any]) -> Any:
    plans = [guard.rdd(rdd)._plan for rdd in rdds]
    return VerifiedRDD(combine(plans, lambda *parts: plain(sc, parts), sc.serializer))


def _run_job(
    guard: Guard,
    plain: Function,
    sc: Any,
    rdd: Any,
    partitionFunc: Function,
    partitions: Sequence[int] | None = None,
    allowLocal: bool = False,
) -> list[Any]:
    mapped = guard.rdd(rdd).mapPartitionsWithIndex(lambda _, records: partitionFunc(records))
    job, stage = mapped._action(mapped._plan)
    return job.results(stage, stage.all if partitions is None else list(partitions))
