"""Range partitioning for `sortByKey`, from one pass over the keys."""

from bisect import bisect_left
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import Any


def sample_keys(pairs: Iterable[tuple[Any, Any]], size: int) -> list[tuple[Any, int]]:
    """Between `size` and twice as many evenly spaced keys, each with the number it stands for."""
    pairs = iter(pairs)
    keys: list[Any] = []
    stride = 1
    while True:
        keys += (
            pair[0]
            for pair in islice(islice(pairs, stride - 1, None, stride), 2 * size - len(keys))
        )
        if len(keys) < 2 * size:
            return [(key, stride) for key in keys]
        keys, stride = keys[1::2], 2 * stride


@dataclass(frozen=True, eq=False)
class Ranges:
    """Maps a key to its partition."""

    bounds: list[Any]
    rank: Callable[[Any], Any]
    ascending: bool

    @classmethod
    def of(
        cls, sample: list[tuple[Any, int]], count: int, rank: Callable[[Any], Any], ascending: bool
    ) -> "Ranges":
        ranked = sorted(((rank(key), weight) for key, weight in sample), key=lambda pair: pair[0])
        below = list(accumulate(weight for _, weight in ranked))
        cuts = [bisect_left(below, below[-1] * i / count) for i in range(1, count)]
        return cls([ranked[cut][0] for cut in cuts], rank, ascending)

    def __call__(self, key: Any) -> int:
        index = bisect_left(self.bounds, self.rank(key))
        return index if self.ascending else len(self.bounds) - index
