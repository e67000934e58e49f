"""One Bloom filter of a fixed size. A growing filter is a list of them."""

import math
from dataclasses import dataclass, field, replace
from functools import lru_cache
from operator import attrgetter
from typing import Any

import numpy as np

from vaws_spark.errors import SketchError
from vaws_spark.sketches import kernels
from vaws_spark.sketches.bits import BITS_PER_LANE, Hashes, Mask, U, salts

_MOST_WORDS = 1 << 29  # 4 GiB
_MOST_LANES = 64
_BEST_LANE_RATE = 0.07  # where four bits in a word do the most for their space
_PARTITIONS = {1: 1, 2: 7, 3: 6, 4: 1}  # the ways for four draws to give so many distinct bits
_NUMBERS = "size", "lanes", "seed", "level", "capacity", "count", "folds"
_numbers_of = attrgetter(*_NUMBERS)


@dataclass(eq=False)
class Part:
    words: Hashes
    size: int  # in words, before any fold
    lanes: int
    seed: int
    level: int  # which share of the filter's rate it has
    capacity: int
    count: int = 0
    folds: int = 0
    counters: Any = None  # a byte for each bit, in a counting filter
    shape: Hashes = field(init=False)

    def __post_init__(self) -> None:
        numbers = _numbers_of(self)
        if not (
            {*map(type, numbers)} == {int}
            and min(numbers) >= 0
            and 0 < self.size <= _MOST_WORDS
            and 0 < self.lanes <= _MOST_LANES
            and self.folds < 32
            and self.words.dtype == U
            and len(self.words) == ((self.size - 1) >> self.folds) + 1
            and (self.counters is None or len(self.counters) == 64 * len(self.words))
        ):
            raise ValueError("the sizes of a part do not fit together")
        self.shape = np.array([self.size, self.folds, *_salts(self.seed, self.lanes)], U)

    @classmethod
    def sized(cls, capacity: int, rate: float, seed: int, level: int) -> "Part":
        lanes, load = _design(rate)
        # The spare room covers chance, which matters most to a small part.
        size = math.ceil((capacity + 2 * math.sqrt(capacity)) * lanes / load)
        if size > _MOST_WORDS:
            raise SketchError(
                f"A filter for {capacity:,} keys would take {size / 2**27:,.0f} GiB, and the limit "
                "is 4. Allow a higher error_rate, or divide the keys among several."
            )
        return cls(np.zeros(size, U), size, lanes, seed, level, capacity)

    @property
    def numbers(self) -> dict[str, int]:
        return dict(zip(_NUMBERS, _numbers_of(self), strict=True))

    @property
    def room(self) -> int:
        return max(0, self.capacity - self.count)

    def holds(self, hashes: Hashes) -> Mask:
        kernels.probe(self.words, self.shape, hashes, found := np.zeros(len(hashes), bool))
        return found

    def rate(self) -> float:
        """Of false positives, from the bits that are set."""
        return self._mean_fill(BITS_PER_LANE) ** self.lanes

    def recount(self) -> None:
        """Estimate the distinct keys from the bits that are set."""
        empty = max(1 - self._mean_fill(1), 1e-12)
        hit = 1 - (63 / 64) ** BITS_PER_LANE
        self.count = math.ceil(-math.log(empty) / hit * len(self.words) / self.lanes)

    def folded(self) -> "Part":
        if len(self.words) == 1:
            return self
        words = self.words[::2].copy()
        words[: len(self.words) // 2] |= self.words[1::2]
        return replace(self, words=words, folds=self.folds + 1, capacity=self.capacity // 2)

    def merged(self, other: "Part") -> "Part | None":
        """One part with the keys of both, if they have one shape and it does no harm."""
        if not np.array_equal(self.shape, other.shape):
            return None
        both = replace(self, words=self.words | other.words)
        both.recount()
        return both if both.room or both.rate() <= self.rate() + other.rate() else None

    def _mean_fill(self, power: int) -> float:
        return float(kernels.fills(self.words) @ (np.arange(65) / 64) ** power) / len(self.words)


@lru_cache
def _salts(seed: int, lanes: int) -> Any:
    return salts(seed, lanes).tolist()


@lru_cache
def _design(rate: float) -> tuple[int, float]:
    """The lanes, and the most insertions for each word, at which a part has this rate."""
    lanes = max(1, round(math.log(rate) / math.log(_BEST_LANE_RATE)))
    low, high = 0.0, 64.0
    while high - low > 1e-6:
        load = (low + high) / 2
        low, high = (load, high) if _lane_rate(load) ** lanes <= rate else (low, load)
    return lanes, low


def _lane_rate(load: float) -> float:
    """The chance that a word with a Poisson number of insertions has all of a stranger's bits."""

    def all_clear(bits: int) -> float:
        return math.exp(-load * (1 - (1 - bits / 64) ** BITS_PER_LANE))

    def all_set(bits: int) -> float:
        return math.fsum((-1) ** n * math.comb(bits, n) * all_clear(n) for n in range(bits + 1))

    draws = (ways * math.perm(64, bits) * all_set(bits) for bits, ways in _PARTITIONS.items())
    return math.fsum(draws) / (1 << 6 * BITS_PER_LANE)
