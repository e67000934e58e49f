"""Faults that chosen executors commit on purpose, for tests and the demo."""

import os
import random
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from numbers import Number
from pathlib import Path
from typing import Any, Literal

Kind = Literal[
    "drop", "alter", "duplicate", "crash", "hang", "corrupt_block", "withhold_block", "repeat_block"
]
Style = Literal["alone", "colluding", "strategic"]
Stages = Literal["all", "map", "reduce"]

_RECORDS_PER_LIE = 50
_RENDEZVOUS_SECONDS = 0.3


def executor_id() -> str:
    """Standalone and local clusters name an executor's working directory after it."""
    return Path.cwd().name


@dataclass(frozen=True)
class Fault:
    """See `vaws_spark.testing.Faults.inject` for the fields."""

    kind: Kind
    executors: frozenset[str]
    probability: float = 1.0
    style: Style = "alone"
    stages: Stages = "all"
    seed: int = 0
    rendezvous: str = ""  # a directory where strategic liars look for each other

    def __call__(self, partition: int, records: Iterable[Any]) -> Iterable[Any]:
        """Misbehave at one step of any job: `rdd.mapPartitionsWithIndex(fault)`."""
        return self.on_records("", partition, records)

    def targets(self, *, reads_shuffle: bool) -> bool:
        return self.stages in ("all", "reduce" if reads_shuffle else "map")

    def on_records(self, stage: str, partition: int, records: Iterable[Any]) -> Iterable[Any]:
        if self.kind.endswith("_block") or not (dice := self._strikes(stage, partition)):
            return records
        self._break_down()
        records = list(records)
        count = -(-len(records) // _RECORDS_PER_LIE)
        for victim in sorted(dice.sample(range(len(records)), count), reverse=True):
            record = records[victim]
            copies = [record, record] if self.kind == "duplicate" else []
            records[victim : victim + 1] = (
                [_alter(record, dice)] if self.kind == "alter" else copies
            )
        return records

    def on_frames(self, stage: str, partition: int, frames: Iterator[bytes]) -> Iterator[bytes]:
        """Tamper with the first block, after it went into the digest."""
        if self.kind.endswith("_block") and self._strikes(stage, partition):
            for frame in frames:
                if self.kind == "corrupt_block":
                    yield frame[:-1] + bytes([frame[-1] ^ 1])
                elif self.kind == "repeat_block":
                    yield from (frame, frame)
                break
        yield from frames

    def on_rows(self, stage: str, partition: int) -> Iterator[bytes]:
        """Rows stay in the JVM, so this tells `cluster/java/sql/Saboteur.java` what to do."""
        if dice := self._strikes(stage, partition):
            self._break_down()
            yield f"{self.kind} {dice.getrandbits(30)}".encode()

    def _break_down(self) -> None:
        if self.kind == "crash":
            os._exit(1)
        while self.kind == "hang":
            time.sleep(1)

    def _strikes(self, stage: str, partition: int) -> random.Random | None:
        """The dice to misbehave with, which accomplices share, or None to behave."""
        if executor_id() not in self.executors:
            return None
        task = f"{self.seed} {stage} {partition}"
        dice = random.Random(None if self.style == "alone" else task)
        if dice.random() >= self.probability:
            return None
        return dice if self.style != "strategic" or self._meets_accomplice(task) else None

    def _meets_accomplice(self, task: str) -> bool:
        """Wait a moment for an accomplice that has the same task and has not answered yet."""
        meeting = Path(self.rendezvous, task.encode().hex()[-200:])
        meeting.mkdir(exist_ok=True)
        (waiting := meeting / executor_id()).touch()
        time.sleep(_RENDEZVOUS_SECONDS)
        if len(list(meeting.iterdir())) > 1:
            return True
        waiting.unlink()
        return False


def _alter(record: Any, dice: random.Random) -> Any:
    """A different value of the same shape. A pair keeps its key."""
    if isinstance(record, bool):
        return not record
    if isinstance(record, Number):
        return record + dice.randint(1, 1000)  # type: ignore[operator]
    if isinstance(record, (str, bytes)):
        noise = f"{dice.randint(1, 1000)}"
        return record + noise if isinstance(record, str) else record + noise.encode()
    if type(record) in (tuple, list) and record:
        return type(record)([*record[:-1], _alter(record[-1], dice)])
    return dice.random() if record is None else None
