"""The narrow steps since the last stage boundary, and the ways to end them in a stage."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import or_
from typing import Any

from pyspark import RDD, accumulators
from pyspark.rdd import PipelinedRDD
from pyspark.serializers import NoOpSerializer, Serializer

from vaws_spark.cluster.lineage import Lineage
from vaws_spark.replication.engine import Engine
from vaws_spark.replication.sinks import Sink, ToDriver, ToShuffle
from vaws_spark.replication.stage import Inputs, Stage
from vaws_spark.replication.tolerance import EXACT, Tolerance
from vaws_spark.storage.source import Source, refusal
from vaws_spark.worker.outputs import Buckets, Output
from vaws_spark.worker.task import Compute, Feeder, Task, read_sealed


@dataclass(frozen=True)
class Plan:
    engine: Engine
    base: Any  # a plain RDD, which one Python worker reads and passes through `steps`
    steps: tuple[Compute, ...] = ()
    inputs: Inputs = field(default_factory=dict)
    sources: frozenset[Source] = frozenset()
    has_feeders: bool = False  # whether `base` runs Python workers of its own
    partitioner: Any = None
    tolerance: Tolerance = EXACT

    @classmethod
    def of_plain(cls, engine: Engine, rdd: Any, *, checked: bool) -> "Plan":
        base, steps = rdd, ()
        if isinstance(rdd, PipelinedRDD) and rdd._is_pipelinable():
            base = RDD(rdd._prev_jrdd, rdd.ctx, rdd._prev_jrdd_deserializer)
            steps = (rdd.func,)  # type: ignore[assignment]
        lineage = Lineage(engine.bridge, base)
        if rdd._is_barrier():
            raise refusal("barrier")
        if rdd.has_resource_profile:
            raise refusal("resources")
        sources = frozenset([Source(lineage)] if checked else [])
        return cls(engine, base, steps, sources=sources, has_feeders=lineage.runs_python)

    @classmethod
    def reading(cls, engine: Engine, stage: Stage, partitioner: Any = None) -> "Plan":
        sink: Any = stage.sink
        inputs = {stage: sink.narrow}
        return cls(
            engine,
            sink.reader,
            (read_sealed,),
            inputs,
            partitioner=partitioner,
            tolerance=stage.tolerance,
        )

    def then(self, step: Compute, *, keeps_partitioner: bool = False) -> "Plan":
        partitioner = self.partitioner if keeps_partitioner else None
        return replace(self, steps=(*self.steps, step), partitioner=partitioner)

    @property
    def size(self) -> int:
        return int(self.base.getNumPartitions())

    def sealed(self, name: str) -> "Plan":
        """The same records, read from blocks that a stage has verified."""
        if self.steps == (read_sealed,):
            return self
        return Plan.reading(
            self.engine, self.to_shuffle(name, None, self.partitioner), self.partitioner
        )

    def once(self, name: str) -> "Plan":
        """The same records, computed a single time and sealed."""
        return Plan.reading(self.engine, self.to_shuffle(name, None, None, once=True))

    def stage(self, name: str, output: Output, sink: Sink, *, once: bool = False) -> Stage:
        drain = self.has_feeders and bool(accumulators._accumulatorRegistry)
        task = Task(self.steps, output, drain)
        tasks = self.engine.bridge.python_rdd(self.base, task, NoOpSerializer())
        name = f"stage {next(self.engine.stage_numbers)} ({name})"
        return Stage(
            name,
            tasks,
            sink,
            inputs=self.inputs,
            sources=self.sources,
            once=once,
            tolerance=self.tolerance,
        )

    def to_driver(self, name: str, *, once: bool = False) -> Stage:
        return self.stage(name, Buckets(), ToDriver(), once=once)

    def to_shuffle(
        self, name: str, buckets: Buckets | None, partitioner: Any, *, once: bool = False
    ) -> Stage:
        """With `buckets` None, each partition is sealed as it is."""
        layout = partitioner and self.engine.bridge.layout(
            partitioner.numPartitions, id(partitioner.partitionFunc)
        )
        sink = ToShuffle(self.engine, self.size, buckets.count if buckets else None, layout)
        stage = self.stage(name, buckets or Buckets(), sink, once=once)
        sink.classes = stage.classes
        return stage

    def as_plain(self, serializer: Serializer) -> Any:
        """A plain RDD with the same records. Only a stage that has our inputs may run it."""
        if not self.steps and self.base._jrdd_deserializer == serializer:
            return self.base
        return self.engine.bridge.python_rdd(
            self.base, Feeder(self.steps), serializer, keeps_layout=self.partitioner is not None
        )


def combine(plans: Sequence[Plan], operation: Callable[..., Any], serializer: Serializer) -> Plan:
    """Apply one of PySpark's own narrow operations, which only move batches within the JVM."""
    base = operation(*(plan.as_plain(serializer) for plan in plans))
    inputs = {stage: False for plan in plans for stage in plan.inputs}
    sources = frozenset().union(*(plan.sources for plan in plans))
    tolerance = reduce(or_, (plan.tolerance for plan in plans))
    return Plan(plans[0].engine, base, (), inputs, sources, has_feeders=True, tolerance=tolerance)
