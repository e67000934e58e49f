"""Finding the flows that carry many bytes, without a counter for each flow."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vaws_spark.errors import SketchError
from vaws_spark.sketches import stages
from vaws_spark.sketches.bits import U
from vaws_spark.sketches.growing import whole
from vaws_spark.sketches.keys import Keys, as_column, hashed
from vaws_spark.sketches.stages import Sizes, Stage
from vaws_spark.sketches.stored import Header, Stored

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_MOST_COUNTERS, _MOST_BYTES = 1 << 28, 2**62

M = TypeVar("M", bound="MultistageFilter")


class MultistageFilter(Stored):
    """It flags every flow with `threshold` bytes or more, and some smaller ones."""

    def __init__(self, chain: list[Stage]) -> None:
        self._stages, self._flagged = chain, np.zeros(0, U)

    @property
    def threshold(self) -> int:
        return sum(stage.threshold for stage in self._stages)

    def add(self, flows: Keys, sizes: Any = 1) -> list[Any]:
        """Count packets in order, and return the flows that are flagged for the first time.

        `sizes` is a column, or one size for all. A packet with a null flow or size is skipped.
        """
        given = hashed(column := as_column(flows))
        amounts, is_skipped = self._sizes(sizes, len(column))
        kept = np.flatnonzero(~is_skipped if given.nulls is None else ~(is_skipped | given.nulls))
        passed = kept[stages.survivors(self._stages, given.hashes[kept], amounts[kept])]
        found, firsts = np.unique(given.hashes[passed], return_index=True)
        is_new = ~np.isin(found, self._flagged)
        self._flagged = np.union1d(self._flagged, found)
        return [column[at].as_py() for at in np.sort(passed[firsts[is_new]]).tolist()]

    def is_flagged(self, flows: Keys) -> Any:
        """In the forms of `BloomFilter.contains`."""
        given = hashed(flows)
        return given.answer(np.isin(given.hashes, self._flagged))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self._flagged):,} flagged at {self.threshold:,}>"

    def _sizes(self, sizes: Any, count: int) -> tuple[Sizes, Any]:
        column = as_column(sizes)
        if len(column) not in (1, count):
            raise SketchError(f"There are {count:,} flows and {len(column):,} sizes.")
        if column.null_count < len(column) and not pa.types.is_integer(column.type):
            raise SketchError(f"Sizes are whole numbers, and these are {column.type}.")
        amounts = np.broadcast_to(column.cast(pa.int64(), safe=False).fill_null(0), count)
        total = amounts.sum(dtype=float) + self._stages[0].counters[0].sum()
        if amounts.min(initial=0) < 0 or total > _MOST_BYTES:
            raise SketchError("Sizes may not be negative, or add up to more than 2**62.")
        return amounts, np.broadcast_to(np.asarray(column.is_null()), count)

    def _state(self) -> tuple[Header, list[NDArray[Any]]]:
        listed = [[len(s.counters), s.threshold, s.seed] for s in self._stages]
        return {"stages": listed}, [*(s.counters.ravel() for s in self._stages), self._flagged]

    @classmethod
    def _restore(cls: type[M], header: Header, arrays: Iterator[NDArray[Any]]) -> M:
        sketch, chain = object.__new__(cls), []
        for rows, threshold, seed in header["stages"]:
            chain.append(Stage(next(arrays).reshape(rows, -1), int(threshold), int(seed)))
        sketch._stages, sketch._flagged = chain, next(arrays)
        return sketch


class SerialFilter(MultistageFilter):
    """Two stages in a row: the second counts only the bytes that overflow the first.

    >>> SerialFilter(threshold=1000).add(["a", "b", "a", "c"], [600, 40, 400, 999])
    ['a']
    """

    def __init__(self, threshold: int, counters: int = 4096) -> None:
        counters = whole("counters", counters, 8, _MOST_COUNTERS)
        super().__init__(stages.serial(whole("threshold", threshold, 1), counters))


class ParallelFilter(MultistageFilter):
    """Estan and Varghese's filter: every stage counts every packet, and all must be full."""

    def __init__(self, threshold: int, counters: int = 4096, depth: int = 3) -> None:
        counters, depth = (
            whole("counters", counters, 8, _MOST_COUNTERS),
            whole("depth", depth, 1, 8),
        )
        super().__init__(stages.parallel(whole("threshold", threshold, 1), counters, depth))


def heavy_flows(
    packets: "DataFrame",
    flow: str | Sequence[str],
    size: str,
    share: float,
    *,
    per: str | Sequence[str] = (),
) -> "DataFrame":
    """The flows with more than `share` of the bytes, in all or `per` group. It is exact.

    Serial filters name the suspects, and only those are counted and shuffled. The result has the
    columns of `per` and `flow`, the sum of `size`, and `share`.

        heavy_flows(packets, ["source", "destination"], "bytes", 0.04, per="day")
    """
    from vaws_spark.sketches.shares import Shares

    shares = Shares(_names(flow), size, share)
    return shares.above(shares.of_suspects(packets, *_names(per)), *_names(per))


def _names(columns: str | Sequence[str]) -> list[str]:
    return [columns] if isinstance(columns, str) else list(columns)
