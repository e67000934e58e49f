"""The Bloom filter that can forget.

A key is counted in the oldest part that claims it, even if that claim is false. Only the newest
part sets new bits, so no older one starts to claim it later, and a removal finds the same part.
"""

import numpy as np

from vaws_spark.errors import SketchError
from vaws_spark.sketches import kernels
from vaws_spark.sketches.bits import Hashes
from vaws_spark.sketches.growing import GrowingFilter
from vaws_spark.sketches.keys import Keys
from vaws_spark.sketches.parts import Part


class CountingBloomFilter(GrowingFilter):
    """A growing filter with a byte beside each bit. A key stays until each `add` is taken back.

    >>> open_flows = CountingBloomFilter().add([1, 1, 2]).remove([1, 2])
    >>> 1 in open_flows, 2 in open_flows
    (True, False)
    """

    _counts = True

    def add(self, keys: Keys) -> "CountingBloomFilter":
        """Count each key once more. A counter that reaches 255 stays there, and keeps its keys."""
        self._note_kind(given := self._hashed(keys))
        rest = given.present
        for part in self._parts:
            rest = _count_claimed(part, rest)
        while len(new := self._new(rest)):
            self._reclaim_room(len(new))
            part = self._open_part(len(new))
            fitting = new[: part.room]
            kernels.insert(part.words, part.shape, fitting)
            part.count += len(fitting)
            rest = _count_claimed(part, rest)
        return self

    def remove(self, keys: Keys) -> "CountingBloomFilter":
        """Take back one `add` of each key. If any is certainly absent, nothing is removed.

        Remove only what you added: a false positive would take other keys' counts with it.
        """
        rest, undo = self._hashed(keys).present, []
        for part in self._parts:
            is_here = part.holds(rest)
            here, rest = rest[is_here], rest[~is_here]
            done = kernels.tally(part.words, part.counters, part.shape, here, -1)
            undo.append((part, here[:done]))
            rest = np.concatenate([rest, here[done:]])
        if len(rest):
            for part, removed in undo:
                kernels.tally(part.words, part.counters, part.shape, removed, 1)
            raise SketchError(
                "Some of these keys were never added, or not so often. Nothing was removed."
            )
        return self

    def _reclaim_room(self, waiting: int) -> None:
        """Before growing, see what removals have freed."""
        if self._parts and (newest := self._parts[-1]).room < waiting:
            for part in self._parts:
                part.recount()
            if newest.room < newest.capacity // 8:  # so that this is not done for each key
                newest.count = max(newest.count, newest.capacity)
            self._parts = [part for part in self._parts if part.words.any()]


def _count_claimed(part: Part, hashes: Hashes) -> Hashes:
    """Return the others."""
    is_here = part.holds(hashes)
    kernels.tally(part.words, part.counters, part.shape, hashes[is_here], 1)
    return hashes[~is_here]
