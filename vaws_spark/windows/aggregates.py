"""Aggregates that are computed once for each slide, and merged for each window."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from vaws_spark.errors import ConfigurationError
from vaws_spark.queries.columns import column, quoted

Value = Column | str


@dataclass(frozen=True, eq=False)
class Mergeable:
    """An aggregate in three steps. Merging must not depend on how the events were divided."""

    partial: Callable[[], Column]  # aggregates a slide's events into a state
    merge: Callable[[Column], Column]  # aggregates states into one of the same type
    finish: Callable[[Column], Column] = lambda state: state


class Aggregate:
    """A window function that groups the events `by` some columns.

    `where` filters the events, and `having` the results. `monotone` promises that a group which
    fails `having` would fail it with fewer events too, so that a backlog can pass over it.

        Aggregate("source", ports=count_distinct("port"), having="ports > 100")
    """

    def __init__(
        self,
        by: str | Sequence[str] = (),
        *,
        where: Value | None = None,
        having: Value | None = None,
        monotone: bool = False,
        **measures: Mergeable,
    ) -> None:
        if not measures or not all(isinstance(each, Mergeable) for each in measures.values()):
            raise ConfigurationError(
                "Aggregate takes named measures from vaws_spark.windows, as in "
                "Aggregate('source', total=windows.sum('bytes')). For Spark's own aggregates, "
                "write a function of the window's events."
            )
        self._by = [by] if isinstance(by, str) else list(by)
        self._where, self._having, self._measures = where, having, measures
        self._prunes = monotone and having is not None and bool(self._by)
        self.columns = [*self._by, *measures]

    def __call__(self, events: DataFrame) -> DataFrame:
        return self.finished(self.merged(self.partials(events)))

    def partials(self, events: DataFrame, *keys: str) -> DataFrame:
        kept = events if self._where is None else events.where(self._where)
        states = (each.partial().alias(name) for name, each in self._measures.items())
        return kept.groupBy(*keys, *map(quoted, self._by)).agg(*states)

    def merged(self, states: DataFrame, *keys: str) -> DataFrame:
        merges = (each.merge(column(name)).alias(name) for name, each in self._measures.items())
        return states.groupBy(*keys, *map(quoted, self._by)).agg(*merges)

    def finished(self, states: DataFrame, *keys: str) -> DataFrame:
        values = (each.finish(column(name)).alias(name) for name, each in self._measures.items())
        results = states.select(*keys, *map(quoted, self._by), *values)
        return results if self._having is None else results.where(self._having)

    def by_group(self, states: DataFrame) -> DataFrame:
        """Each group's states in one partition, so that their copies need no shuffle."""
        return states.repartition(*map(column, self._by)) if self._by else states

    def promising(self, states: DataFrame, all_slides: DataFrame) -> DataFrame:
        """If it is monotone, only the groups that meet `having` over all these slides together."""
        if not self._prunes:
            return states
        names = [f"vaws_key{number}" for number in range(len(self._by))]
        groups = self.finished(self.merged(all_slides)).select(*map(quoted, self._by)).toDF(*names)
        same = [column(by).eqNullSafe(F.col(n)) for by, n in zip(self._by, names, strict=True)]
        return states.join(groups, same, "semi")


def count(value: Value = "*") -> Mergeable:
    return Mergeable(lambda: F.count(value), F.sum)


def sum(value: Value) -> Mergeable:
    return Mergeable(lambda: F.sum(value), F.sum)


def min(value: Value) -> Mergeable:
    return Mergeable(lambda: F.min(value), F.min)


def max(value: Value) -> Mergeable:
    return Mergeable(lambda: F.max(value), F.max)


def mean(value: Value) -> Mergeable:
    """A double, whatever the type of the values."""

    def state(total: Column, count: Column) -> Column:
        return F.struct(total.alias("sum"), count.alias("count"))

    return Mergeable(
        lambda: state(F.sum(_column(value).cast("double")), F.count(value)),
        lambda states: state(F.sum(states["sum"]), F.sum(states["count"])),
        lambda merged: merged["sum"] / merged["count"],
    )


def distinct(value: Value) -> Mergeable:
    """The distinct values, as a sorted array."""
    return Mergeable(lambda: F.collect_set(value), _union, F.array_sort)


def count_distinct(value: Value) -> Mergeable:
    return Mergeable(
        lambda: F.collect_set(value), _union, lambda values: F.size(values).cast("long")
    )


def approx_count_distinct(value: Value) -> Mergeable:
    """A HyperLogLog sketch of at most 4 KB, with an error of about 2%."""
    return Mergeable(
        lambda: F.hll_sketch_agg(F.when(_column(value).isNotNull(), F.xxhash64(value))),
        F.hll_union_agg,
        F.hll_sketch_estimate,
    )


def _union(sets: Column) -> Column:
    return F.array_distinct(F.flatten(F.collect_list(sets)))


def _column(value: Value) -> Column:
    return F.col(value) if isinstance(value, str) else value
