"""Running a detection from the command line, and printing what it found."""

import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

import typer

from vaws_spark.cli.messages import errors_as_messages

_LONG_BYTES = 50 << 20
# Fields, in the order that they are shown.
_HEADINGS = {
    "source": "source",
    "destination": "destination",
    "port": "port",
    "peak": "peak {unit}",
    "share": "share",
    "peak_start": "in the window from",
    "first_seen": "first seen",
    "start": "start (UTC)",
    "end": "end",
    "id": "id",
    "events": "events",
    "count": "is in",
    "error": "give or take",
    "out_of": "out of",
}


def find_and_print(
    choose: Callable[[Any], Any],
    files: list[Path],
    out: str | None,
    as_json: bool,
    options: dict[str, Any],
    history: Path | None = None,
) -> None:
    logging.getLogger("vaws_spark.windows").setLevel(logging.ERROR)  # the summary says it
    with errors_as_messages():
        from vaws_spark import api, detect, logs
        from vaws_spark.audit.events import plain
        from vaws_spark.cli.sessions import session
        from vaws_spark.cluster.local import FOR_LONG_WORK

        detector = choose(detect)
        for file in files:  # most mistakes show at once, before Spark has taken time to start
            next(logs.read_log(file, detector.intake.needs, logs.LogOptions(**options)), None)
        if history:
            if not history.exists():
                detector.empty_history().save(history)
            options["history"] = detector.empty_history().load(history)
        is_long = sum(file.stat().st_size for file in files) > _LONG_BYTES
        with session(FOR_LONG_WORK if is_long else {}) as spark:
            found = detector.find(spark, files, out=out, **options)
            report = api.controller(spark).report()
        if as_json:
            for incident in found.incidents:
                typer.echo(json.dumps(asdict(incident), default=plain))
        elif found.incidents:
            typer.echo(table(found.incidents, getattr(detector, "unit", "")) + "\n")
        typer.echo(_summary(found, report), err=as_json)
        if history:  # only now, or a source could go into it without having been reported
            options["history"].save(history)


def table(found: Sequence[Any], unit: str) -> str:
    from vaws_spark.audit.report import aligned

    shown = [n for n in _HEADINGS if any(getattr(each, n, None) is not None for each in found)]
    rows = [[_cell(name, getattr(each, name)) for name in shown] for each in found]
    return aligned([[_HEADINGS[name].format(unit=unit) for name in shown], *rows])


def _cell(name: str, value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    if name == "share":
        return f"{value:.1%}"
    is_amount = isinstance(value, int) and name != "port"
    return f"{value:,}" if is_amount else "-" if value is None else str(value)


def _summary(found: Any, report: Any) -> str:
    from vaws_spark.audit.report import printable
    from vaws_spark.windows.runner import listed

    lines = [f"Incidents: {len(found.incidents):,}. Events: {found.events:,}."]
    if rejected := found.status.rejected:
        lines += [f"Rejected: {sum(rejected.values()):,}, such as"]
        lines += [f"  {printable(problem)}" for problem in found.problems or [listed(rejected)]]
    return "\n".join([*lines, str(report) if report.convictions else report.headline()])
