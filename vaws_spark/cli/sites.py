"""`vaws sites`."""

import logging
import signal
import threading
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from vaws_spark.cli.messages import errors_as_messages
from vaws_spark.errors import ConfigurationError

_ROWS_SHOWN = 100

app = typer.Typer(no_args_is_help=True, help="Run SQL across sites that keep data from each other.")

Catalogue = Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="In TOML.")]
Sql = Annotated[str, typer.Argument(help="A query, or a .sql file with one.")]
User = Annotated[str | None, typer.Option(help="Needed if the catalogue has several.")]
Planner = Annotated[Literal["latency", "paper"], typer.Option(help="Ours, or QueryGuard's.")]
File = Annotated[Path | None, typer.Option(exists=True, dir_okay=False, metavar="FILE")]


@app.command()
def init(directory: Path) -> None:
    """Make keys, and an example catalogue with data and a query."""
    with errors_as_messages():
        from vaws_spark import sites

        path = sites.init(directory)
    typer.echo(f"Wrote {path}. Start each site in a terminal of its own, and then ask:\n")
    for site in sites.Catalogue.load(path).sites:
        typer.echo(f"  vaws sites serve {path} {site}")
    typer.echo(f"  vaws sites query {path} {path.with_name('query.sql')}")


@app.command()
def key(
    file: Annotated[Path, typer.Argument(help="keys/site-NAME.pem or keys/user-NAME.pem")],
) -> None:
    """Make a private key, and print its public half for the catalogue."""
    with errors_as_messages():
        from vaws_spark import sites

        typer.echo(f'keys = ["{sites.make_key(file)}"]')


@app.command()
def describe(
    path: Annotated[Path, typer.Argument(exists=True, help="A Parquet or Delta table.")],
    ranges: Annotated[bool, typer.Option(help="Publish least and greatest values too.")] = False,
) -> None:
    """Print a table's rows and columns, for the catalogue."""
    with errors_as_messages():
        from vaws_spark import sites

        entry = sites.describe(path, ranges=ranges)
    import tomli_w

    typer.echo(tomli_w.dumps({"tables": {path.resolve().stem.lower(): entry}}), nl=False)


@app.command()
def serve(
    catalogue: Catalogue,
    site: str,
    executors: Annotated[int, typer.Option(help="Verify on a local cluster of so many.")] = 0,
    properties_file: Annotated[
        Path | None,
        typer.Option(exists=True, metavar="FILE", help="A cluster, as for spark-submit."),
    ] = None,
    bind: Annotated[str, typer.Option(help="Any but loopback needs TLS.")] = "127.0.0.1",
    certificate: File = None,
    private_key: File = None,
    state: Annotated[
        Path | None, typer.Option(metavar="DIR", help="By default, state/ beside the catalogue.")
    ] = None,
) -> None:
    """Run one site until it is interrupted."""
    with errors_as_messages():
        from vaws_spark.cli.sessions import for_a_site
        from vaws_spark.sites.processes import READY
        from vaws_spark.sites.server import Setup, SiteServer

        tls = {"certificate": certificate, "private_key": private_key}
        setup, stop = Setup(catalogue, site, bind=bind, state=state, **tls), threading.Event()
        logging.basicConfig(format="%(asctime)s %(message)s")
        logging.getLogger("vaws_spark.sites").setLevel(logging.INFO)
        with for_a_site(executors, properties_file) as spark, SiteServer(setup, spark) as server:
            from pyspark.logger import PySparkLogger  # which only Spark 4 has

            PySparkLogger.getLogger("SQLQueryContextLogger").disabled = True  # we log the gist
            for number in signal.SIGINT, signal.SIGTERM:
                signal.signal(number, lambda *_: stop.set())
            how = "verified" if server.verifies else "not verified, as it has no cluster to do so"
            print(f"{site} {READY} {server.location}. Its work is {how}.", flush=True)
            stop.wait()


@app.command()
def explain(
    catalogue: Catalogue, sql: Sql, user: User = None, planner: Planner = "latency"
) -> None:
    """Draw the plan, and what each site gets to see. No site need be running."""
    with errors_as_messages():
        from vaws_spark import sites

        typer.echo(sites.explain(catalogue, _text(sql), user=user, planner=planner))


@app.command()
def query(
    catalogue: Catalogue,
    sql: Sql,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a .parquet, .arrow or .csv file.")
    ] = None,
    user: User = None,
    token: Annotated[
        Path | None, typer.Option(exists=True, metavar="FILE", help="In place of the user's key.")
    ] = None,
    planner: Planner = "latency",
    now: Annotated[
        datetime | None, typer.Option(help="Where [RANGE ...] ends, in local time.")
    ] = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS")] = 3600,
) -> None:
    """Run a query, and print or save its answer."""
    with errors_as_messages():
        from vaws_spark import sites
        from vaws_spark.cli import answers

        if output:
            answers.require_writable(output)
        client = sites.Client(catalogue, user, token=_read(token) if token else None)
        answer = client.query(_text(sql), planner=planner, now=now, timeout=timeout)
        if output:
            answers.save(answer.table, output)
        else:
            typer.echo(answers.shown(answer.table, _ROWS_SHOWN))
    typer.echo(answers.summary(answer), err=True)


@app.command()
def token(
    catalogue: Catalogue,
    action: Literal["get", "renew", "cancel"],
    file: Annotated[Path, typer.Argument(help="Where the token is kept.")],
    user: User = None,
) -> None:
    """Get, renew or cancel a delegation token, which lets a job query without the user's key."""
    with errors_as_messages():
        from vaws_spark import sites
        from vaws_spark.sites.keys import write_secret

        if action == "get" and file.exists():
            raise ConfigurationError(f"{file} exists. Renew that token, or name a new file.")
        held = None if action == "get" else _read(file)
        client = sites.Client(catalogue, user, token=held)
        if action == "cancel":
            return client.cancel()
        fresh = client.renew() if action == "renew" else client.login()
        write_secret(file, fresh.encode(), replaces=action == "renew")


def _text(sql: str) -> str:
    is_file = sql.lower().endswith(".sql") and "select" not in sql.lower().split()
    return _read(Path(sql)) if is_file else sql


def _read(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig").strip()
    except UnicodeError:
        raise ConfigurationError(f"{path} is not UTF-8 text.") from None
