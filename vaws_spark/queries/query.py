"""Running a DataFrame's plan as verified stages, each built once its inputs are sealed."""

import json
import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from pyspark.sql import DataFrame

from vaws_spark.cluster.bridge import require_running
from vaws_spark.cluster.lineage import Lineage
from vaws_spark.errors import SupersededError, UnverifiableInputError
from vaws_spark.queries import operators
from vaws_spark.queries.jvm import Fragment, Kind, Workbench
from vaws_spark.queries.sizing import Sizing, bucket_bytes
from vaws_spark.replication.job import Job
from vaws_spark.replication.sinks import Sink, ToInbox, ToShuffle
from vaws_spark.replication.stage import Inputs, Partitions, Stage, ancestors
from vaws_spark.replication.tolerance import EXACT, Tolerance
from vaws_spark.storage.source import Source

T = TypeVar("T")

_SAMPLES_PER_RANGE = 100
_MOST_SAMPLES = 1_000_000


def replanning(attempt: Callable[[], T]) -> T:
    """Each new attempt keeps the stages that are still good. Only a dispute can cause one."""
    while True:
        with suppress(SupersededError):
            return attempt()


def is_current(stage: Stage) -> bool:
    return not any(earlier.superseded for earlier in ancestors([stage]))


class Query:
    """One plan and one snapshot. Call its methods within `replanning`."""

    def __init__(
        self,
        bench: Workbench,
        frame: DataFrame,
        action: str,
        kind: Kind = "result",
        settings: Mapping[str, str] = {},
        tolerance: Tolerance = EXACT,
        filling: str = "",
    ) -> None:
        """`filling` is the name of the sealed rows that it computes, if any."""
        require_running(bench.engine.bridge.sc)
        frame, _alive = bench.caches.applied_to(frame, filling) if bench.caches else (frame, [])
        self.java = bench.open(frame, settings)
        self._bench, self._frame, self._action, self._kind = bench, frame, action, kind
        self._tolerance, self._allows_spot_checks = tolerance, True
        classes, held, deltas, sizing = json.loads(self.java.sources())
        operators.require_known_file_lists(classes)
        self._sizing = Sizing(**sizing)
        self._held = {name: bench.held[name] for name in held}
        self._replays = {log: self._replay(log) for log in map(self.java.delta, range(deltas))}
        self._premises: list[Stage] = []  # the replays of Delta logs that the plan was made from
        self._fragments: list[Fragment] = []
        self._stages: dict[Fragment, Stage] = {}
        self._steady: set[Fragment] = set()
        self._locks: dict[Fragment, threading.Lock] = defaultdict(threading.Lock)
        self._snapshot: dict[str, str] = {}

    def fragments(self, job: Job, *, sized: bool = True) -> list[Fragment]:
        """The plan, inputs first. Unless `sized`, cached inputs are not computed to make it."""
        if not self._fragments or not all(map(is_current, self._premises)):
            self._premises = [self._read_log(job, *each) for each in self._replays.items()]
            for name, held in self._held.items() if sized else ():
                self.java.setHeldBytes(name, sum(_sizes(held.stage(job), 1)))
            fragments = self._bench.cut(self.java, self._kind)
            operators.require_safe(name for each in fragments for name in each.operators)
            self._fragments = fragments
        return self._fragments

    def last_stage(self, job: Job, *, once: bool = False, filing: Any = None) -> Stage:
        """Run all that comes before it, and return it."""
        return self._stage(job, self.fragments(job)[-1], once=once, filing=filing)

    def result(self, job: Job, *, release: bool = True) -> tuple[Stage, Any]:
        """The last stage, and its rows as a DataFrame in the driver's JVM."""
        stage, fragment = self.last_stage(job), self._fragments[-1]
        scanned = len(stage.all) if fragment.limit < 0 else 0
        while True:
            with job.settled(stage, partitions := stage.all[:scanned]):
                rows = sum(stage.outcome(partition).records for partition in partitions)
                if scanned >= len(stage.all) or rows >= fragment.limit:
                    if release:
                        job.release(stage, partitions)
                    return stage, self.local(stage, partitions)
            enough = math.ceil(1.5 * fragment.limit * scanned / rows) if rows else math.inf
            scanned = int(max(scanned + 1, min(enough, 5 * scanned)))

    def local(self, stage: Stage, partitions: Partitions) -> Any:
        self._bench.supply_rows(fragment := self._fragments[-1], stage, partitions)
        return fragment.java.local()

    def new_stage(
        self,
        step: str,
        rows: Any,
        inputs: Inputs,
        sink: Sink | None = None,
        *,
        once: bool = False,
        sources: Iterable[Source] | None = None,
    ) -> Stage:
        """`rows` is a `java/sql/Rows.java`. By default they go to the driver."""
        engine = self._bench.engine
        if engine.faults:
            rows.obey(self._bench.fault_decisions)
        tasks = engine.bridge.bytes_rdd(rows)
        if sources is None:
            sources = [] if once else [Source(Lineage(engine.bridge, tasks), self._snapshot)]
        name = f"stage {next(engine.stage_numbers)} ({step} of {self._action})"
        sink = sink or ToInbox(self._bench.java.inbox())
        stage = Stage(
            name, tasks, sink, inputs=inputs, sources=sources, once=once, tolerance=self._tolerance
        )
        stage.allows_spot_checks = self._allows_spot_checks
        return stage

    def _replay(self, log: Any) -> "Query":
        actions = DataFrame(log.actions(), self._frame.sparkSession)
        replay = Query(self._bench, actions, f"the Delta log for {self._action}")
        replay._allows_spot_checks = False  # one lie here could hide whole files
        return replay

    def _read_log(self, job: Job, log: Any, replay: "Query") -> Stage:
        stage, actions = replay.result(job, release=False)
        stage.baked_in = True
        if not log.supply(actions):
            raise UnverifiableInputError(
                "The log of a Delta table does not have the schema or the protocol that an "
                "executor reported when the table was opened. Run DeltaLog.clearCache() in the "
                "JVM, or start a new session."
            )
        return stage

    def _stage(
        self, job: Job, fragment: Fragment, *, once: bool = False, filing: Any = None
    ) -> Stage:
        stage = self._stages.get(fragment)
        if stage and is_current(stage):
            return stage
        if stage and stage.superseded and not stage.baked_in:
            self._steady.add(fragment)
        sources = [self._fragments[number - 1] for number in fragment.inputs]
        inputs = dict.fromkeys([*self._premises, *job.in_parallel(self._supply, sources)], False)
        bound = fragment.java.bind(self._bounds(fragment), fragment in self._steady)
        step = f"step {fragment.number}"
        rows = (
            self._ranges(job, fragment, bound, inputs)
            if fragment.kind == "range"
            else bound.tasks()
        )
        if filing:
            rows.fileWith(filing)
        sink = None
        if fragment.kind in ("shuffle", "range", "limit", "sealed"):
            buckets = None if fragment.kind == "sealed" else fragment.buckets
            sink = ToShuffle(self._bench.engine, bound.partitions(), buckets, None)
        stage = self.new_stage(step, rows, inputs, sink, once=once)
        stage.depends_on_memory = self._depends_on_memory(fragment)
        self._stages[fragment] = stage
        return stage

    def _depends_on_memory(self, fragment: Fragment) -> bool:
        return fragment.depends_on_memory and fragment not in self._steady

    def _supply(self, job: Job, fragment: Fragment) -> Stage:
        """Settle a fragment, and hand its output to the inlets that read it."""
        with self._locks[fragment]:
            if fragment.kind == "held":
                stage = self._held[fragment.held].stage(job)
            else:
                stage = self._stage(job, fragment)
            with job.settled(stage, stage.all):
                if isinstance(stage.sink, ToShuffle):
                    fragment.java.supplyBlocks(stage.sink.blocks)
                elif not stage.baked_in:
                    stage.baked_in = True
                    self._bench.supply_rows(fragment, stage, stage.all)
            return stage

    def _ranges(self, job: Job, fragment: Fragment, bound: Any, inputs: dict[Stage, bool]) -> Any:
        """Fix the bounds from a sample, which is verified too."""
        wanted = min(_SAMPLES_PER_RANGE * fragment.buckets, _MOST_SAMPLES)
        rows = bound.sampling(math.ceil(wanted / max(1, bound.partitions())))
        sample = self.new_stage(f"sample for step {fragment.number}", rows, dict(inputs))
        sample.counts_accumulators = False
        sample.depends_on_memory = self._depends_on_memory(fragment)
        self._stages[fragment] = sample  # so that the fragment is steadied if this is superseded
        try:
            with job.settled(sample, sample.all):
                sample.baked_in, inputs[sample] = True, False
                return bound.ranges(sample.sink.destination, sample.tasks_of(sample.all))
        finally:
            if not sample.superseded:
                del self._stages[fragment]

    def _bounds(self, fragment: Fragment) -> str:
        """Which buckets each partition reads, for each inlet. See `Fragment.bind` in the Java."""
        lines = []
        for group in fragment.groups:
            leaves = {leaf[0]: self._fragments[leaf[1] - 1] for leaf in group if leaf}
            inlets = {inlet: source for inlet, source in leaves.items() if source.kind != "held"}
            counts = {source.buckets for source in inlets.values() if source.resizable}
            shared = None
            if len(counts) == 1 and sum(s.resizable for s in inlets.values()) == len(group):
                sides = [_sizes(self._stages[s], s.buckets) for s in inlets.values()]
                shared = self._sizing.bounds([sum(sizes) for sizes in zip(*sides, strict=True)])
            for inlet, source in inlets.items():
                lines.append(" ".join(map(str, [inlet, *(shared or range(source.buckets + 1))])))
        return "\n".join(lines)


def _sizes(stage: Stage, buckets: int) -> list[int]:
    return bucket_bytes(list(stage.sizes.values()), buckets)
