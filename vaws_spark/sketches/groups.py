"""Many sets, each kept as a Bloom filter, and unbiased counts of the sets that have a key."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from vaws_spark.errors import SketchError
from vaws_spark.sketches.bloom import BloomFilter
from vaws_spark.sketches.growing import whole
from vaws_spark.sketches.keys import Keys, hashed
from vaws_spark.sketches.stored import Header, Stored

if TYPE_CHECKING:
    from pyspark.sql import DataFrame


class Estimate(NamedTuple):
    """Floats for one key, and NumPy arrays for a column. They are NaN for a null key."""

    sets: Any  # right on average, so it can be a little below zero
    error: Any  # its standard error
    at_most: Any  # the filters that claim the key, which is never too few


class FilterGroup(Stored):
    """Answers "in how many of these sets does this key, or this pair of keys, occur?"

    If all the filters hashed alike, a key that collides with a popular one would seem to be in all
    of that one's sets. So each set draws its own hash functions, and their errors average out.

    >>> days = FilterGroup(1e-6).add("monday", ["a", "b"]).add("tuesday", ["b", "c"])
    >>> round(days.count("b").sets), round(days.count("a", "b").sets)
    (2, 1)
    """

    def __init__(self, error_rate: float = 0.01, *, variants: int = 2**32) -> None:
        """`variants` is the number of hash functions to draw from. Few make `error` too small."""
        self.error_rate = BloomFilter(error_rate).error_rate
        self._variants = whole("variants", variants, 1, 2**32)
        self._filters: dict[str, BloomFilter] = {}

    @property
    def names(self) -> list[str]:
        return sorted(self._filters)

    def add(self, name: str | int, keys: Keys) -> "FilterGroup":
        """Add keys, as for `BloomFilter.add`, to the set of this name. It may be a new one."""
        self._filters[str(name)] = self._filter(str(name)).add(keys)
        return self

    def add_all(self, frame: "DataFrame", name: str, key: str) -> "FilterGroup":
        """Add the column `key` to the sets that the column `name` gives, in one Spark query."""
        from vaws_spark.sketches import frames

        for each, given in frames.hashed_by(frame, name, key):
            self._filters[each] = self._filter(each)._add(given)
        return self

    def count(
        self, keys: Keys, others: Keys = ..., *, among: Iterable[str | int] | None = None
    ) -> Estimate:
        """The sets that have each key or, with `others`, each key and the one beside it there."""
        first = hashed(keys)
        second = first if others is ... else hashed(others)
        if len(first.hashes) != len(second.hashes):
            raise SketchError(
                f"Pairs need two columns of one length, not {len(first.hashes):,} and "
                f"{len(second.hashes):,}."
            )
        is_pair = first.hashes != second.hashes
        totals = sets, variance, at_most = np.zeros((3, len(is_pair)))
        for sketch in self._chosen(among):
            rate, claimed = sketch.false_positive_rate, sketch._holds(first.hashes)
            # An absent key is claimed with this chance, so `share` averages 1 or 0: the truth.
            share = (claimed - rate) / (1 - rate)
            if second is not first:
                also = sketch._holds(second.hashes)
                share *= np.where(is_pair, (also - rate) / (1 - rate), 1)
                claimed &= also
            sets += share
            variance += share * (share - 1)  # since the truth is its own square
            at_most += claimed
        variance[:] = np.sqrt(variance.clip(0))
        for given in first, second:
            if given.nulls is not None:
                totals[:, given.nulls] = np.nan
        return Estimate(*(totals[:, 0].tolist() if first.form == "single" else totals))

    def __repr__(self) -> str:
        size = sum(sketch.nbytes for sketch in self._filters.values())
        return f"<FilterGroup: {len(self._filters):,} sets in {size:,} bytes>"

    def _filter(self, name: str) -> BloomFilter:
        if name in self._filters:
            return self._filters[name]
        draw = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], "little")
        return BloomFilter(self.error_rate, capacity=1, seed=draw % self._variants)

    def _chosen(self, among: Iterable[str | int] | None) -> list[BloomFilter]:
        among = [among] if isinstance(among, str) else among
        names = self.names if among is None else sorted(set(map(str, among)))
        if unknown := [name for name in names if name not in self._filters]:
            raise SketchError(f"The group has no set named {unknown[0]!r}.")
        return [self._filters[name] for name in names]

    def _state(self) -> tuple[Header, list[NDArray[Any]]]:
        states = {name: self._filters[name]._state() for name in self.names}
        sets = [[name, state[0]] for name, state in states.items()]
        header = {"error_rate": self.error_rate, "variants": self._variants, "sets": sets}
        return header, [array for state in states.values() for array in state[1]]

    @classmethod
    def _restore(cls, header: Header, arrays: Iterator[NDArray[Any]]) -> "FilterGroup":
        group = cls(header["error_rate"], variants=header["variants"])
        for name, state in header["sets"]:
            group._filters[str(name)] = BloomFilter._restore(state, arrays)
        return group
