"""`VerifiedRDD`: the primitives that PySpark builds the RDD API on. The rest is inherited."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from itertools import accumulate, count, islice
from typing import Any, TypeVar

from pyspark import RDD, StorageLevel
from pyspark.rdd import BoundedFloat, Partitioner, portable_hash
from pyspark.serializers import BatchedSerializer, CPickleSerializer

from vaws_spark.errors import UnverifiableInputError
from vaws_spark.replication.callsite import call_site
from vaws_spark.replication.job import Job
from vaws_spark.replication.plan import Plan, combine
from vaws_spark.replication.refusals import Refusals
from vaws_spark.replication.stage import Stage, ancestors
from vaws_spark.replication.text_files import save_text
from vaws_spark.worker import hashing, merging
from vaws_spark.worker.outputs import Buckets
from vaws_spark.worker.ranges import Ranges, sample_keys

T = TypeVar("T")
Function = Callable[..., Any]

_SAMPLES_PER_RANGE = 60


class VerifiedRDD(Refusals[T]):
    """An RDD whose every stage runs on two failure domains. Make one with `vaws.verify`."""

    def __init__(self, plan: Plan) -> None:
        self.ctx = plan.engine.bridge.sc
        self.is_cached = self.is_checkpointed = self.has_resource_profile = False
        self._plan = self._uncached = plan
        self._cache: Stage | None = None
        self._is_local_checkpoint = False

    # Narrow transformations

    def mapPartitionsWithIndex(
        self, f: Function, preservesPartitioning: bool = False
    ) -> "VerifiedRDD[Any]":
        return VerifiedRDD(self._plan.then(f, keeps_partitioner=preservesPartitioning))

    def union(self, other: RDD[Any]) -> "VerifiedRDD[Any]":
        theirs = self._plan_of(other)
        plan = combine([self._plan, theirs], RDD.union, self.ctx.serializer)
        alike = self.partitioner == theirs.partitioner and plan.size == self._plan.size
        return VerifiedRDD(replace(plan, partitioner=self.partitioner if alike else None))

    def zip(self, other: RDD[Any]) -> "VerifiedRDD[Any]":
        return VerifiedRDD(combine([self._plan, self._plan_of(other)], RDD.zip, _batches_of(100)))

    def cartesian(self, other: RDD[Any]) -> "VerifiedRDD[Any]":
        # Pairs come batch by batch, so the batches must not depend on the size of a pickle.
        plans = [self._plan, self._plan_of(other)]
        return VerifiedRDD(combine(plans, RDD.cartesian, _batches_of(1024)))

    def zipWithIndex(self) -> "VerifiedRDD[Any]":
        plan, starts = self._plan, [0]
        if plan.size > 1:
            counting, counts = self._survey(lambda records: [sum(1 for _ in records)])
            starts = [0, *accumulate(counts)]
            # The counts are part of the result, so a conviction must reopen them too.
            counting.irreplaceable = True
            counting.release(counting.all)
            plan = replace(plan, inputs={**plan.inputs, counting: False})
        return VerifiedRDD(plan.then(lambda index, records: zip(records, count(starts[index]))))

    # Shuffles

    def coalesce(self, numPartitions: int, shuffle: bool = False) -> "VerifiedRDD[T]":
        _require_partitions(numPartitions)
        if shuffle:
            return self._shuffle(numPartitions, None)
        plan = combine([self._plan], lambda rdd: rdd.coalesce(numPartitions), self.ctx.serializer)
        return VerifiedRDD(plan)

    def partitionBy(
        self, numPartitions: int | None, partitionFunc: Function = portable_hash
    ) -> "VerifiedRDD[Any]":
        partitioner = Partitioner(self._reducers(numPartitions), partitionFunc)
        if self.partitioner == partitioner:
            return self
        return self._shuffle(partitioner.numPartitions, partitioner)

    def combineByKey(
        self,
        createCombiner: Function,
        mergeValue: Function,
        mergeCombiners: Function,
        numPartitions: int | None = None,
        partitionFunc: Function = portable_hash,
    ) -> "VerifiedRDD[Any]":
        memory = self._plan.engine.memory
        return (
            self._each(lambda pairs: merging.combine(pairs, createCombiner, mergeValue, memory))
            .partitionBy(numPartitions, partitionFunc)
            ._each(lambda pairs: merging.merge(pairs, mergeCombiners, memory))
        )

    def groupByKey(
        self, numPartitions: int | None = None, partitionFunc: Function = portable_hash
    ) -> "VerifiedRDD[Any]":
        memory = self._plan.engine.memory
        shuffled = self.partitionBy(numPartitions, partitionFunc)
        return shuffled._each(lambda pairs: merging.group(pairs, memory))

    def repartitionAndSortWithinPartitions(
        self,
        numPartitions: int | None = None,
        partitionFunc: Function = portable_hash,
        ascending: bool = True,
        keyfunc: Function = lambda key: key,
    ) -> "VerifiedRDD[Any]":
        memory = self._plan.engine.memory
        return self.partitionBy(numPartitions, partitionFunc)._each(
            lambda pairs: merging.sort(pairs, lambda pair: keyfunc(pair[0]), not ascending, memory)
        )

    def sortByKey(
        self,
        ascending: bool | None = True,
        numPartitions: int | None = None,
        keyfunc: Function = lambda key: key,
    ) -> "VerifiedRDD[Any]":
        reducers = self._reducers(numPartitions)
        ranges = Ranges([], keyfunc, bool(ascending))
        if reducers > 1:
            size = math.ceil(_SAMPLES_PER_RANGE * reducers / max(1, self._plan.size))
            _, sample = self._survey(lambda pairs: sample_keys(pairs, size))
            if not sample:
                return self
            ranges = Ranges.of(sample, reducers, keyfunc, bool(ascending))
        return self.repartitionAndSortWithinPartitions(reducers, ranges, bool(ascending), keyfunc)

    # Actions

    def collect(self) -> list[T]:
        job, stage = self._action(self._plan)
        return job.results(stage, stage.all)

    def take(self, num: int) -> list[T]:
        job, stage = self._action(self._plan.then(lambda _, records: islice(records, num)))
        records: list[T] = []
        scanned = 0
        while len(records) < num and scanned < len(stage.all):
            enough = math.ceil(1.5 * num * scanned / len(records)) if records else math.inf
            scanned = int(max(scanned + 1, min(enough, 5 * scanned)))
            records = job.results(stage, stage.all[:scanned])
        return records[:num]

    def toLocalIterator(self, prefetchPartitions: bool = False) -> Iterator[T]:
        job, stage = self._action(self._plan)

        def records() -> Iterator[T]:
            step = 2 if prefetchPartitions else 1
            for start in stage.all[::step]:
                partitions = stage.all[start : start + step]
                yield from job.results(stage, partitions)
                stage.drop_blocks(partitions)

        return records()

    def lookup(self, key: Any) -> list[Any]:
        values = self._plan.then(lambda _, pairs: (pair[1] for pair in pairs if pair[0] == key))
        job, stage = self._action(values)
        if self.partitioner is None:
            return job.results(stage, stage.all)
        # The driver's own hash of a string is not the executors'.
        keys = VerifiedRDD[Any](self._plan_of(self.ctx.parallelize([key], 1)))
        (hashed,) = keys.map(_placement(self.partitioner)).collect()
        return job.results(stage, [hashed % self.partitioner.numPartitions])

    def foreach(self, f: Function) -> None:
        self.foreachPartition(lambda records: (f(record) for record in records))

    def foreachPartition(self, f: Function) -> None:
        def run(_: int, records: Iterable[Any]) -> list[Any]:
            if isinstance(lazy := f(records), Iterable):
                for _ in lazy:
                    pass
            return []

        job, stage = self._action(self._plan.sealed(call_site()).then(run), once=True)
        job.results(stage, stage.all)

    def saveAsTextFile(
        self, path: "str | os.PathLike[str]", compressionCodecClass: str | None = None
    ) -> None:
        save_text(self._plan, call_site(), path, compressionCodecClass)

    def sumApprox(self, timeout: int, confidence: float = 0.95) -> BoundedFloat:
        """The exact sum, however long it takes: which tasks finish in time is not repeatable."""
        total = float(self._each(iter).sum())
        return BoundedFloat(total, 1.0, total, total)

    def meanApprox(self, timeout: int, confidence: float = 0.95) -> BoundedFloat:
        """The exact mean, however long it takes."""
        mean = self.map(float).mean()  # type: ignore[arg-type]
        return BoundedFloat(mean, 1.0, mean, mean)

    def countApproxDistinct(self, relativeSD: float = 0.05) -> int:
        """Estimate from the k smallest hashes. Exact below k."""
        if relativeSD < 0.000017:
            raise ValueError("relativeSD should be greater than 0.000017")
        k = 2 + math.ceil(4 / relativeSD**2)
        hashes = sorted(set(self._each(lambda part: hashing.smallest_hashes(part, k)).collect()))
        return len(hashes) if len(hashes) < k else round((k - 1) * 2**64 / hashes[k - 1])

    # Caching

    def persist(self, storageLevel: StorageLevel = StorageLevel.MEMORY_ONLY) -> "VerifiedRDD[T]":
        """Keep the verified blocks, on the executors' disks whatever the level."""
        self._label.persist(storageLevel)
        self._keep()
        return self

    def unpersist(self, blocking: bool = False) -> "VerifiedRDD[T]":
        if self._cache:
            self._cache.clear(blocking=blocking)
        self._label.unpersist()
        self.is_cached = False
        self._plan, self._cache = self._uncached, None
        return self

    def localCheckpoint(self) -> None:
        """Like `persist`. The lineage stays, so that a conviction can reopen it."""
        self._keep()
        self._is_local_checkpoint = True

    def cleanShuffleDependencies(self, blocking: bool = False) -> None:
        for stage in ancestors(self._uncached.inputs):
            if stage.is_shuffle:
                stage.clear(blocking=blocking)

    # Description

    @property
    def partitioner(self) -> Partitioner | None:  # type: ignore[override]
        partitioner: Partitioner | None = self._plan.partitioner
        return partitioner

    def getNumPartitions(self) -> int:
        return self._plan.size

    def getStorageLevel(self) -> StorageLevel:
        return self._label.getStorageLevel()

    def isCheckpointed(self) -> bool:
        return self._is_local_checkpoint and self._cache is not None and not self._cache.is_new

    def isLocallyCheckpointed(self) -> bool:
        return self._is_local_checkpoint

    def getCheckpointFile(self) -> None:
        return None

    def getResourceProfile(self) -> None:
        return None

    def id(self) -> int:
        return self._label.id()

    def name(self) -> str | None:
        return self._label.name()

    def setName(self, name: str) -> "VerifiedRDD[T]":
        self._label.setName(name)
        return self

    def toDebugString(self) -> bytes:
        """The plain lineage of each stage, last stage first."""
        parts = [repr(self).encode(), self._plan.as_plain(self.ctx.serializer).toDebugString()]
        for stage in reversed(ancestors(self._plan.inputs)):
            parts += [f"+- verified {stage.name}".encode(), stage.tasks.toDebugString()]
        return b"\n".join(parts)

    def __repr__(self) -> str:
        return f"{self.name() or ''} VerifiedRDD[{self.id()}]".lstrip()

    # Helpers

    @cached_property
    def _label(self) -> RDD[Any]:
        """An empty RDD on which Spark keeps our id, name and storage level."""
        label: RDD[Any] = self.ctx.emptyRDD()
        return label

    def _keep(self) -> None:
        self.is_cached = True
        if not self._cache:
            self._cache = self._plan.to_shuffle(call_site(), None, self.partitioner)
            self._plan = Plan.reading(self._plan.engine, self._cache, self.partitioner)

    def _each(self, function: Function) -> "VerifiedRDD[Any]":
        return self.mapPartitionsWithIndex(lambda _, records: function(records), True)

    def _plan_of(self, other: RDD[Any]) -> Plan:
        if not isinstance(other, RDD):
            raise TypeError(f"Expected an RDD, not {type(other).__name__}")
        if other.ctx is not self.ctx:
            raise UnverifiableInputError("The two RDDs belong to different SparkContexts.")
        if isinstance(other, VerifiedRDD):
            return other._plan
        return Plan.of_plain(self._plan.engine, other, checked=True)

    def _reducers(self, requested: int | None) -> int:
        if requested is None:
            return max(1, self._defaultReducePartitions())
        _require_partitions(requested)
        return requested

    def _shuffle(self, reducers: int, partitioner: Partitioner | None) -> "VerifiedRDD[Any]":
        engine = self._plan.engine
        buckets = Buckets(reducers, partitioner and _placement(partitioner), engine.memory // 4)
        stage = self._plan.to_shuffle(call_site(), buckets, partitioner)
        return VerifiedRDD(Plan.reading(engine, stage, partitioner))

    def _action(self, plan: Plan, *, once: bool = False) -> tuple[Job, Stage]:
        name = call_site()
        return Job(plan.engine, name), plan.to_driver(name, once=once)

    def _survey(self, function: Function) -> tuple[Stage, list[Any]]:
        """An extra pass that an operation needs. Accumulators count the real pass alone."""
        job, stage = self._action(self._each(function)._plan)
        stage.counts_accumulators = False
        return stage, job.results(stage, stage.all, release=False)


def _placement(partitioner: Partitioner) -> Callable[[Any], int]:
    function = partitioner.partitionFunc
    return hashing.stable_hash if function is portable_hash else function


def _batches_of(size: int) -> BatchedSerializer:
    return BatchedSerializer(CPickleSerializer(), size)


def _require_partitions(number: int) -> None:
    if not number > 0:
        raise ValueError("Number of partitions must be positive.")
