"""Finding port scans and brute-force logins in sliding windows. See docs/detections.md."""

from vaws_spark.detect.detections import Detector, brute_force, port_scans
from vaws_spark.detect.incidents import Incident

__all__ = ["Detector", "Incident", "brute_force", "port_scans"]
