"""Naming a stage after the line of the user's program that made it."""

import sys
from pathlib import Path
from types import FrameType

_LIBRARIES = ("vaws_spark.", "pyspark.", "functools", "contextlib")


def call_site() -> str:
    """For example "reduceByKey at etl.py:12"."""
    frame: FrameType | None = sys._getframe(1)
    method = "verify"
    while frame and frame.f_globals.get("__name__", "").startswith(_LIBRARIES):
        if frame.f_globals["__name__"].startswith("vaws_spark.cli."):
            break
        method, frame = frame.f_code.co_name, frame.f_back
    return (
        f"{method} at {Path(frame.f_code.co_filename).name}:{frame.f_lineno}" if frame else method
    )
