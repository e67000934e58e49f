"""How many events each slide, segment or window has. Only those that have any are listed.

Events are only ever added, so a count is also a version: what was computed from fewer is stale.
"""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike, NDArray

Numbers = NDArray[np.int64]

FAR = 2**61  # beyond any slide, and safe to add to


def _nothing() -> Numbers:
    return np.zeros(0, np.int64)


@dataclass(frozen=True, eq=False)
class Counts:
    keys: Numbers = field(default_factory=_nothing)  # rising
    values: Numbers = field(default_factory=_nothing)

    @classmethod
    def summed(cls, keys: ArrayLike, values: ArrayLike) -> "Counts":
        distinct, places = np.unique(np.asarray(keys, np.int64), return_inverse=True)
        totals = np.zeros_like(distinct)
        np.add.at(totals, places, values)
        return cls(distinct, totals)

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, selection: slice | NDArray[np.bool_]) -> "Counts":
        return Counts(self.keys[selection], self.values[selection])

    def __add__(self, other: "Counts") -> "Counts":
        return Counts.summed(np.r_[self.keys, other.keys], np.r_[self.values, other.values])

    def __or__(self, newer: "Counts") -> "Counts":
        return self[~np.isin(self.keys, newer.keys)] + newer

    @property
    def ends(self) -> tuple[int, int]:
        return int(self.keys[0]), int(self.keys[-1])

    def between(self, first: int, last: int) -> "Counts":
        return self[np.searchsorted(self.keys, first) : np.searchsorted(self.keys, last, "right")]

    def spans(self, length: int, starts: Numbers | None = None) -> "Counts":
        """The total of each span of `length` keys that is not empty, or of those at `starts`.

        >>> spans = Counts.summed([5, 6, 10**15], [1, 2, 4]).spans(2)
        >>> spans.keys.tolist(), spans.values.tolist()
        ([4, 5, 6, 999999999999999, 1000000000000000], [1, 3, 2, 4, 4])
        """
        starts = covered(self.keys - length + 1, length) if starts is None else starts
        running = np.r_[0, np.cumsum(self.values)]
        before, through = (running[np.searchsorted(self.keys, starts + n)] for n in (0, length))
        return Counts(starts, through - before)[through > before]

    def above(self, done: "Counts") -> "Counts":
        """Those that have more events than in `done`."""
        places = np.searchsorted(done.keys, self.keys)
        is_listed = np.r_[done.keys, FAR][places] == self.keys
        return self[self.values > np.r_[done.values, 0][places] * is_listed]


def covered(starts: Numbers, length: int) -> Numbers:
    """Each number in the spans that begin at these rising `starts`, once."""
    fresh = np.minimum(np.diff(starts, append=FAR), length)
    shifts: Numbers = np.repeat(starts - (np.cumsum(fresh) - fresh), fresh)
    return shifts + np.arange(len(shifts))


def count_within(keys: Numbers, first: ArrayLike, last: ArrayLike) -> Numbers:
    return np.asarray(np.searchsorted(keys, last, "right") - np.searchsorted(keys, first))
