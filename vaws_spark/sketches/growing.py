"""What the plain and the counting Bloom filter share: parts, lookups and growth."""

import itertools
import math
from collections.abc import Iterator
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from vaws_spark.errors import ConfigurationError
from vaws_spark.sketches import kernels
from vaws_spark.sketches.bits import Hashes, Mask
from vaws_spark.sketches.keys import Hashed, Keys, hashed, is_frame, is_single
from vaws_spark.sketches.parts import Part
from vaws_spark.sketches.stored import Header, Stored

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

LEAST_RATE = 1e-9  # keys are told apart by 64 bits
_GROWTH = 2  # a new part holds this many times as much as all the others

F = TypeVar("F", bound="GrowingFilter")


class GrowingFilter(Stored):
    _counts = False

    def __init__(self, error_rate: float = 0.01, *, capacity: int = 1000, seed: int = 0) -> None:
        """
        error_rate
            The most false positives, as a share of lookups of absent keys, at any size.
        capacity
            The least that the first part holds. A larger first `add` sizes it exactly.
        seed
            Filters with different seeds err on different keys.
        """
        if not isinstance(error_rate, (int, float)) or not LEAST_RATE <= error_rate < 1:
            raise ConfigurationError(
                f"error_rate is {error_rate!r}, but must be at least {LEAST_RATE} and below 1."
            )
        self.error_rate = float(error_rate)
        self._capacity = whole("capacity", capacity, 1)
        self._seed = whole("seed", seed, 0, 2**32 - 1)
        self._parts: list[Part] = []  # oldest first
        self._kinds: set[str] = set()

    def contains(self, keys: Keys) -> Any:
        """Whether each key may have been added. A key that was is never denied.

        One key gives a bool, an Arrow column gives an Arrow array, and any other column gives a
        NumPy mask. A null key gives null, or in a mask, false.
        """
        given = hashed(keys)
        return given.answer(self._holds(given.hashes))

    def __contains__(self, key: object) -> bool:
        if not is_single(key):
            raise ConfigurationError("`in` takes one key. For a column, call contains(keys).")
        return bool(self.contains(key))

    def filter(self, frame: "DataFrame", column: str, *, invert: bool = False) -> "DataFrame":
        """The rows whose key may have been added or, with `invert`, certainly was not.

        Rows with a null key are in neither, as with `isin`.
        """
        from vaws_spark.sketches import frames

        parts = [(part.words, part.shape) for part in self._largest_first()]
        return frames.filtered(frame, column, parts, self._kinds, invert=invert)

    @property
    def false_positive_rate(self) -> float:
        """As it is now, worked out from the bits."""
        return 1 - math.prod(1 - part.rate() for part in self._parts)

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self._state()[1])

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__}: {self.nbytes:,} bytes in {len(self._parts)} parts, "
            f"{self.false_positive_rate:.2g} false positives of {self.error_rate:g} allowed>"
        )

    def _hashed(self, keys: Keys) -> Hashed:
        if not is_frame(keys):
            return hashed(keys)
        from vaws_spark.sketches import frames

        return frames.hashed(keys, distinct=not self._counts)

    def _note_kind(self, given: Hashed) -> None:
        if given.kind:
            self._kinds.add(given.kind)

    def _holds(self, hashes: Hashes) -> Mask:
        found = np.zeros(len(hashes), bool)
        for part in self._largest_first():
            kernels.probe(part.words, part.shape, hashes, found)
        return found

    def _new(self, hashes: Hashes) -> Hashes:
        """The distinct ones that no part claims, sorted. `np.unique` is several times slower."""
        ordered = hashes.copy()
        ordered.sort()
        return kernels.firsts(ordered, self._holds(ordered))

    def _largest_first(self) -> list[Part]:
        return sorted(self._parts, key=attrgetter("count"), reverse=True)

    def _open_part(self, waiting: int) -> Part:
        """The newest, or if that is full, a new one with room for all that is waiting."""
        if not self._parts or not self._parts[-1].room:
            taken = {part.level for part in self._parts}
            level = next(n for n in itertools.count() if n not in taken)
            # The parts' rates add up, and 1/2 + 1/6 + 1/12 + ... never reaches 1.
            rate = self.error_rate / ((level + 1) * (level + 2))
            held = sum(part.count for part in self._parts)
            part = Part.sized(max(waiting, self._capacity, _GROWTH * held), rate, self._seed, level)
            if self._counts:
                part.counters = np.zeros(64 * part.size, np.uint8)
            self._parts.append(part)
        return self._parts[-1]

    def _state(self) -> tuple[Header, list[NDArray[Any]]]:
        header = {
            "error_rate": self.error_rate,
            "capacity": self._capacity,
            "seed": self._seed,
            "kinds": sorted(self._kinds),
            "parts": [part.numbers for part in self._parts],
        }
        return header, [a for p in self._parts for a in (p.words, p.counters) if a is not None]

    @classmethod
    def _restore(cls: type[F], header: Header, arrays: Iterator[NDArray[Any]]) -> F:
        sketch = cls(header["error_rate"], capacity=header["capacity"], seed=header["seed"])
        sketch._kinds = set(header["kinds"])
        for numbers in header["parts"]:
            words, counters = next(arrays), next(arrays) if cls._counts else None
            sketch._parts.append(Part(words, **numbers, counters=counters))
        return sketch


def whole(name: str, value: Any, least: int, most: int = 2**62) -> int:
    if not isinstance(value, (int, np.integer)) or not least <= int(value) <= most:
        raise ConfigurationError(
            f"{name} is {value!r}, but must be a whole number from {least} to {most:,}."
        )
    return int(value)
