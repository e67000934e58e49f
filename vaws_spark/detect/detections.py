"""Detections that run a window function, and join its results into incidents."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.streaming.query import StreamingQuery

from vaws_spark import windows
from vaws_spark.detect.incidents import Herald, Hit, Incident, incidents
from vaws_spark.detect.intake import Findings, Given, Intake
from vaws_spark.durations import Duration
from vaws_spark.errors import ConfigurationError
from vaws_spark.logs import LogOptions
from vaws_spark.logs.options import Needs
from vaws_spark.storage.places import Location
from vaws_spark.windows.layout import Layout
from vaws_spark.windows.methods import Function
from vaws_spark.windows.runner import Runner
from vaws_spark.windows.table import WindowTable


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
    needs: Needs = "port" if count == "ports" else "destination"
    return _counting("port-scan", count, needs, threshold, Layout.of(window, slide, flows=1))


def brute_force(
    threshold: int = 20, *, window: Duration = "10m", slide: Duration = "1m"
) -> "Detector":
    """Sources with more than `threshold` failed logins in a window."""
    layout = Layout.of(window, slide, flows=1)
    return _counting("brute-force", "failures", "failures", threshold, layout)


def require_count(threshold: object) -> None:
    if type(threshold) is not int or not 0 <= threshold < 2**63:
        raise ConfigurationError(
            f"The threshold is {threshold!r}, but must be a whole number, at least 0."
        )


def _counting(kind: str, unit: str, needs: Needs, threshold: int, layout: Layout) -> "Detector":
    require_count(threshold)
    aggregate = windows.Aggregate(
        "source",
        where="source IS NOT NULL" + " AND failures > 0" * (needs == "failures"),
        monotone=True,
        count=(windows.sum if needs == "failures" else windows.count_distinct)(needs),
        having=f"count > {threshold}",
    )
    intake = Intake(f"{kind}-{unit}", layout, needs)
    return Detector(kind, unit, intake, aggregate, f"over-{threshold}")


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
    intake: Intake
    function: Function  # its results have a `source` and a `count`
    results: str  # their directory in the window table
    describe: Callable[[Incident, Hit], Incident] = lambda incident, _: incident

    def find(
        self,
        spark: SparkSession,
        events: Given,
        *,
        out: Location | None = None,
        name: str = "events",
        **options: Any,
    ) -> Findings[Incident]:
        """Look through log files, or a DataFrame. `options` are those of `logs.LogOptions`.

        With `out`, the tables are kept there, and the incidents are those of all that it has been
        given. A log that was given before adds only its new lines, and each DataFrame needs its
        own `name`.
        """
        with self.intake.filled(spark, events, out, name, LogOptions(**options)) as table:
            status = table.run(self.function, table.path / self.results, roll=False).status
            return Findings.of(table, self._incidents(table), status)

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
        table = self.intake.table(stream.sparkSession, out)
        runner = table.runner(self.function, table.path / self.results, quiet=quiet, roll=False)
        if on_incident:
            herald = Herald(table.path / self.results / "_told", on_incident)
            runner.after_step = lambda: herald.tell(self._incidents(table))
        query = table.follow(self.intake.named(stream, LogOptions(columns or {})), source)
        return Watch(query, runner.start(), lambda: self._incidents(table))

    def _incidents(self, table: WindowTable) -> list[Incident]:
        """The results are verified and few, so the driver reads them."""
        if not ((path := table.path / self.results) / "_delta_log").exists():
            return []
        hits = path.delta_table().to_pyarrow_dataset().to_table().to_pylist()
        slide = timedelta(microseconds=table.layout.slide)
        return [self.describe(*each) for each in incidents(self.kind, hits, slide)]
