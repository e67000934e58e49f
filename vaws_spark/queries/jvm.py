"""The Python side of `cluster/java/sql/`, and all else that touches Spark SQL's private classes."""

import gc
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal
from weakref import WeakValueDictionary

from pyspark.serializers import NoOpSerializer
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from vaws_spark.cluster.bridge import hadoop_settings, read_served
from vaws_spark.replication.engine import Engine
from vaws_spark.replication.stage import Partitions, Stage
from vaws_spark.worker.orders import decide_faults

if TYPE_CHECKING:
    from vaws_spark.queries.caches import Caches
    from vaws_spark.queries.held import Held

_PLANNING = {
    "spark.sql.adaptive.enabled": "false",  # it would run the stages by itself
    "spark.sql.sources.parallelPartitionDiscovery.threshold": str(2**31 - 1),
    # Inputs are resized one branch of a union at a time.
    "spark.sql.unionOutputPartitioning": "false",
    # With it, Spark 4.2.0 hangs on a Python UDF that reads straight from Parquet.
    "spark.sql.execution.arrow.pythonUDF.columnarInput.enabled": "false",
    # By default the rows of one key never spill.
    "spark.sql.sortMergeJoinExec.buffer.in.memory.threshold": "65536",
}

_BYTES_BETWEEN_COLLECTIONS = 32 << 20

Kind = Literal[
    "result", "sealed", "written", "shuffle", "range", "limit", "broadcast", "subquery", "held"
]


@dataclass(frozen=True, eq=False)
class Fragment:
    """The part of a plan between two boundaries. `kind` says where its rows go."""

    java: Any
    number: int
    kind: Kind
    held: str  # the name of the sealed rows, if it only stands for them
    operators: list[str]
    inputs: list[int]
    # Leaves whose partitions line up: each an inlet's id and its fragment, or None for a scan.
    groups: list[list[tuple[int, int] | None]]
    buckets: int
    resizable: bool  # false if the user asked for this many partitions
    depends_on_memory: bool
    limit: int  # of a result; negative if there is none


