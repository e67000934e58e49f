"""Finding attacks, heavy flows and notable sources in logs. See docs/detections.md."""

import vaws_spark.storage.delta  # noqa: F401  (first, since it names the extra if that is missing)
from vaws_spark.detect.detections import Detector, brute_force, port_scans
from vaws_spark.detect.heavy import HeavyFlow, heavy_flows
from vaws_spark.detect.incidents import Incident
from vaws_spark.detect.sources import CommonSource, NewSource, common_sources, new_sources

__all__ = [
    "CommonSource",
    "Detector",
    "HeavyFlow",
    "Incident",
    "NewSource",
    "brute_force",
    "common_sources",
    "heavy_flows",
    "new_sources",
    "port_scans",
]
