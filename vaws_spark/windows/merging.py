"""Computing windows of an `Aggregate` from stored states, and not from their events.

Each slide has a state, and so has each block of about the square root of a window's slides. A
window merges the blocks within it and the slides at its two ends: 15 states for 60 slides.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from pyspark.sql import DataFrame

from vaws_spark.queries.columns import quoted
from vaws_spark.storage.places import Place
from vaws_spark.windows import keys
from vaws_spark.windows.aggregates import Aggregate
from vaws_spark.windows.counts import Counts, Numbers, covered
from vaws_spark.windows.events import Events
from vaws_spark.windows.keys import SLIDE, WINDOW
from vaws_spark.windows.methods import Work, one_job_of
from vaws_spark.windows.parquet import Parquet, gathered, is_small
from vaws_spark.windows.shelf import Shelf
from vaws_spark.windows.store import File

_WINDOWS_PER_JOB = 50_000
_SLIDES_FOR_BLOCKS = 16


class Merge:
    def __init__(
        self,
        aggregate: Aggregate,
        parquet: Parquet,
        events: Events,
        path: Place,
        parameters: Mapping[str, Any],
    ) -> None:
        self._aggregate, self._parquet, self._events = aggregate, parquet, events
        self._layout = layout = events.layout
        self.shelves = self._slides, self._blocks = [
            Shelf(parquet, path / role, {**parameters, "role": role}, layout, SLIDE)
            for role in ("slides", "blocks")
        ]
        # A block longer than the window is never within it.
        has_blocks = layout.slides >= _SLIDES_FOR_BLOCKS
        self._block = math.isqrt(layout.slides) if has_blocks else layout.slides + 1
        self._own_block = f"({SLIDE} - pmod({SLIDE}, {self._block}))"

    def plan(self, backlog: Counts) -> Work:
        windows = one_job_of(backlog, _WINDOWS_PER_JOB)
        length, block = self._layout.slides, self._block
        slides = covered(windows.keys, length)
        starts = covered(windows.keys, max(0, length - block + 1))
        blocks = starts[starts % block == 0]
        self._aggregate_slides(slides)
        self._merge_blocks(blocks)

        if len(windows) == 1:  # which needs to read only the slides at its ends
            slides = np.setdiff1d(slides, covered(blocks, block))
        ends, files = self._read(self._slides, slides)
        has_blocks = self._blocks.exists and len(blocks)
        whole, block_files = self._read(self._blocks, blocks) if has_blocks else (None, [])
        is_large = not is_small(files + block_files, min(len(windows), 2 * block))

        def spread(states: DataFrame, span: int) -> DataFrame:
            if is_large and len(windows) > 1:
                states = self._aggregate.by_group(self._aggregate.promising(states, ends))
            return keys.spread(states, SLIDE, windows.keys, span, WINDOW)

        is_at_an_end = f"{self._own_block} - {WINDOW} NOT BETWEEN 0 AND {length - block}"
        states = spread(ends, length).where(is_at_an_end)
        if whole is not None:
            states = states.union(spread(whole, length - block + 1))
        merged = self._aggregate.merged(states if is_large else states.coalesce(1), WINDOW)
        rows = self._aggregate.finished(merged, WINDOW)
        rows = keys.stamped(rows, WINDOW, self._layout, self._aggregate.columns)
        reach = [(f.first, f.last + 1, f.written) for f in files]
        reach += [(f.first, f.last + block, f.written) for f in block_files]
        return Work(windows, rows, [reach])

    def _aggregate_slides(self, slides: Numbers) -> None:
        events, layout, shelf = self._events, self._layout, self._slides
        while stale := events.counts.spans(1, slides).above(shelf.counts):
            files = events.holding(stale.keys, 1)
            rows = gathered(self._parquet.read(events, files), files)
            rows = rows.where(keys.within(events.time, layout, *stale.ends))
            rows = keys.spread(rows, keys.slide_of(events.time, layout), stale.keys, 1, SLIDE)
            shelf.put(stale, self._aggregate.partials(rows, SLIDE), "aggregating slides")

    def _merge_blocks(self, blocks: Numbers) -> None:
        shelf, block = self._blocks, self._block
        while stale := self._events.counts.spans(block, blocks).above(shelf.counts):
            slides = covered(stale.keys, block)
            rows, files = self._read(self._slides, slides)
            own_block = f"{self._own_block} AS {SLIDE}"
            rows = rows.selectExpr(own_block, *map(quoted, self._aggregate.columns))
            merged = self._aggregate.merged(gathered(rows, files), SLIDE).to(self._slides.schema)
            backers = self._slides.backers(slides[0], slides[-1])
            shelf.put(stale, merged, "merging slides", backers)

    def _read(self, shelf: Shelf, wanted: Numbers) -> tuple[DataFrame, list[File]]:
        shelf.require_untouched("Delete it, and it will be computed again.")
        files = shelf.holding(wanted)
        rows = self._parquet.read(shelf, files)
        if any(f.first < f.last for f in files):  # else each file is just one that is wanted
            rows = rows.where(keys.among(SLIDE, wanted))
        return rows, files
