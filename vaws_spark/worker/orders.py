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

    def to_property(self) -> str:
        return str(self.process) + "k" * self.keep + "c" * self.canonical + "e" * self.evidence


def current() -> tuple[StageContext, Flags]:
    task: Any = TaskContext.get()
    flags = task.getLocalProperty("vaws.flags")
    stage = pickle.loads(base64.b64decode(task.getLocalProperty("vaws.context")))
    return stage, Flags(keep="k" in flags, canonical="c" in flags, evidence="e" in flags)


def decide_faults(_: int, __: Any) -> Iterator[bytes]:
    """What a SQL task runs first, while faults are injected."""
    task: Any = TaskContext.get()
    stage = current()[0]
    for fault in stage.own_faults:
        yield from fault.on_rows(stage.name, task.partitionId())


def encoder(*, canonical: bool) -> Encoder:
    return Encoder(canonical=canonical, driver_classes=current()[0].driver_classes)
