"""`vaws doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from vaws_spark.cli.messages import errors_as_messages


def doctor(
    master: Annotated[str | None, typer.Option(metavar="URL", help="As for spark-submit.")] = None,
    conf: Annotated[list[str] | None, typer.Option(metavar="KEY=VALUE", help="Likewise.")] = None,
    properties_file: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, metavar="FILE", help="Likewise.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
) -> None:
    """Check a cluster, by default a local one, and say how to fix what is wrong."""
    if bad := [pair for pair in conf or () if "=" not in pair]:
        raise typer.BadParameter(f"--conf takes KEY=VALUE, not {bad[0]!r}.")
    with errors_as_messages():
        from vaws_spark import api
        from vaws_spark.cli.sessions import session, submitted

        options = [word for pair in conf or () for word in ("--conf", pair)]
        options += ["--master", master] if master else []
        options += ["--properties-file", str(properties_file)] if properties_file else []
        with submitted(options) if options else session({}) as spark:
            diagnosis = api.doctor(spark)
    typer.echo(diagnosis.to_json() if as_json else diagnosis)
    raise typer.Exit(bool(diagnosis.problems))
