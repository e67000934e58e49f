"""Sources that are new, and sources that keep coming back.

Within the events at hand both are exact. A sketch stands for all that came before them.
"""

from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from vaws_spark.detect.detections import require_count
from vaws_spark.detect.intake import LOG, Findings, Given, Intake
from vaws_spark.durations import Duration, spelled
from vaws_spark.errors import ConfigurationError
from vaws_spark.logs import LogOptions
from vaws_spark.storage.places import Location
from vaws_spark.windows import keys
from vaws_spark.windows.layout import Layout, as_datetime
from vaws_spark.windows.runner import Status
from vaws_spark.windows.table import WindowTable

if TYPE_CHECKING:
    from vaws_spark.sketches import BloomFilter, FilterGroup

_MOST_BY_DEFAULT = 10


@dataclass(frozen=True)
class NewSource:
    source: str
    first_seen: datetime
    start: datetime  # of the window that has that event
    end: datetime
    events: int  # in that window


@dataclass(frozen=True)
class CommonSource:
    source: str
    count: int  # of the windows, or logs, that it is in
    error: float  # the standard error of what the history added to that
    out_of: int


def new_sources(*, window: Duration = "10m") -> "NewSources":
    """Sources that were in no earlier window."""
    return NewSources(Intake("new-sources", Layout.of(window, flows=1), "source"))


def common_sources(
    threshold: int | None = None,
    *,
    per: Literal["window", "log"] = "window",
    window: Duration = "10m",
) -> "CommonSources":
    """Sources in more than `threshold` windows, or logs: by default half of them, or at most 10."""
    if per not in ("window", "log"):
        raise ConfigurationError(f"per is {per!r}, but must be window or log.")
    if threshold is not None:
        require_count(threshold)
    intake = Intake("common-sources", Layout.of(window, flows=1), "source", names_logs=True)
    return CommonSources(intake, threshold, per)


@dataclass(frozen=True)
class NewSources:
    intake: Intake

    @staticmethod
    def empty_history() -> "BloomFilter":
        """It takes one new source in a billion for an old one."""
        from vaws_spark.sketches import BloomFilter  # it needs an extra

        return BloomFilter(1e-9)

    def find(
        self,
        spark: SparkSession,
        events: Given,
        *,
        history: "BloomFilter | None" = None,
        out: Location | None = None,
        name: str = "events",
        **options: Any,
    ) -> Findings[NewSource]:
        """As for `Detector.find`. A source in `history` is not new, and the new ones are added."""
        layout = self.intake.layout
        with self.intake.filled(spark, events, out, name, LogOptions(**options)) as table:
            found = []
            if table.count():
                rows = _sightings(table, keys.slide_of("time", layout))
                rows = rows if history is None else history.filter(rows, "source", invert=True)
                firsts = rows.groupBy("source").agg(F.min(F.struct("set", "first", "events")))
                for source, (number, first, count) in firsts.collect():
                    found.append(
                        NewSource(source, as_datetime(first), *layout.bounds(number), count)
                    )
            found.sort(key=lambda each: (each.first_seen, each.source))
            findings = Findings.of(table, found, Status(rejected=table.rejected()))
        if history is not None:
            history.add([each.source for each in found])
        return findings


@dataclass(frozen=True)
class CommonSources:
    intake: Intake
    threshold: int | None
    per: str

    @staticmethod
    def empty_history() -> "FilterGroup":
        from vaws_spark.sketches import FilterGroup  # it needs an extra

        return FilterGroup(1e-4)

    def find(
        self,
        spark: SparkSession,
        events: Given,
        *,
        history: "FilterGroup | None" = None,
        out: Location | None = None,
        name: str | None = None,
        **options: Any,
    ) -> Findings[CommonSource]:
        """As for `Detector.find`. The sets in `history` count too, and these are added to them."""
        layout = self.intake.layout
        prefix = "log " if self.per == "log" else f"window of {spelled(layout.window)} number "
        if history and (odd := [n for n in history.names if not n.startswith(prefix)]):
            raise ConfigurationError(
                f"The history has the set {odd[0]!r}, which cannot be counted with a "
                f"{prefix.removesuffix(' number ').strip()}. Give each way of counting its own."
            )
        if self.per == "log" and isinstance(events, DataFrame) and not name:
            raise ConfigurationError("A DataFrame counts as one log. Say which, with name=.")
        how = LogOptions(**options)
        with self.intake.filled(spark, events, out, name or "events", how) as table:
            found = []
            if table.count():
                which = LOG if self.per == "log" else keys.slide_of("time", layout)
                rows = _sightings(table, f"concat('{prefix}', {which})").select("set", "source")
                found = self._common(rows.localCheckpoint(), history)
            return Findings.of(table, found, Status(rejected=table.rejected()))

    def _common(self, rows: DataFrame, history: "FilterGroup | None") -> list[CommonSource]:
        # A set that the history has already may have gained sources, so it is counted there.
        old = history.names if history else []
        fresh = {row[0] for row in rows.select("set").distinct().collect()} - set(old)
        sets = len(fresh) + len(old)
        default = int(np.clip(sets // 2, 1, _MOST_BY_DEFAULT))
        threshold = default if self.threshold is None else self.threshold
        is_fresh = F.col("set").isin(sorted(fresh)) if old else F.lit(True)
        exact = rows.groupBy("source").agg(F.count_if(is_fresh).alias("count"))
        hopeful = exact.where(F.col("count") + len(old) > threshold).collect()
        sources, counts = [row[0] for row in hopeful], np.array([row[1] for row in hopeful], float)
        errors = np.zeros(len(sources))
        if history:
            more, errors, _ = history.add_all(rows, "set", "source").count(sources, among=old)
            counts += more
        found = [
            CommonSource(source, round(count), round(error, 2), sets)
            for source, count, error in zip(sources, counts.tolist(), errors.tolist(), strict=True)
            if round(count) > threshold
        ]
        return sorted(found, key=lambda each: (-each.count, each.source))


def _sightings(table: WindowTable, which_set: str) -> DataFrame:
    rows = table.events().where("source IS NOT NULL")
    return rows.groupBy(F.expr(which_set).alias("set"), "source").agg(
        F.min(F.unix_micros("time")).alias("first"), F.count("*").alias("events")
    )
