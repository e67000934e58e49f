"""The detections: an aggregate for each source, run on a window table."""

import os
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.streaming.query import StreamingQuery

from vaws_spark import windows
from vaws_spark.detect.incidents import Herald, Incident, incidents
from vaws_spark.durations import Duration
from vaws_spark.errors import ConfigurationError
from vaws_spark.logs import SCHEMA, LogOptions, read_log
from vaws_spark.queries.columns import column
from vaws_spark.storage.places import Location, Place
from vaws_spark.windows.layout import Layout
from vaws_spark.windows.runner import Runner, Status
from vaws_spark.windows.table import WindowTable

Field = Literal["port", "destination", "failures"]


def port_scans(
    threshold: int = 100,
    *,
    count: Literal["ports", "hosts"] = "ports",
    window: Duration = "10m",
    slide: Duration = "1m",
) -> "Detector":
    """Sources that touch more than `threshold` distinct destination ports, or hosts, in a window.

    detect.port_scans(100).find(spark, ["conn.log.gz"]).incidents
    """
    if count not in ("ports", "hosts"):
        raise ConfigurationError(f"count is {count!r}, but must be ports or hosts.")
    needs: Field = "port" if count == "ports" else "destination"
    return Detector("port-scan", count, needs, threshold, Layout.of(window, slide, flows=1))


def brute_force(
    threshold: int = 20, *, window: Duration = "10m", slide: Duration = "1m"
) -> "Detector":
    """Sources with more than `threshold` failed logins in a window."""
    layout = Layout.of(window, slide, flows=1)
    return Detector("brute-force", "failures", "failures", threshold, layout)


@dataclass(frozen=True)
class Findings:
    incidents: list[Incident]
    events: int  # that are in windows
    status: Status
    problems: list[str] = field(default_factory=list)  # with the first few rejected lines


@dataclass(frozen=True)
class Watch:
    """A detection that follows a stream in the background."""

    query: StreamingQuery
    runner: Runner
    incidents: Callable[[], list[Incident]]

    def wait(self) -> None:
        """Until the stream or the runner stops. If an error stopped it, raise that."""
        try:
            while not self.query.awaitTermination(1) and self.runner.wait(0).running:
                pass
        finally:
            self.stop()

    def stop(self) -> None:
        self.query.stop()
        self.runner.stop()


@dataclass(frozen=True)
class Detector:
    kind: str
    unit: str
    needs: Field
    threshold: int
    layout: Layout

    def __post_init__(self) -> None:
        if type(self.threshold) is not int or not 0 <= self.threshold < 2**63:
            raise ConfigurationError(
                f"The threshold is {self.threshold!r}, but must be a whole number, at least 0."
            )

    def find(
        self,
        spark: SparkSession,
        events: DataFrame | Location | Iterable[Location],
        *,
        out: Location | None = None,
        name: str = "events",
        **options: Any,
    ) -> Findings:
        """Look through log files, or a DataFrame. `options` are those of `logs.LogOptions`.

        With `out`, the tables are kept there, and the incidents are those of all that it has been
        given. A log that was given before adds only its new lines, and each DataFrame needs its
        own `name`.
        """
        if out is None:
            with tempfile.TemporaryDirectory(prefix="vaws-detect-") as scratch:
                return self.find(spark, events, out=scratch, **options)
        table, settings = self._table(spark, out), LogOptions(**options)
        if isinstance(events, DataFrame):
            table.ingest(self._named(events, settings), name)
        else:
            for path in [events] if isinstance(events, str | os.PathLike) else events:
                pieces = (
                    _attributed(piece, path) for piece in read_log(path, self.needs, settings)
                )
                table.ingest_log(pa.RecordBatchReader.from_batches(SCHEMA, pieces))
        status = table.run(self._aggregate(), self._results(table), roll=False).status
        has_problems = status.rejected and not isinstance(events, DataFrame)
        problems = table.rejects().select("problem").dropna().take(3) if has_problems else []
        return Findings(self._incidents(table), table.count(), status, [row[0] for row in problems])

    def watch(
        self,
        stream: DataFrame,
        out: Location,
        *,
        on_incident: Callable[[Incident], object] | None = None,
        source: str = "stream",
        quiet: Duration = "5m",
        columns: dict[str, str] | None = None,
    ) -> Watch:
        """Follow a stream. `on_incident` gets each incident when it begins, and when it changes.

        It takes over from any earlier watch of this `out` and `source`.
        """
        table = self._table(stream.sparkSession, out)
        runner = table.runner(self._aggregate(), self._results(table), quiet=quiet, roll=False)
        if on_incident:
            herald = Herald(self._results(table) / "_told", on_incident)
            runner.after_step = lambda: herald.tell(self._incidents(table))
        query = table.follow(self._named(stream, LogOptions(columns or {})), source)
        return Watch(query, runner.start(), lambda: self._incidents(table))

    def _table(self, spark: SparkSession, out: Location) -> WindowTable:
        window, slide = (timedelta(microseconds=n) for n in (self.layout.window, self.layout.slide))
        return WindowTable(
            spark, os.path.join(out, f"{self.kind}-{self.unit}"), window, slide, flows=1
        )

    def _results(self, table: WindowTable) -> Place:
        return table.path / f"over-{self.threshold}"

    def _aggregate(self) -> windows.Aggregate:
        measure = (windows.sum if self.needs == "failures" else windows.count_distinct)(self.needs)
        return windows.Aggregate(
            "source",
            where="source IS NOT NULL" + " AND failures > 0" * (self.needs == "failures"),
            monotone=True,
            count=measure,
            having=F.col("count") > self.threshold,
        )

    def _named(self, events: DataFrame, options: LogOptions) -> DataFrame:
        given, chosen = {name.lower() for name in events.columns}, []
        for ours, kind in ("time", None), ("source", "string"), (self.needs, None):
            theirs = options.columns.get(ours, ours)
            if theirs.lower() in given:
                chosen.append((column(theirs).cast(kind) if kind else column(theirs)).alias(ours))
            else:
                raise ConfigurationError(
                    f"The events have no column {theirs}. Give columns={{{ours!r}: ...}} one of "
                    f"{events.columns}."
                )
        return events.select(*chosen)

    def _incidents(self, table: WindowTable) -> list[Incident]:
        """The results are verified and few, so the driver reads them."""
        if not ((path := self._results(table)) / "_delta_log").exists():
            return []
        names = ["source", "window_start", "window_end", "count"]
        hits = path.delta_table().to_pyarrow_dataset().to_table(names).to_pydict().values()
        return incidents(
            self.kind, zip(*hits, strict=True), timedelta(microseconds=self.layout.slide)
        )


def _attributed(piece: pa.RecordBatch, path: Location) -> pa.RecordBatch:
    problems = pc.binary_join_element_wise(Path(path).name, piece["problem"], ", ")
    return piece.set_column(SCHEMA.get_field_index("problem"), "problem", problems)
