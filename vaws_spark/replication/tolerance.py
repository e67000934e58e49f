"""Answers that may differ a little in their floats, and in nothing else."""

import math
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from numbers import Real

import numpy as np
from numpy.typing import NDArray

from vaws_spark.errors import ConfigurationError
from vaws_spark.replication.outcome import Outcome
from vaws_spark.trust.case import Answer
from vaws_spark.worker.blocks import Sealer, parse_frame
from vaws_spark.worker.floats import SHOWN_FRAME, SHOWN_HEADER

_LOOSEST = 0.1


@dataclass(frozen=True)
class Tolerance:
    """Two floats are within it if `math.isclose` says so, or if both are NaN."""

    rel_tol: float = 0
    abs_tol: float = 0

    def __post_init__(self) -> None:
        for name, value, most in (
            ("rel_tol", self.rel_tol, _LOOSEST),
            ("abs_tol", self.abs_tol, 1e300),
        ):
            if not isinstance(value, Real) or isinstance(value, bool) or not 0 <= value <= most:
                raise ConfigurationError(
                    f"{name} must be a number from 0 to {most:g}, such as 1e-9, not {value!r}."
                )

    def __bool__(self) -> bool:
        return bool(self.rel_tol or self.abs_tol)

    def __or__(self, other: "Tolerance") -> "Tolerance":
        return Tolerance(max(self.rel_tol, other.rel_tol), max(self.abs_tol, other.abs_tol))

    def __str__(self) -> str:
        return f"rel_tol={float(self.rel_tol):g}" + f", abs_tol={float(self.abs_tol):g}" * bool(
            self.abs_tol
        )

    def distance(self, these: NDArray[np.float64], those: NDArray[np.float64]) -> float:
        """The largest difference, in tolerances."""
        differing = (these != those) & ~(np.isnan(these) & np.isnan(those))
        these, those = these[differing], those[differing]
        with np.errstate(all="ignore"):
            scale = np.maximum(abs(these), abs(those))
            allowed = np.maximum(float(self.rel_tol) * scale, float(self.abs_tol))
            largest = float(np.max(abs(these - those) / allowed, initial=0))
        return math.inf if math.isnan(largest) else largest


EXACT = Tolerance()


class Floats:
    """The floats of an answer, and a digest of all the rest of it."""

    def __init__(self, tolerance: Tolerance, rest: bytes, values: NDArray[np.float64]) -> None:
        self._tolerance, self._rest, self._values = tolerance, rest, values
        self._identity = sha256(rest + sha256(values.data).digest()).digest()
        self._distances: dict[bytes, float] = {}  # a dispute asks again and again

    def distance(self, other: "Floats") -> float:
        if self._rest != other._rest:
            return math.inf
        if other._identity not in self._distances:
            self._distances[other._identity] = self._tolerance.distance(self._values, other._values)
        return self._distances[other._identity]


def comparable(
    outcome: Outcome, frames: Sequence[bytes], tolerance: Tolerance, partition: int, buckets: int
) -> Answer | None:
    """The answer with its floats. None unless they are those of the blocks that it reports."""
    shown = [frame for frame in frames if frame.startswith(SHOWN_FRAME)]
    if not shown:
        return outcome.answer
    facts = outcome.records, outcome.classes, outcome.feeder_updates, outcome.sizes
    rest = sha256(repr(facts).encode())
    values: list[NDArray[np.float64]] = []
    updates: list[memoryview] = []

    def blocks() -> Iterator[tuple[int, memoryview]]:
        for frame in shown:
            _, doubles, singles = SHOWN_HEADER.unpack_from(frame)
            offsets = np.frombuffer(frame, "<u4", doubles + singles, SHOWN_HEADER.size)
            header_end = SHOWN_HEADER.size + offsets.nbytes
            bucket, block = parse_frame(memoryview(frame)[header_end:])
            blanked = bytearray(block)
            values.append(_take(blanked, offsets[:doubles], "<f8"))
            values.append(_take(blanked, offsets[doubles:], "<f4"))
            rest.update(
                f"{bucket} {header_end} {len(block)}".encode() + frame[:header_end] + blanked
            )
            if bucket is None:
                updates.append(block)
            else:
                yield bucket, block

    sealer = Sealer(partition, buckets)
    try:
        for _ in sealer.frames(blocks()):
            pass
    except (ValueError, IndexError, struct.error):
        return None
    if sealer.root != outcome.root or tuple(updates) != outcome.own_updates:
        return None
    floats = np.concatenate(values)
    if not floats.size:
        return outcome.answer
    digest = sha256(outcome.answer.digest + rest.digest()).digest()
    return Answer(digest, canonical=True, values=Floats(tolerance, rest.digest(), floats))


def _take(block: bytearray, offsets: NDArray[np.uint32], dtype: str) -> NDArray[np.float64]:
    """Read the floats at these offsets, and leave zeros."""
    starts = max(0, len(block) - np.dtype(dtype).itemsize + 1)
    at_each_byte = np.ndarray((starts,), dtype, block, strides=(1,))
    with np.errstate(invalid="ignore"):
        values = at_each_byte[offsets].astype(np.float64)
    at_each_byte[offsets] = 0
    return values
