"""Argument parsing. Each command imports what it needs, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated

import typer

from vaws_spark.cli import detect, doctor, ledger, simulation, sites, windows
from vaws_spark.cli.messages import errors_as_messages

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """Run PySpark jobs on machines that you do not fully trust."""


@app.command()
def demo(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[windows | sites | FILE...]",
            help="UTF-8 text. By default, Python's language reference.",
        ),
    ] = None,
) -> None:
    """Count words on five executors, one of which silently drops some.

    `vaws demo windows` finds a port scan that an executor tries to hide.
    `vaws demo sites` joins three sites' tables, and sends nothing to the public one.
    """
    with errors_as_messages():
        if files == [Path("windows")]:
            from vaws_spark.cli import demo_windows

            demo_windows.run()
        elif files == [Path("sites")]:
            from vaws_spark.cli import demo_sites

            demo_sites.run()
        else:
            from vaws_spark.cli.demo import run

            run(files or [])


@app.command()
def check(
    path: Annotated[Path, typer.Argument(help="A Parquet or Delta table that vaws wrote.")],
) -> None:
    """Say which of a table's files differ from what its verified writes recorded."""
    from vaws_spark.storage import manifest

    with errors_as_messages():
        findings = vars(manifest.check(path))
    intact = findings.pop("intact")
    for state, names in findings.items():
        for name in names:
            typer.echo(f"{state + ':':<12}{name}")
    counts = [f"{len(names):,} {state}" for state, names in findings.items() if names]
    typer.echo(f"Files: {', '.join([f'{len(intact):,} intact', *counts])}.")
    raise typer.Exit(1 if counts else 0)


app.add_typer(windows.app, name="windows")
app.add_typer(detect.app, name="detect")
app.add_typer(sites.app, name="sites")
app.command()(doctor.doctor)
app.command()(ledger.report)
app.command()(ledger.pardon)
app.command()(simulation.simulate)
app.command()(simulation.evaluate)
