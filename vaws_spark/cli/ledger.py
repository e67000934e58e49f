"""`vaws report` and `vaws pardon`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from vaws_spark.cli.messages import errors_as_messages

LedgerPath = Annotated[str, typer.Argument(metavar="LEDGER", help="As spark.vaws.ledger.")]


def report(
    path: LedgerPath,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a page.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    host: Annotated[str | None, typer.Option(help="List the results that rested on it.")] = None,
) -> None:
    """Show what a ledger records: the work, the disputes, and the evidence for convictions."""
    if html and (as_json or host):
        raise typer.BadParameter("--html goes with neither --json nor --host.")
    with errors_as_messages():
        from vaws_spark.audit.events import plain
        from vaws_spark.audit.ledger import Ledger
        from vaws_spark.audit.report import listed, printable

        if html:
            html.write_text(Ledger(path).report().to_html(), "utf-8")
        elif host is None:
            whole = Ledger(path).report()
            typer.echo(whole.to_json() if as_json else whole)
        elif as_json:
            typer.echo(
                json.dumps([*map(asdict, Ledger(path).results_resting_on(host))], default=plain)
            )
        else:
            lines = [
                f"{each.time:%Y-%m-%d %H:%M:%S} {each.application}, {each.job}, {each.stage}: "
                f"{each.partitions:,} vouched for with {listed(each.others) or 'nobody else'}"
                for each in Ledger(path).results_resting_on(host)
            ]
            typer.echo("\n".join(map(printable, lines or [f"No result rested on {host}."])))


def pardon(
    path: LedgerPath, host: Annotated[str, typer.Argument(help="A failure domain.")]
) -> None:
    """Lift a conviction, for the applications that start from now on."""
    with errors_as_messages():
        from vaws_spark.audit.ledger import Ledger
        from vaws_spark.audit.report import printable

        Ledger(path).pardon(host)
    typer.echo(f"Pardoned {printable(host)}.")
