"""Where the blocks of a stage go."""

import weakref
from collections.abc import Collection, Mapping
from functools import partial
from typing import Any

from pyspark import cloudpickle

from vaws_spark.cluster.board import Ending
from vaws_spark.replication.engine import Engine
from vaws_spark.replication.outcome import Outcome
from vaws_spark.trust.case import Case
from vaws_spark.worker.blocks import DIGEST_BYTES, check
from vaws_spark.worker.task import REPORT_FRAME, Seal


class Sink:
    """Blocks stay where the task wrote them, and are known by the task's id."""

    buckets = 1

    def __init__(self, destination: Any) -> None:
        self.destination = destination

    def receive(self, partition: int, outcome: Outcome, ending: Ending) -> Any:
        """Return a handle on the blocks of an execution, or None if they are plainly bad."""
        return int(ending.text)

    def publish(self, sealed: Collection[Case], unsealed: Collection[Case]) -> None:
        """Take in what a run of the stage achieved."""

    def lost(self) -> list[int]:
        """The partitions whose blocks have gone since the last call."""
        return []

    def clear(self, *, blocking: bool) -> None:
        """Delete the blocks. They are rebuilt if they are needed again."""


class ToDriver(Sink):
    """The handle is the list of blocks itself."""

    def __init__(self) -> None:
        super().__init__(None)

    def receive(self, partition: int, outcome: Outcome, ending: Ending) -> Any:
        frames = (frame for frame in ending.frames if frame.startswith(b"B"))
        blocks, missing = check(frames, {partition: outcome.root}, 0, hold=lambda block: block)
        return None if missing else blocks


class ToInbox(Sink):
    """Rows, which stay in the driver's JVM. The destination is a `java/sql/Inbox.java`."""

    def __init__(self, destination: Any) -> None:
        super().__init__(destination)
        self.promises: dict[int, Outcome | None] = {}  # what each task's files will read back as

    def receive(self, partition: int, outcome: Outcome, ending: Ending) -> Any:
        task = int(ending.text)
        if promise := [REPORT_FRAME + f[1:] for f in ending.frames if f.startswith(b"P")]:
            promised = Ending(frames=promise)
            self.promises[task] = Outcome.read(outcome.executor, promised, canonical=False)
        return task if self.destination.check(task, partition, outcome.root) else None


class ToShuffle(Sink):
    """Spark's shuffle files, which are deleted once nothing refers to the stage."""

    def __init__(self, engine: Engine, mappers: int, buckets: int | None, layout: Any) -> None:
        """With `buckets` None, partitions stay as they are."""
        super().__init__(engine.bridge.scheduler.shuffle(mappers, buckets or 1))
        self.shuffle_id: int = self.destination.id()
        self._lock = engine.lock
        self.narrow, self.buckets = buckets is None, buckets or 1
        self.classes: Mapping[str, type] = {}  # those that blocks may name
        self.blocks = self.destination.reader(self.narrow, layout)
        self.reader = engine.bridge.bytes_rdd(self.blocks)
        self._memory = engine.memory // 8
        self._roots = bytearray(mappers * DIGEST_BYTES)
        self._classes_used: set[str] = set()
        self._published: dict[int, int] = {}  # mapper -> task
        self._expect()
        weakref.finalize(self, engine.chores.append, partial(self.destination.delete, False))

    def publish(self, sealed: Collection[Case], unsealed: Collection[Case]) -> None:
        choices = []
        for case in sealed:
            outcome: Outcome = case.votes[0].detail
            start = case.partition * DIGEST_BYTES
            self._roots[start : start + DIGEST_BYTES] = outcome.root
            self._classes_used.update(outcome.classes)
            for _, task in case.copies.values():
                if self._published.get(case.partition) != task:
                    self._published[case.partition] = task
                    choices.append(f"{case.partition} {task}")
        for case in unsealed:  # the JVM forgets the outputs that are not published now
            task = self._published.get(case.partition)
            case.copies = {d: copy for d, copy in case.copies.items() if copy.handle == task}
        self.destination.publish(";".join(choices))
        self._expect()

    def lost(self) -> list[int]:
        if self.destination.available() >= len(self._published):
            return []
        missing = map(int, self.destination.missing().split())
        return [mapper for mapper in missing if self._published.pop(mapper, None) is not None]

    def clear(self, *, blocking: bool) -> None:
        with self._lock:
            self.destination.clear(blocking)
            self.shuffle_id = self.destination.id()
            self._expect()

    def _expect(self) -> None:
        classes = [self.classes[name] for name in self._classes_used & self.classes.keys()]
        seal = Seal(self.shuffle_id, self.narrow, self._memory, classes)
        self.blocks.expect(cloudpickle.dumps(seal), self._roots)
