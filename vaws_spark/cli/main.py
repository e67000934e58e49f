"""Argument parsing. Each command imports what it needs, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated

import typer

from vaws_spark.errors import VawsError

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """Run PySpark jobs on machines that you do not fully trust."""


@app.command()
def demo(
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            exists=True, dir_okay=False, help="UTF-8 text. By default, Python's language reference."
        ),
    ] = None,
) -> None:
    """Count words on five executors, one of which silently drops some."""
    from vaws_spark.cli.demo import run

    try:
        run(files or [])
    except VawsError as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from error
