"""The two ways to compute windows: from their segments, or by merging their slides' states."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from pyspark.sql import DataFrame

from vaws_spark.errors import ConfigurationError
from vaws_spark.queries import columns
from vaws_spark.windows import keys
from vaws_spark.windows.aggregates import Aggregate
from vaws_spark.windows.counts import Counts, covered
from vaws_spark.windows.events import Events
from vaws_spark.windows.parquet import gathered
from vaws_spark.windows.segments import Segments
from vaws_spark.windows.shelf import Shelf
from vaws_spark.windows.store import File

Function = Callable[[DataFrame], DataFrame]

SLIDE, _WINDOW = "vaws_slide", "vaws_window"
_PLANS_PER_JOB, _ROLLED_AHEAD = 32, 512
_MERGES_PER_JOB, _EVENTS_PER_JOB = 50_000, 2 * 10**9


@dataclass(frozen=True)
class Work:
    """The first windows of a backlog, as one query."""

    windows: Counts
    rows: DataFrame
    inputs: list[list[File]]  # what is read for each window, or one list for all
    span: int  # the slides behind one key of those files


class Method(Protocol):
    @property
    def shelf(self) -> Shelf:
        """Where its inputs are."""

    def plan(self, backlog: Counts) -> Work:
        """Bring the inputs up to date, and return the query."""


@dataclass(frozen=True)
class Reread:
    function: Function
    shelf: Segments

    def plan(self, backlog: Counts) -> Work:
        windows, segments = backlog[:_PLANS_PER_JOB], self.shelf
        if segments.lacks(segments.of_windows(windows.keys)):
            segments.roll(segments.of_windows(backlog.keys[:_ROLLED_AHEAD]))
        inputs, parts = segments.files_of(windows.keys), []
        for window, files in zip(windows.keys, inputs, strict=True):
            rows = segments.parquet.verified(applied(self.function, segments.events_in(files)))
            parts.append(keys.stamped(rows, f"{window}L", segments.layout, rows.columns))
        return Work(windows, _union(parts), inputs, segments.layout.flows)


@dataclass(frozen=True)
class Merge:
    aggregate: Aggregate
    shelf: Shelf
    events: Events

    def plan(self, backlog: Counts) -> Work:
        fitting = np.searchsorted(np.cumsum(backlog.values), _EVENTS_PER_JOB)
        windows, shelf = backlog[: np.clip(fitting, 1, _MERGES_PER_JOB)], self.shelf
        (first, last), length = windows.ends, shelf.layout.slides
        slides = self.events.counts.spans(1, covered(windows.keys, length))
        shelf.refresh()
        while stale := slides.above(shelf.counts):
            shelf.put(stale, self._partials(stale), "aggregating slides")
        shelf.require_untouched("Delete it, and it will be computed again.")
        files = shelf.holding(windows.keys, length)
        states = gathered(shelf.parquet.read(shelf, files), files, min(len(windows), length))
        states = states.where(f"{SLIDE} BETWEEN {first}L AND {last + length - 1}L")
        rows = self.aggregate.merged(
            keys.spread(states, SLIDE, windows.keys, length, _WINDOW), _WINDOW
        )
        rows = keys.stamped(rows, _WINDOW, shelf.layout, self.aggregate.columns)
        return Work(windows, rows, [files], 1)

    def _partials(self, slides: Counts) -> DataFrame:
        events, layout = self.events, self.events.layout
        files = events.holding(slides.keys, 1)
        rows = gathered(self.shelf.parquet.read(events, files), files)
        rows = rows.where(keys.within(events.time, layout, *slides.ends))
        rows = keys.spread(rows, keys.slide_of(events.time, layout), slides.keys, 1, SLIDE)
        return self.aggregate.partials(rows, SLIDE)


def applied(function: Function, events: DataFrame) -> DataFrame:
    rows = function(events)
    if not isinstance(rows, DataFrame):
        raise ConfigurationError(
            f"A window function must return a DataFrame, not {type(rows).__name__}."
        )
    columns.require_distinct(rows)
    if taken := {"window_start", "window_end"} & {name.lower() for name in rows.columns}:
        raise ConfigurationError(f"The runner adds the column {min(taken)}. Rename yours.")
    return rows


def _union(frames: list[DataFrame]) -> DataFrame:
    """By halves, since Spark analyses each union anew."""
    if len(frames) == 1:
        return frames[0]
    half = len(frames) // 2
    return _union(frames[:half]).unionByName(_union(frames[half:]), allowMissingColumns=True)
