"""Flows that take a large share of a window's bytes."""

from dataclasses import dataclass
from typing import Literal

from pyspark.sql import DataFrame

from vaws_spark import windows
from vaws_spark.detect.detections import Detector
from vaws_spark.detect.incidents import Hit, Incident
from vaws_spark.detect.intake import Intake
from vaws_spark.durations import Duration
from vaws_spark.errors import ConfigurationError
from vaws_spark.windows.layout import Layout

_FLOWS = {
    "source": ["source"],
    "pair": ["source", "destination"],
    "service": ["source", "destination", "port"],
}


@dataclass(frozen=True)
class HeavyFlow(Incident):
    """Its `peak` is in bytes."""

    destination: str | None
    port: int | None
    share: float  # of the window with that peak


def heavy_flows(
    threshold: float = 0.04,
    *,
    by: Literal["source", "pair", "service"] = "pair",
    window: Duration = "10m",
    slide: Duration = "1m",
) -> Detector:
    """Flows with more than the share `threshold` of a window's bytes. The counts are exact.

    A flow is all from a source, or from a source to a destination, or to one of its ports.
    """
    from vaws_spark.sketches.shares import Shares  # it needs an extra

    if by not in _FLOWS:
        raise ConfigurationError(f"by is {by!r}, but must be one of {', '.join(_FLOWS)}.")
    shares = Shares(_FLOWS[by], "bytes", threshold)

    def heavy(sums: DataFrame, window: str) -> DataFrame:
        return shares.above(sums, window).withColumnRenamed("bytes", "count")

    intake = Intake("heavy-flows", Layout.of(window, slide, flows=1), "bytes", _FLOWS[by])
    function = windows.Together(heavy, per_slide=shares.of_suspects)
    return Detector("heavy-flow", "bytes", intake, function, f"{by}-over-{threshold}", _described)


def _described(incident: Incident, peak: Hit) -> HeavyFlow:
    more: Hit = {name: peak.get(name) for name in ("destination", "port", "share")}
    return HeavyFlow(**vars(incident) | more)
