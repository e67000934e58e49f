"""The Bloom filter that grows."""

import warnings
from copy import deepcopy

from vaws_spark.errors import SketchError
from vaws_spark.sketches import kernels
from vaws_spark.sketches.growing import GrowingFilter
from vaws_spark.sketches.keys import Hashed, Keys


class BloomFilter(GrowingFilter):
    """A compact set of any size that now and then claims a key it was not given.

    When it is full it appends a larger part with a lower rate, so it never needs its keys again.

    >>> seen = BloomFilter(0.001).add(["192.0.2.1", "192.0.2.2"])
    >>> "192.0.2.1" in seen, seen.contains(["192.0.2.2", "192.0.2.3"]).tolist()
    (True, [True, False])
    """

    def add(self, keys: Keys) -> "BloomFilter":
        """Add a key, a column or a DataFrame of one column, and return this filter.

        Nulls are skipped, and repeats take no room. The order within a call makes no difference.
        """
        return self._add(self._hashed(keys))

    @property
    def count(self) -> int:
        """About how many distinct keys it has. After a union, shared keys may count twice."""
        return sum(part.count for part in self._parts)

    def fold(self) -> float:
        """Halve its size for good, and return the false-positive rate that this leaves.

        That is cheap for a filter with room to spare. A full one goes far over `error_rate`.
        """
        self._parts = [part.folded() for part in self._parts]
        return self.false_positive_rate

    def union(self, other: "BloomFilter") -> "BloomFilter":
        """A new filter with the keys of both. Its rate can be as high as the sum of theirs."""
        if not isinstance(other, BloomFilter):
            raise SketchError(f"A union takes another BloomFilter, not {type(other).__name__}.")
        both = deepcopy(self)
        both._kinds |= other._kinds
        for theirs in other._parts:
            for place, ours in enumerate(both._parts):
                if merged := ours.merged(theirs):
                    both._parts[place] = merged
                    break
            else:
                both._parts.append(deepcopy(theirs))
        if (rate := both.false_positive_rate) > max(self.error_rate, other.error_rate):
            advice = "To unite n filters, give each an n-th of the rate that you want."
            warnings.warn(f"This union has {rate:.2%} false positives. {advice}", stacklevel=2)
        return both

    __or__ = union

    def _add(self, given: Hashed) -> "BloomFilter":
        new = self._new(given.present)
        self._note_kind(given)
        while len(new):
            part = self._open_part(len(new))
            fitting, new = new[: (room := part.room)], new[room:]
            kernels.insert(part.words, part.shape, fitting)
            part.count += len(fitting)
        return self
