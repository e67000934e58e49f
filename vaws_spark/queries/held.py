"""Rows that are sealed on the executors, for later queries to read: caches, and `vaws.once`."""

import threading
import uuid
from dataclasses import dataclass

from pyspark.sql import DataFrame

from vaws_spark.errors import SourceChangedError
from vaws_spark.queries.jvm import Workbench
from vaws_spark.queries.query import Query, is_current
from vaws_spark.replication.job import Job
from vaws_spark.replication.plan import Plan
from vaws_spark.replication.sinks import ToShuffle
from vaws_spark.replication.stage import Stage
from vaws_spark.replication.tolerance import EXACT, Tolerance


@dataclass(frozen=True)
class Basis:
    """What goes with a plan: the sealed rows that it reads, to keep them alive, and a tolerance."""

    held: frozenset["Held"] = frozenset()
    tolerance: Tolerance = EXACT

    def __or__(self, other: "Basis") -> "Basis":
        return Basis(self.held | other.held, self.tolerance | other.tolerance)


class Held:
    """`stand_in` is a leaf with the same columns. Only a `Query` can run a plan that has it."""

    def __init__(
        self,
        bench: Workbench,
        frame: DataFrame,
        action: str,
        rests_on: Basis | Plan | None,
        *,
        once: bool = False,
        name: str = "",
    ) -> None:
        """`frame` rests on sealed rows or a verified RDD. With None, plain Spark computes it."""
        self.name = name = name or f"held {uuid.uuid4()}"
        self.stand_in = bench.reading(frame, None, name)
        bench.held[name] = self
        self._bench, self._frame, self._action = bench, frame, action
        self._rests_on, self._once = rests_on, once
        self._lock = threading.Lock()
        self._query: Query | None = None
        self._stage: Stage | None = None

    @property
    def basis(self) -> Basis:
        """That of `stand_in`."""
        return Basis(frozenset([self]), (self._rests_on or Basis()).tolerance)

    def stage(self, job: Job) -> Stage:
        """Compute the rows, unless they are there. Call it within `replanning`."""
        with self._lock:
            stage = self._stage
            if stage and stage.once and stage.released and not is_current(stage):
                raise SourceChangedError(
                    f"The input of {stage.name} changed, after a conviction, when its rows had "
                    "already been used. Create the DataFrame again."
                )
            if not stage or not is_current(stage):
                stage = self._stage = self._build(job)
        with job.settled(stage, stage.all):
            return stage

    def clear(self, *, blocking: bool) -> None:
        with self._lock:
            if self._stage:
                self._stage.clear(blocking=blocking)

    def _build(self, job: Job) -> Stage:
        bench = self._bench
        if isinstance(rests_on := self._rests_on, Basis):
            self._query = self._query or Query(
                bench, self._frame, self._action, "sealed", {}, rests_on.tolerance, self.name
            )
            return self._query.last_stage(job, once=self._once)
        nothing, tolerance = self._frame.sparkSession.range(0), self.basis.tolerance
        query = Query(bench, nothing, self._action, tolerance=tolerance)
        rows = bench.java.unchecked(query.java, self._frame._jdf)
        sink = ToShuffle(bench.engine, rows.getNumPartitions(), None, None)
        if rests_on is None:
            return query.new_stage("all", rows, {}, sink, once=True)
        return query.new_stage("all", rows, rests_on.inputs, sink, sources=rests_on.sources)
