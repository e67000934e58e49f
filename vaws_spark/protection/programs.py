"""Protecting an application, or every application that a script starts."""

import runpy
import sys
import threading
from collections.abc import Sequence
from functools import cache, wraps
from pathlib import Path
from typing import Any

from pyspark import SparkContext

from vaws_spark.control import Controller
from vaws_spark.protection import frames, libraries, rdds
from vaws_spark.protection.guard import Guard

_lock = threading.Lock()


def protect(control: Controller) -> None:
    with _lock:
        if not control.guard and control.settings.mode != "off":
            _divert_pyspark()
            control.guard = Guard(control)


def run_script(script: Path, arguments: Sequence[str]) -> None:
    """Run it as `__main__`, and then print the reports. It configures its own session."""
    controls: list[Controller] = []
    start, stop = SparkContext.__init__, SparkContext.stop

    @wraps(start)
    def start_protected(sc: SparkContext, *given: Any, **keywords: Any) -> None:
        start(sc, *given, **keywords)
        controls.append(Controller.of(sc))
        protect(controls[-1])

    @wraps(stop)
    def stop_on_record(sc: SparkContext) -> None:
        try:
            if control := vars(sc).get("_vaws_controller"):
                control.report()  # which takes in the last plain jobs
        finally:
            stop(sc)

    SparkContext.__init__, SparkContext.stop = start_protected, stop_on_record  # type: ignore[method-assign, assignment]
    sys.argv, sys.path[0] = [str(script), *arguments], str(script.resolve().parent)
    try:
        runpy.run_path(str(script), run_name="__main__")
    finally:
        sys.stdout.flush()
        for control in controls:
            print(f"\n{control.report()}", file=sys.stderr)


@cache
def _divert_pyspark() -> None:
    for part in rdds, frames, libraries:
        part.install()
