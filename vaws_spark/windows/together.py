"""A window function that keeps windows apart by itself, so that a backlog is one query."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame

from vaws_spark.errors import ConfigurationError
from vaws_spark.windows import keys
from vaws_spark.windows.counts import Counts, covered
from vaws_spark.windows.events import Events
from vaws_spark.windows.methods import SLIDE, WINDOW, Work, one_job_of
from vaws_spark.windows.parquet import Parquet, gathered
from vaws_spark.windows.shelf import Shelf

Keyed = Callable[[DataFrame, str], DataFrame]

_WINDOWS_PER_JOB = 5_000


@dataclass(frozen=True)
class Together:
    """`function(rows, window)` gets the rows of many windows, and the column that tells them apart.

    It must keep that column, and let no window's rows affect another's. Each row is copied to all
    its windows, so `per_slide(events, slide)` can first reduce each slide, by the same rule.

        Together(lambda events, window: events.groupBy(window, "page").agg(F.median("seconds")))
    """

    function: Keyed
    per_slide: Keyed = lambda events, _: events

    def __call__(self, events: DataFrame) -> DataFrame:
        slide = self.reduced(events.selectExpr("*", f"0L AS {SLIDE}"))
        return self.applied(slide.withColumnRenamed(SLIDE, WINDOW)).drop(WINDOW)

    def reduced(self, events: DataFrame) -> DataFrame:
        return _keeping(self.per_slide, events, SLIDE)

    def applied(self, rows: DataFrame) -> DataFrame:
        return _keeping(self.function, rows, WINDOW)


@dataclass(frozen=True)
class Sweep:
    """It reads the events themselves, and stores nothing."""

    together: Together
    parquet: Parquet
    events: Events
    shelves: Sequence[Shelf] = ()

    def plan(self, backlog: Counts) -> Work:
        events, layout = self.events, self.events.layout
        windows = one_job_of(backlog, _WINDOWS_PER_JOB)
        slides = covered(windows.keys, layout.slides)
        files = events.holding(slides, 1)
        rows = gathered(self.parquet.read(events, files), files, min(len(windows), layout.slides))
        rows = rows.where(keys.within(events.time, layout, slides[0], slides[-1]))
        rows = keys.spread(rows, keys.slide_of(events.time, layout), slides, 1, SLIDE)
        rows = keys.spread(self.together.reduced(rows), SLIDE, windows.keys, layout.slides, WINDOW)
        rows = self.together.applied(rows.drop(SLIDE))
        rows = keys.stamped(rows, WINDOW, layout, [n for n in rows.columns if n != WINDOW])
        return Work(windows, rows, [[(f.first, f.last + 1, f.written) for f in files]])


def _keeping(function: Keyed, rows: DataFrame, key: str) -> DataFrame:
    result = function(rows, key)
    if not isinstance(result, DataFrame) or key not in result.columns:
        raise ConfigurationError(
            "A function in Together must return a DataFrame that still has the column that it was "
            "told of. Group by that column too."
        )
    return result
