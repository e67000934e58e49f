"""What the driver asks of one execution of a task. It arrives in Spark's local properties."""

import base64
import pickle
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pyspark import TaskContext

from vaws_spark.worker.codec import Encoder
from vaws_spark.worker.sabotage import Fault


@dataclass(frozen=True)
class StageContext:
    """The part that is the same for every execution in a stage."""

    name: str
    reads_shuffle: bool
    driver_classes: frozenset[str]
    faults: tuple[Fault, ...]

    @property
    def own_faults(self) -> list[Fault]:
        return [fault for fault in self.faults if fault.targets(reads_shuffle=self.reads_shuffle)]

    def to_property(self) -> str:
        return base64.b64encode(pickle.dumps(self)).decode()


@dataclass(frozen=True)
class Flags:
    keep: bool  # send the blocks on, not only their digest
    canonical: bool
    evidence: bool  # sketch the records, so that the driver can show which differ
    process: int = 0  # a digit: which of the executor's Python processes to use
    floats: bool = False  # show the driver the blocks, and where their floats are

    def to_property(self) -> str:
        letters = "k" * self.keep + "c" * self.canonical + "e" * self.evidence + "f" * self.floats
        return f"{self.process}{letters}"


def current() -> tuple[StageContext, Flags]:
    task: Any = TaskContext.get()
    flags = task.getLocalProperty("vaws.flags")
    stage = pickle.loads(base64.b64decode(task.getLocalProperty("vaws.context")))
    return stage, Flags("k" in flags, "c" in flags, "e" in flags, floats="f" in flags)


def decide_faults(_: int, __: Any) -> Iterator[bytes]:
    """What a SQL task runs first, while faults are injected."""
    task: Any = TaskContext.get()
    stage = current()[0]
    for fault in stage.own_faults:
        yield from fault.on_rows(stage.name, task.partitionId())


def encoder(*, canonical: bool, lifts_floats: bool = False) -> Encoder:
    classes = current()[0].driver_classes
    return Encoder(canonical=canonical, driver_classes=classes, lifts_floats=lifts_floats)
