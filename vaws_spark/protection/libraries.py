"""Streams, MLlib and delta-spark, which run jobs that no DataFrame action leads to."""

from functools import cache
from importlib.util import find_spec
from pkgutil import resolve_name
from typing import Any, NoReturn

from pyspark.sql.streaming import DataStreamWriter

from vaws_spark.errors import UnsupportedOperationError
from vaws_spark.protection.diversion import Function, divert
from vaws_spark.protection.frames import frame_class
from vaws_spark.protection.guard import Guard
from vaws_spark.queries.streams import DeltaSink, verified_batch
from vaws_spark.replication.callsite import call_site

# Many calls of these run no job, such as a feature transformer's, and those go through.
_JOBLESS = {
    "pyspark.ml.wrapper:JavaWrapper": "_call_java",
    "pyspark.ml.wrapper:JavaEstimator": "_fit_java",
    "pyspark.ml.wrapper:JavaTransformer": "_transform",
    "pyspark.ml.evaluation:JavaEvaluator": "_evaluate",
    "pyspark.ml.util:JavaMLReader": "load",
    "pyspark.mllib.common": "callJavaFunc",
}
# A save may delete the old model before it comes to its job.
_REFUSED = {
    "pyspark.ml.util:MLWriter": "save",
    "pyspark.ml.util:JavaMLWriter": "save",
    "pyspark.mllib.util:JavaSaveable": "save",
    "pyspark.sql.streaming:DataStreamWriter": "toTable",
    "pyspark.streaming:StreamingContext": "start",
}
_DELTA_WRITES = {
    "delta.tables:DeltaTable": "delete update restoreToVersion restoreToTimestamp vacuum",
    "delta.tables:DeltaMergeBuilder": "execute",
    "delta.tables:DeltaOptimizeBuilder": "executeCompaction executeZOrderBy",
}


def install() -> None:
    for owner, names in _JOBLESS.items():
        divert(resolve_name(owner), names, _jobless)
    divert(frame_class(), "__repr__", _jobless)  # which shows rows under eager evaluation
    for owner, names in _REFUSED.items():
        divert(resolve_name(owner), names, _refused)
    divert(DataStreamWriter, "format foreach", _other_sink)
    divert(DataStreamWriter, "foreachBatch", _for_each_batch)
    divert(DataStreamWriter, "start", _start)


def install_for_delta() -> None:
    """Its Python comes in its jar, so one session may have it where an earlier one did not."""
    if find_spec("delta") and find_spec("delta.tables"):
        _refuse_delta_writes()


@cache
def _refuse_delta_writes() -> None:
    for owner, names in _DELTA_WRITES.items():
        divert(resolve_name(owner), names, _refused)


def _refused(*_: Any, **__: Any) -> NoReturn:
    raise UnsupportedOperationError(
        f"{call_site()} is refused under vaws.protect: Spark would run it unverified. To take it "
        "on trust, set spark.vaws.mode=off for it and for the steps that it rests on."
    )


def _jobless(guard: Guard, plain: Function, /, *arguments: Any, **keywords: Any) -> Any:
    try:
        with guard.bench.driver_only():
            return plain(*arguments, **keywords)
    except Exception as error:
        if "it would run unverified" not in str(error):  # as `java/Scheduler.java` says
            raise
    _refused()


def _for_each_batch(guard: Guard, plain: Function, writer: Any, func: Function) -> Any:
    def verified(batch: Any, number: int) -> None:
        func(guard.plain(verified_batch(guard.bench, batch)[1]), number)

    writer._vaws_verifies = True
    return plain(writer, func if isinstance(func, DeltaSink) else verified)


def _other_sink(guard: Guard, plain: Function, writer: Any, /, *given: Any, **named: Any) -> Any:
    writer._vaws_verifies = False
    return plain(writer, *given, **named)


def _start(guard: Guard, plain: Function, writer: Any, /, *arguments: Any, **keywords: Any) -> Any:
    names_a_format = any(arguments[1:2]) or keywords.get("format")
    if names_a_format or not getattr(writer, "_vaws_verifies", False):
        raise UnsupportedOperationError(
            "Under vaws.protect a stream must end in foreachBatch, where each micro-batch can be "
            "verified. vaws.delta_sink(spark, path) appends them to a table."
        )
    return plain(writer, *arguments, **keywords)
