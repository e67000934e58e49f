"""`vaws detect port-scan` and `vaws detect brute-force`."""

import json
import logging
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from vaws_spark.cli.messages import errors_as_messages

if TYPE_CHECKING:
    from vaws_spark.detect import Detector, Incident

_LONG_BYTES = 50 << 20

app = typer.Typer(no_args_is_help=True, help="Find attacks in log files, verified.")

Files = Annotated[
    list[Path],
    typer.Argument(
        metavar="FILE...",
        exists=True,
        dir_okay=False,
        help="Zeek logs, flow CSVs, JSON Lines, Parquet or sshd's syslog, compressed or not.",
    ),
]
Threshold = Annotated[int, typer.Option(help="Report a source with more than this in a window.")]
Out = Annotated[str | None, typer.Option(metavar="DIR", help="Keep, and add to, tables here.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object for each incident.")]
Columns = Annotated[
    list[str] | None, typer.Option(metavar="OURS=THEIRS", help="Such as port=service_port.")
]
Zone = Annotated[str, typer.Option(help="Of times that name none.")]
Year = Annotated[int | None, typer.Option(help="Of a syslog's first line.")]
TimeFormat = Annotated[str | None, typer.Option(help="As for strptime, or s, ms, us or ns.")]


@app.command()
def port_scan(
    files: Files,
    window: str = "10m",
    slide: str = "1m",
    threshold: Threshold = 100,
    count: Annotated[Literal["ports", "hosts"], typer.Option(help="What to count.")] = "ports",
    out: Out = None,
    as_json: Json = False,
    column: Columns = None,
    timezone: Zone = "UTC",
    year: Year = None,
    time_format: TimeFormat = None,
) -> None:
    """Find sources that touch many distinct destination ports, or hosts."""
    options = _options(column, timezone, year, time_format)
    _run(
        lambda detect: detect.port_scans(threshold, count=count, window=window, slide=slide),
        files,
        out,
        as_json,
        options,
    )


@app.command()
def brute_force(
    files: Files,
    window: str = "10m",
    slide: str = "1m",
    threshold: Threshold = 20,
    out: Out = None,
    as_json: Json = False,
    column: Columns = None,
    timezone: Zone = "UTC",
    year: Year = None,
    time_format: TimeFormat = None,
) -> None:
    """Find sources with many failed logins."""
    options = _options(column, timezone, year, time_format)
    _run(
        lambda detect: detect.brute_force(threshold, window=window, slide=slide),
        files,
        out,
        as_json,
        options,
    )


def table(incidents: "list[Incident]", unit: str) -> str:
    from vaws_spark.audit.report import aligned

    rows = [
        [
            i.source,
            f"{i.peak:,}",
            *(f"{t:%Y-%m-%d %H:%M:%S}" for t in (i.peak_start, i.start, i.end)),
            i.id,
        ]
        for i in incidents
    ]
    names = ["source", f"peak {unit}", "in the window from", "start (UTC)", "end", "id"]
    return aligned([names, *rows])


def _options(
    columns: list[str] | None, zone: str, year: int | None, form: str | None
) -> dict[str, Any]:
    if bad := [pair for pair in columns or () if "=" not in pair]:
        raise typer.BadParameter(f"--column takes OURS=THEIRS, such as port=dpt, not {bad[0]!r}.")
    pairs = dict(pair.split("=", 1) for pair in columns or ())
    return {"columns": pairs, "timezone": zone, "year": year, "time_format": form}


def _run(
    choose: Callable[[Any], "Detector"],
    files: list[Path],
    out: str | None,
    as_json: bool,
    options: dict[str, Any],
) -> None:
    logging.getLogger("vaws_spark.windows").setLevel(logging.ERROR)  # the summary says it
    with errors_as_messages():
        from vaws_spark import api, detect, logs
        from vaws_spark.audit.events import plain
        from vaws_spark.audit.report import printable
        from vaws_spark.cli.sessions import session
        from vaws_spark.cluster.local import FOR_LONG_WORK
        from vaws_spark.windows.runner import listed

        detector = choose(detect)
        for file in files:  # most mistakes show at once, before Spark has taken time to start
            next(logs.read_log(file, detector.needs, logs.LogOptions(**options)), None)
        is_long = sum(file.stat().st_size for file in files) > _LONG_BYTES
        with session(FOR_LONG_WORK if is_long else {}) as spark:
            found = detector.find(spark, files, out=out, **options)
            report = api.controller(spark).report()
    if as_json:
        for incident in found.incidents:
            typer.echo(json.dumps(asdict(incident), default=plain))
    elif found.incidents:
        typer.echo(table(found.incidents, detector.unit) + "\n")
    summary = [f"Incidents: {len(found.incidents):,}. Events: {found.events:,}."]
    if found.status.rejected:
        summary += [f"Rejected: {sum(found.status.rejected.values()):,}, such as"]
        summary += [f"  {printable(p)}" for p in found.problems or [listed(found.status.rejected)]]
    summary.append(str(report) if report.convictions else report.headline())
    typer.echo("\n".join(summary), err=as_json)
