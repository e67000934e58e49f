"""What a Python worker runs for a verified stage."""

import gc
import json
import pickle
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pyspark import accumulators

from vaws_spark.worker import evidence, floats, orders
from vaws_spark.worker.blocks import BadBlocks, check, is_receipt, split_digests
from vaws_spark.worker.codec import Encoder, decode
from vaws_spark.worker.outputs import Output, Summary
from vaws_spark.worker.spill import Scratch

Compute = Callable[[int, Iterable[Any]], Iterable[Any]]

UPDATES_FRAME, REPORT_FRAME = b"U", b"R"

_classes_in_use: set[type] = set()  # cloudpickle's own table holds them only weakly


@dataclass(frozen=True)
class Task:
    """Computes a partition. Yields its block frames, its accumulator updates and a JSON report."""

    steps: Sequence[Compute]
    output: Output
    drain: bool  # read all input, so that the workers that feed us finish, and report, every time

    def __call__(self, partition: int, inputs: Iterable[Any]) -> Iterator[bytes]:
        stage, flags = orders.current()
        encoder = orders.encoder(canonical=flags.canonical, lifts_floats=flags.floats)
        faults = stage.own_faults
        summary = Summary(sketch={} if flags.evidence else None)
        with _rare_garbage_collection():
            records = _run(self.steps, partition, inputs)
            for fault in faults:
                records = fault.on_records(stage.name, partition, records)
            frames = self.output.frames(partition, records, encoder, summary)
            if flags.floats:
                frames = _also_shown(frames)
            for fault in faults:
                frames = fault.on_frames(stage.name, partition, frames)
            yield from (f for f in frames if flags.keep or f.startswith(floats.SHOWN_FRAME))
            if self.drain:
                deque(inputs, 0)

        registry = accumulators._accumulatorRegistry
        if updates := [(aid, registry.pop(aid)._value) for aid in sorted(registry)]:
            block = encoder.encode(updates)
            if summary.sketch is not None:
                evidence.add((("accumulator", *each) for each in decode(block)), summary.sketch)
            frames = iter([UPDATES_FRAME + block])
            yield from _also_shown(frames) if flags.floats else frames
        report = {
            "root": summary.root.hex(),
            "records": summary.records,
            "exact": encoder.exact,
            "classes": sorted(encoder.classes_used),
            "sketch": summary.sketch,
        }
        yield REPORT_FRAME + json.dumps(report).encode()


@dataclass(frozen=True)
class Feeder:
    """Computes one input of a union, zip, cartesian or coalesce, in a worker of its own.

    Spark carries this worker's accumulator updates to the driver, where they join the answer.
    """

    steps: Sequence[Compute]

    def __call__(self, partition: int, inputs: Iterable[Any]) -> Iterator[Any]:
        yield from _run(self.steps, partition, inputs)
        for accumulator in accumulators._accumulatorRegistry.values():
            accumulator._value = _Encoded(orders.encoder(canonical=True), accumulator._value)


def _also_shown(frames: Iterable[bytes]) -> Iterator[bytes]:
    for frame in frames:
        yield frame
        if not is_receipt(frame):
            yield floats.shown(frame)


def _run(steps: Sequence[Compute], partition: int, records: Iterable[Any]) -> Iterable[Any]:
    for step in steps:
        records = step(partition, records)
    return records


class _Encoded:
    """Pickles to the same bytes for equal values, and unpickles as the value."""

    def __init__(self, encoder: Encoder, value: Any) -> None:
        self._block = encoder.encode([value])

    def __reduce__(self) -> tuple[Any, ...]:
        return _decode_one, (self._block,)


def _decode_one(block: bytes) -> Any:
    return decode(block)[0]


@dataclass(frozen=True)
class Seal:
    """The first frame that `Blocks.java` yields. The mappers' roots are the second."""

    shuffle_id: int
    narrow: bool
    memory: int
    classes: list[type]  # unpickling them is what lets blocks refer to them by id


def read_sealed(partition: int, frames: Iterable[bytes]) -> Iterator[Any]:
    """Check all of a partition's blocks, and only then yield their records, in mapper order."""
    frames = iter(frames)
    seal: Seal = pickle.loads(next(frames))
    roots = dict(enumerate(split_digests(next(frames)), partition if seal.narrow else 0))
    scratch = Scratch(seal.memory)
    _classes_in_use.update(seal.classes)
    extents, missing = check(frames, roots, 0 if seal.narrow else partition, scratch.write)
    if missing:
        raise BadBlocks(seal.shuffle_id, missing)
    return scratch.records(extents)


@contextmanager
def _rare_garbage_collection() -> Iterator[None]:
    """By default Python rescans a growing table of records again and again."""
    thresholds = gc.get_threshold()
    gc.set_threshold(50_000, *thresholds[1:])
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