class Workbench:
    """What the verified DataFrames of one application share."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.java = engine.bridge.install_sql()
        self.held: WeakValueDictionary[str, Held] = WeakValueDictionary()
        self.pinned: set[Held] = set()  # read by a Column, which cannot keep them alive
        self.caches: Caches | None = None
        self._uncollected_bytes = 0

    def open(self, frame: DataFrame, settings: Mapping[str, str]) -> Any:
        """A `java/sql/Query.java`."""
        # Py4J's proxies are cyclic, so the JVM keeps the rows of finished queries until Python
        # collects garbage, which it sees no need to do.
        if self._uncollected_bytes > _BYTES_BETWEEN_COLLECTIONS:
            self._uncollected_bytes = 0
            gc.collect()
        replayers = {"spark.databricks.delta.snapshotPartitions": len(self.engine.fleet.slots) or 1}
        overrides = {**_PLANNING, **replayers, **settings}
        return self.java.query(frame._jdf, "\n".join(f"{k}={v}" for k, v in overrides.items()))

    @staticmethod
    def cut(query: Any, kind: Kind) -> list[Fragment]:
        described = enumerate(json.loads(query.cut(kind)), 1)
        return [Fragment(query.numbered(number), number, **fields) for number, fields in described]

    def supply_rows(self, fragment: Fragment, stage: Stage, partitions: Partitions) -> None:
        tasks = stage.tasks_of(partitions)
        self._uncollected_bytes += fragment.java.supplyRows(stage.sink.destination, tasks)

    def reading(self, like: DataFrame, blocks: Any, name: str) -> DataFrame:
        return DataFrame(self.java.reading(like._jdf, blocks, name), like.sparkSession)

    def parquet(
        self, spark: SparkSession, schema: StructType, paths: Iterable[object]
    ) -> DataFrame:
        """Exactly these files. However many there are, no executor is asked to look them up."""
        names = "\0".join(map(str, paths))
        return DataFrame(self.java.parquet(spark._jsparkSession, schema.json(), names), spark)

    def frame(self, spark: SparkSession, plan: Any) -> DataFrame:
        return DataFrame(self.java.frame(spark._jsparkSession, plan), spark)

    def nodes(self, plan: Any) -> list[str]:
        return list(self.java.nodes(plan).split())

    def canonical_plan(self, frame: DataFrame) -> str:
        """The same text for the same query, in any session."""
        return str(self.java.canonicalText(frame._jdf))

    def filled_fields(self, node: Any) -> set[str]:
        """The fields of a parsed node that are not blank. Each release of Spark adds some."""
        return set(self.java.filledFields(node).split())

    def tail(self, frame: DataFrame, rows: int) -> DataFrame:
        return DataFrame(self.java.tail(frame._jdf, rows), frame.sparkSession)

    def first_column(self, local: DataFrame) -> Any:
        return self.java.firstColumn(local._jdf)

    def arrow_messages(self, local: Any) -> list[bytes]:
        """The schema of a DataFrame in the driver's JVM, and then its batches."""
        return read_served(self.java.serveArrow(local))

    def partition_directory(self, column: str, value: str | None) -> str:
        utilities = self.engine.bridge.sc._jvm.org.apache.spark.sql.catalyst.catalog
        return str(utilities.ExternalCatalogUtils.getPartitionPathString(column, value))

    def staging(self, spark: SparkSession, path: str) -> Any:
        """A `java/Staging.java`, with the session's storage settings."""
        return self.engine.bridge.scheduler.staging(hadoop_settings(spark), path)

    def micro_batch(self, batch: DataFrame, query_id: str) -> tuple[list[str], DataFrame]:
        """The operators that make a `foreachBatch` frame, and the frame to use if they are safe."""
        session, jvm = batch.sparkSession._jsparkSession, self.engine.bridge.sc._jvm
        streams = session.sharedState().activeStreamingQueries()
        stream = streams.get(jvm.java.util.UUID.fromString(query_id))
        steps = self.nodes(stream.lastExecution().executedPlan())
        for source in items(stream.sources()):
            if source.getClass().getSimpleName() == "DeltaSource":
                steps += ["DeltaSnapshot"] * source.getStartingVersion().isEmpty()
        rows = batch._jdf.queryExecution().analyzed().rdd().sqlRDD()
        unmarked = session.internalCreateDataFrame(rows, batch._jdf.schema(), False)
        return steps, DataFrame(unmarked, batch.sparkSession)

    def weak_reference(self, stand_in: DataFrame) -> Any:
        """It is cleared once the JVM has no plan that reads this result of `reading`."""
        rows = stand_in._jdf.queryExecution().analyzed().rdd()
        return self.engine.bridge.sc._jvm.java.lang.ref.WeakReference(rows)

    def driver_only(self) -> AbstractContextManager[None]:
        """Any plain job that this thread starts fails."""
        return self.local_property("vaws.forbidden", "true")

    @contextmanager
    def local_property(self, key: str, value: str) -> Iterator[None]:
        sc = self.engine.bridge.sc
        outer = sc.getLocalProperty(key)
        sc.setLocalProperty(key, value)
        try:
            yield
        finally:
            sc.setLocalProperty(key, outer)

    @cached_property
    def fault_decisions(self) -> Any:
        bridge = self.engine.bridge
        nothing = bridge.sc.parallelize([], 1)
        return bridge.python_rdd(nothing, decide_faults, NoOpSerializer())._jrdd.rdd()


def parse(spark: SparkSession, text: str) -> Any:
    return spark._jsparkSession.sessionState().sqlParser().parsePlan(text)


def columns_named(spark: SparkSession, expression: str) -> set[str]:
    parsed = spark._jsparkSession.sessionState().sqlParser().parseExpression(expression)
    return {name.name().strip("`").lower() for name in items(parsed.references().toSeq())}


def detached(result: DataFrame) -> DataFrame:
    """The rows that a command gave, as a local table that shows no trace of the command."""
    spark, java = result.sparkSession, result._jdf
    return DataFrame(
        spark._jsparkSession.createDataFrame(java.collectAsList(), java.schema()), spark
    )


def plan_as_given(frame: DataFrame) -> Any:
    """From before analysis, which runs scripts, unless only analysis shows what it is."""
    execution = frame._jdf.queryExecution()
    is_hidden = (plan := execution.logical()).nodeName() == "PlanWithUnresolvedIdentifier"
    return execution.analyzed() if is_hidden else plan


def with_child(spark: SparkSession, node: Any, child: Any) -> Any:
    return node.withNewChildren(spark._jvm.PythonUtils.toSeq([child]))  # type: ignore[union-attr]


def items(sequence: Any) -> list[Any]:
    return [sequence.apply(index) for index in range(sequence.size())]


def optional(option: Any) -> Any:
    return option.get() if option.isDefined() else None
