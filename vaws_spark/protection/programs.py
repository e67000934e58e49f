"""Protecting an application, or every application that a script starts."""

import runpy
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any

from pyspark import SparkContext
from pyspark.sql import SparkSession

from vaws_spark.cluster.runtime import refuse_connect
from vaws_spark.control import Controller
from vaws_spark.protection import frames, libraries, rdds
from vaws_spark.protection.guard import Guard

_lock = threading.Lock()


def protect(control: Controller) -> None:
    with _lock:
        _divert_pyspark()
        libraries.install_for_delta()
        control.guard = control.guard or Guard(control)


def run_script(script: Path, arguments: Sequence[str]) -> None:
    """Run it as `__main__`, and then print the reports. It configures its own session."""
    controls: list[Controller] = []

    def adopt(sc: SparkContext, _: None) -> None:
        controls.append(Controller.of(sc))
        protect(controls[-1])

    _after(SparkContext, "__init__", adopt)
    for name in "getOrCreate", "create":
        _after(SparkSession.Builder, name, lambda _, session: refuse_connect(session))
    sys.argv, sys.path[0] = [str(script), *arguments], str(script.resolve().parent)
    try:
        runpy.run_path(str(script), run_name="__main__")
    finally:
        sys.stdout.flush()
        reports = [str(control.report()) for control in controls]
        nothing = "vaws-spark: the script started no SparkContext, so nothing was verified."
        print("", *(reports or [nothing]), sep="\n", file=sys.stderr)


def _after(owner: type, name: str, follow_up: Callable[[Any, Any], None]) -> None:
    method = getattr(owner, name)

    @wraps(method)
    def followed(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        follow_up(self, result := method(self, *arguments, **keywords))
        return result

    setattr(owner, name, followed)


@cache
def _divert_pyspark() -> None:
    for part in rdds, frames, libraries:
        part.install()
    stop = SparkContext.stop

    @wraps(stop)
    def stop_on_record(self: SparkContext) -> None:
        with suppress(Exception):  # the JVM may be gone, and stopping must still work
            vars(self)["_vaws_controller"].guard.note_plain_jobs()
        stop(self)

    SparkContext.stop = stop_on_record  # type: ignore[method-assign]
