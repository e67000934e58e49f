"""The parts of the RDD API that have no verified form."""

from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from pyspark import RDD

from vaws_spark.errors import UnsupportedOperationError

T = TypeVar("T")


def _refuse(method: str, reason: str) -> Callable[..., NoReturn]:
    def refuse(self: Any, *arguments: Any, **keywords: Any) -> NoReturn:
        raise UnsupportedOperationError(f"{method} is refused on a verified RDD: {reason}.")

    refuse.__name__, refuse.__doc__ = method, f"Refused: {reason}."
    return refuse


_UNREADABLE = (
    "what one executor writes in this format cannot be read back and matched. Use "
    "saveAsTextFile, or write verified records yourself with foreachPartition"
)

REFUSED = {
    "barrier": "barrier tasks start together, and cannot be placed one by one",
    "checkpoint": "one executor would write the copy alone. Use cache or localCheckpoint",
    "collectWithJobGroup": "PySpark has deprecated it. Call sc.setJobGroup, then collect",
    "saveAsHadoopDataset": _UNREADABLE,
    "saveAsHadoopFile": _UNREADABLE,
    "saveAsNewAPIHadoopDataset": _UNREADABLE,
    "saveAsNewAPIHadoopFile": _UNREADABLE,
    "saveAsPickleFile": _UNREADABLE,
    "saveAsSequenceFile": _UNREADABLE,
    "toDF": "the DataFrame would run unverified. Pass collect() to spark.createDataFrame",
    "withResources": "verified jobs run under the default resource profile only",
}


class Refusals(RDD[T]):
    """Without a JVM side, nothing that PySpark has now or adds later can run a verified RDD."""

    @property
    def _jrdd(self) -> NoReturn:
        raise UnsupportedOperationError(
            "Plain Spark was asked to run a verified RDD, which would leave it unverified. Put the "
            "verified RDD first, as in vaws.verify(plain).join(verified) or verified.union(plain), "
            "and use its own methods in place of SparkContext's."
        )

    _jrdd_deserializer: Any = _jrdd


for _method, _reason in REFUSED.items():
    setattr(Refusals, _method, _refuse(_method, _reason))
