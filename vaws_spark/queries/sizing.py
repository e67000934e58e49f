"""How many tasks read a sealed shuffle, decided from the agreed sizes of its buckets."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

# Spark's smallest partition is of compressed bytes, and costs one task where ours costs two.
_LEAST_FACTOR = 4
_BYTES = [0, *(round(1.1**exponent) for exponent in range(1, 256))]


def bucket_bytes(mappers: Iterable[bytes], buckets: int) -> list[int]:
    """Add up the mappers' sizes, each a logarithm to base 1.1, as in Spark's MapStatus."""
    totals = [0] * buckets
    for sizes in mappers:
        totals = [total + _BYTES[size] for total, size in zip(totals, sizes, strict=False)]
    return totals + [0] * (buckets - len(totals))


@dataclass(frozen=True)
class Sizing:
    adaptive: bool
    advisory_bytes: int
    least_bytes: int
    parallelism: int

    def bounds(self, sizes: Sequence[int]) -> list[int]:
        """The first bucket of each partition, and lastly the number of buckets.

        >>> Sizing(True, 100, 1, parallelism=2).bounds([10, 0, 10, 5, 5, 10])
        [0, 3, 6]
        """
        if not self.adaptive:
            return list(range(len(sizes) + 1))
        total = sum(sizes)
        count = min(self.parallelism, total // max(1, _LEAST_FACTOR * self.least_bytes))
        share = total / max(1, count, math.ceil(total / max(1, self.advisory_bytes)))
        bounds, filled = [0], 0
        for bucket, size in enumerate(sizes):
            if filled and size and filled + size / 2 > share and total > share / 2:
                bounds.append(bucket)
                filled = 0
            filled, total = filled + size, total - size
        return [*bounds, len(sizes)]
