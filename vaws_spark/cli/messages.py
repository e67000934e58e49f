"""How commands end when something is wrong."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import typer

from vaws_spark.errors import VawsError


@contextmanager
def errors_as_messages() -> Iterator[None]:
    # Py4J logs a traceback for Ctrl-C.
    logging.root.disabled = logging.getLogger("py4j.clientserver").disabled = True
    try:
        yield
    except (VawsError, OSError) as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(1) from error
