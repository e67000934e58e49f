"""Counting packets' bytes in hashed buckets. Executors run this with NumPy alone."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vaws_spark.sketches.bits import Hashes, U, mix, salts

Sizes = NDArray[np.int64]

_FIRST_THRESHOLD, _FIRST_MEMORY, _ROWS = 0.85, 0.65, 2  # the best of a small grid
_COUNTERS_PER_HEAVY_FLOW = 32
_PACKETS_AT_ONCE = 1 << 20


@dataclass(eq=False)
class Stage:
    counters: Sizes  # a row for each hash function
    threshold: int
    seed: int

    def levels(self, flows: Hashes, sizes: Sizes) -> Sizes:
        """Count the packets in order, and return what each left in the emptiest of its buckets."""
        (rows, width), totals = self.counters.shape, []
        for row, salt in zip(self.counters, salts(self.seed, rows), strict=True):
            buckets = (mix(flows + salt) % U(width)).astype(np.min_scalar_type(width - 1))
            totals.append(_running_totals(row, buckets, sizes))
        return np.asarray(np.min(totals, axis=0))


def serial(threshold: int, counters: int) -> list[Stage]:
    """A flow loses at most the first threshold to the first stage, so the two add up."""
    first, memory = int(threshold * _FIRST_THRESHOLD), int(counters * _FIRST_MEMORY)
    return [_stage(memory, _ROWS, first, 0), _stage(counters - memory, _ROWS, threshold - first, 1)]


def parallel(threshold: int, counters: int, rows: int) -> list[Stage]:
    return [_stage(counters, rows, threshold, 0)]


def survivors(stages: list[Stage], flows: Hashes, sizes: Sizes) -> NDArray[np.intp]:
    """The packets that fill each stage in turn. Only the bytes that overflow one reach the next."""
    alive = np.arange(len(flows))
    for stage in stages:
        overflow = stage.levels(flows[alive], sizes) - stage.threshold
        alive, sizes = alive[overflow >= 0], np.minimum(sizes, overflow)[overflow >= 0]
    return alive


def suspects(batches: Iterator[Any], share: float) -> Iterator[Any]:
    """From Arrow batches of groups, flows and sizes, all flows that may have `share` of a group.

    Filters cannot be merged, and need not be. However the packets are divided, a flow that has
    a share of them all has that share of some piece.
    """
    import pyarrow as pa

    counters = math.ceil(_COUNTERS_PER_HEAVY_FLOW / share)
    for groups, flows, sizes in _pieces(batches):
        if sizes.min() < 0:
            raise ValueError(f"A packet's size is {sizes.min()}, and none may be negative.")
        order, found = np.argsort(groups, kind="stable"), []
        for piece in np.split(order, np.flatnonzero(np.diff(groups[order])) + 1):
            threshold = max(1, int(sizes[piece].sum(dtype=float) * share * (1 - 1e-9)))
            passed = survivors(serial(threshold, counters), flows[piece].view(U), sizes[piece])
            found.append(flows[piece[passed]])
        yield pa.record_batch([np.unique(np.concatenate(found))], ["vaws_suspect"])


def _pieces(batches: Iterator[Any]) -> Iterator[Sizes]:
    held: list[Sizes] = []
    packets = 0
    for batch in batches:
        held.append(np.stack([column.to_numpy() for column in batch.columns]))
        if (packets := packets + len(batch)) >= _PACKETS_AT_ONCE:
            yield np.hstack(held)
            held, packets = [], 0
    if packets:
        yield np.hstack(held)


def _stage(counters: int, rows: int, threshold: int, seed: int) -> Stage:
    return Stage(np.zeros((rows, max(1, counters // rows)), np.int64), threshold, seed)


def _running_totals(counters: Sizes, buckets: NDArray[Any], sizes: Sizes) -> Sizes:
    """Add each size to its bucket, and return what the bucket then held."""
    order = np.argsort(buckets, kind="stable")
    buckets, sizes = buckets[order], sizes[order]
    is_first = np.ones(len(order), bool)
    is_first[1:] = buckets[1:] != buckets[:-1]
    sums, firsts = np.cumsum(sizes), np.flatnonzero(is_first)
    lengths, touched = np.diff(firsts, append=len(order)), buckets[firsts]
    sums += np.repeat(counters[touched] - sums[firsts] + sizes[firsts], lengths)
    counters[touched] = sums[firsts + lengths - 1]
    totals = np.empty_like(sums)
    totals[order] = sums
    return totals
