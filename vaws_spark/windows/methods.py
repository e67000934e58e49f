"""What a method of computing windows gives, and the general one: reread their segments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from pyspark.sql import DataFrame

from vaws_spark.errors import ConfigurationError
from vaws_spark.queries import columns
from vaws_spark.windows import keys
from vaws_spark.windows.counts import Counts
from vaws_spark.windows.segments import Segments
from vaws_spark.windows.shelf import Shelf

Function = Callable[[DataFrame], DataFrame]

_PLANS_PER_JOB, _ROLLED_AHEAD, _EVENTS_PER_JOB = 32, 512, 2 * 10**9


@dataclass(frozen=True)
class Work:
    """The first windows of a backlog, as one query."""

    windows: Counts
    rows: DataFrame
    # The files read for each window, or one list for all: the slides that each covers, from and
    # up to, and when it was written.
    inputs: list[list[tuple[int, int, int]]]


class Method(Protocol):
    @property
    def shelves(self) -> Sequence[Shelf]:
        """Where its inputs are."""

    def plan(self, backlog: Counts) -> Work:
        """Bring the inputs up to date, and return the query."""


@dataclass(frozen=True)
class Reread:
    function: Function
    segments: Segments

    @property
    def shelves(self) -> Sequence[Shelf]:
        return [self.segments]

    def plan(self, backlog: Counts) -> Work:
        windows, segments = backlog[:_PLANS_PER_JOB], self.segments
        if segments.lacks(segments.of_windows(windows.keys)):
            segments.roll(segments.of_windows(backlog.keys[:_ROLLED_AHEAD]))
        inputs, parts = segments.files_of(windows.keys), []
        for window, files in zip(windows.keys, inputs, strict=True):
            rows = segments.parquet.verified(applied(self.function, segments.events_in(files)))
            parts.append(keys.stamped(rows, f"{window}L", segments.layout, rows.columns))
        span = segments.layout.flows
        reach = [[(f.first, f.last + span, f.written) for f in files] for files in inputs]
        # Each task unpacks the plans of all the windows, so there should be few tasks.
        slots = sum(segments.parquet.bench.engine.roster.slots.values())
        return Work(windows, _union(parts).coalesce(max(1, slots)), reach)


def one_job_of(backlog: Counts, most_windows: int) -> Counts:
    fitting = np.searchsorted(np.cumsum(backlog.values), _EVENTS_PER_JOB)
    return backlog[: np.clip(fitting, 1, most_windows)]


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
