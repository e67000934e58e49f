"""`vaws detect`: the commands and their options."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from vaws_spark.cli.findings import find_and_print

app = typer.Typer(no_args_is_help=True, help="Find attacks and heavy flows in logs, verified.")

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
History = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", dir_okay=False, help="A sketch of earlier runs, and then this one."
    ),
]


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
    find_and_print(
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
    find_and_print(
        lambda detect: detect.brute_force(threshold, window=window, slide=slide),
        files,
        out,
        as_json,
        options,
    )


@app.command()
def heavy_flows(
    files: Files,
    window: str = "10m",
    slide: str = "1m",
    threshold: Annotated[str, typer.Option(metavar="SHARE", help="Such as 0.04 or 4%.")] = "4%",
    by: Annotated[
        Literal["source", "pair", "service"],
        typer.Option(help="A flow is a source's, or with a destination, or with its port too."),
    ] = "pair",
    out: Out = None,
    as_json: Json = False,
    column: Columns = None,
    timezone: Zone = "UTC",
    year: Year = None,
    time_format: TimeFormat = None,
) -> None:
    """Find flows with more than a share of a window's bytes."""
    try:
        share = float(threshold[:-1] + "e-2" if threshold.endswith("%") else threshold)
    except ValueError:
        raise typer.BadParameter(f"--threshold takes 0.04 or 4%, not {threshold!r}.") from None
    options = _options(column, timezone, year, time_format)
    find_and_print(
        lambda detect: detect.heavy_flows(share, by=by, window=window, slide=slide),
        files,
        out,
        as_json,
        options,
    )


@app.command()
def new_sources(
    files: Files,
    window: str = "10m",
    history: History = None,
    out: Out = None,
    as_json: Json = False,
    column: Columns = None,
    timezone: Zone = "UTC",
    year: Year = None,
    time_format: TimeFormat = None,
) -> None:
    """Find sources that were in no earlier window."""
    options = _options(column, timezone, year, time_format)
    find_and_print(
        lambda detect: detect.new_sources(window=window), files, out, as_json, options, history
    )


@app.command()
def common_sources(
    files: Files,
    window: str = "10m",
    threshold: Annotated[
        int | None,
        typer.Option(help="Report a source in more than this many. By default half, up to 10."),
    ] = None,
    per: Annotated[Literal["window", "log"], typer.Option(help="What to count.")] = "window",
    history: History = None,
    out: Out = None,
    as_json: Json = False,
    column: Columns = None,
    timezone: Zone = "UTC",
    year: Year = None,
    time_format: TimeFormat = None,
) -> None:
    """Find sources that recur across many windows, or logs."""
    options = _options(column, timezone, year, time_format)
    find_and_print(
        lambda detect: detect.common_sources(threshold, per=per, window=window),
        files,
        out,
        as_json,
        options,
        history,
    )


def _options(
    columns: list[str] | None, zone: str, year: int | None, form: str | None
) -> dict[str, Any]:
    if bad := [pair for pair in columns or () if "=" not in pair]:
        raise typer.BadParameter(f"--column takes OURS=THEIRS, such as port=dpt, not {bad[0]!r}.")
    pairs = dict(pair.split("=", 1) for pair in columns or ())
    return {"columns": pairs, "timezone": zone, "year": year, "time_format": form}
