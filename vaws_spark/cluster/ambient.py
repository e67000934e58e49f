"""PySpark's process-wide notion of the current JVM, context and session."""

from typing import Any

from pyspark import SparkContext, SparkFiles
from pyspark.sql import SparkSession, SQLContext
from pyspark.sql import session as pyspark_session

_SLOTS = [
    (SparkContext, "_gateway"),
    (SparkContext, "_jvm"),
    (SparkContext, "_active_spark_context"),
    (SparkSession, "_instantiatedSession"),
    (SparkSession, "_activeSession"),
    (SQLContext, "_instantiatedContext"),
    (SparkFiles, "_sc"),
]

Ambient = tuple[Any, ...]

NOTHING: Ambient = (None,) * len(_SLOTS)


def swap(ambient: Ambient) -> Ambient:
    """Make another application the current one, and return the one that was."""
    if context := SparkContext._active_spark_context:
        # A context finds its JVM on the class. With its own reference it can go on working.
        vars(context).update(_gateway=context._gateway, _jvm=context._jvm)
    previous = tuple(getattr(owner, name) for owner, name in _SLOTS)
    for (owner, name), value in zip(_SLOTS, ambient, strict=True):
        setattr(owner, name, value)
    if session := SparkSession._instantiatedSession:
        pyspark_session._monkey_patch_RDD(session)  # `RDD.toDF` is bound to one session
    return previous
