"""A window function that keeps windows apart by itself, so that a backlog is one query."""

from collections.abc import Callable
from dataclasses import dataclass

from pyspark.sql import DataFrame

from vaws_spark.errors import ConfigurationError
from vaws_spark.windows.keys import SLIDE, WINDOW

Keyed = Callable[[DataFrame, str], DataFrame]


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


def _keeping(function: Keyed, rows: DataFrame, key: str) -> DataFrame:
    result = function(rows, key)
    if not isinstance(result, DataFrame) or key not in result.columns:
        raise ConfigurationError(
            "A function in Together must return a DataFrame that still has the column that it was "
            "told of. Group by that column too."
        )
    return result
