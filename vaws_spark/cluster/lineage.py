"""What a plain RDD is computed from: the Python side of `java/Lineage.java`."""

from typing import Any

from vaws_spark.cluster.bridge import Bridge

_RDD = "org.apache.spark.rdd."
_SQL = "org.apache.spark.sql.execution."
_FILE_READERS = {
    _RDD + name for name in ("HadoopRDD", "NewHadoopRDD", "WholeTextFileRDD", "BinaryFileRDD")
}
_FILE_READERS.add(_SQL + "datasources.FileScanRDD")
_PYTHON = "org.apache.spark.api.python.PythonRDD"
_REPEATABLE = {_PYTHON, *_FILE_READERS} | {
    _RDD + name
    for name in (
        "CartesianRDD",
        "CoalescedRDD",
        "EmptyRDD",
        "MapPartitionsRDD",
        "MapPartitionsWithEvaluatorRDD",
        "ParallelCollectionRDD",
        "PartitionwiseSampledRDD",
        "UnionRDD",
        "ZippedPartitionsRDD2",
        "ZippedPartitionsWithEvaluatorRDD",
    )
}
# A plain DataFrame's `rdd` is not repeatable for all that, since it has a SQLExecutionRDD on top.
_REPEATABLE |= {
    _SQL + name
    for name in (
        "CoalesceExec$EmptyRDDWithPartitions",
        "datasources.v2.DataSourceRDD",
        "joins.UnsafeCartesianRDD",
    )
}


class Lineage:
    def __init__(self, bridge: Bridge, rdd: Any) -> None:
        self._java = bridge.scheduler.lineage(rdd._jrdd.rdd())
        steps = self._java.steps().split()
        self.runs_python = _PYTHON in steps
        self._reads_files = not _FILE_READERS.isdisjoint(steps)

    def obstacle(self) -> tuple[str, str] | None:
        """The kind of step that two replicas could not each take for themselves, and its name."""
        steps = self._java.steps().split()
        strange = [s for s in steps if s not in _REPEATABLE and not s.startswith("vaws.sql.")]
        if any(".sql." in step for step in strange):
            return "sql", ""
        if _RDD + "ShuffledRDD" in strange:
            return "shuffled", ""
        for mark in ("cached", "checkpointed", "barrier"):
            if mark in strange:
                return mark, ""
        return ("unknown", f" ({strange[0]})") if strange else None

    def file_versions(self) -> dict[str, str] | None:
        """A mark of each file that changes with it. None if some input is not a file."""
        entries = self._java.files() if self._reads_files else ""
        if entries is None:
            return None
        return dict(entry.split(" ", 1)[::-1] for entry in entries.split("\0") if entry)
