"""Showing and saving the answer to a query across sites."""

import uuid
from pathlib import Path

import pyarrow as pa
from pyarrow import csv, feather, parquet

from vaws_spark.audit.report import aligned
from vaws_spark.errors import ConfigurationError, WriteError
from vaws_spark.sites import Answer
from vaws_spark.sites.planning.drawing import amount

_WRITERS = {".parquet": parquet.write_table, ".arrow": feather.write_feather, ".csv": csv.write_csv}


def require_writable(path: Path) -> None:
    if path.suffix.lower() not in _WRITERS:
        raise ConfigurationError(f"--output must end in one of {', '.join(_WRITERS)}.")
    if path.exists() or not path.parent.is_dir():
        raise ConfigurationError(f"--output must be a new file in a directory, and {path} is not.")


def save(table: pa.Table, path: Path) -> None:
    """Whole or not at all."""
    if repeated := [name for name in table.column_names if table.column_names.count(name) > 1]:
        raise WriteError(f"The answer has two columns named {repeated[0]}. Give one an alias.")
    draft = path.with_name(f".{uuid.uuid4()}.tmp")
    try:
        _WRITERS[path.suffix.lower()](table, draft)
        draft.replace(path)
    except pa.ArrowException as error:
        raise WriteError(f"The answer does not fit a {path.suffix} file: {error}") from error
    finally:
        draft.unlink(missing_ok=True)


def shown(table: pa.Table, most: int) -> str:
    columns = [column[:most].to_pylist() for column in table.columns]
    rows = [["NULL" if v is None else str(v) for v in row] for row in zip(*columns, strict=True)]
    more = f"\n... and {len(table) - most:,} more rows. Give --output for them all."
    return aligned([table.column_names, *rows]) + more * (len(table) > most)


def summary(answer: Answer) -> str:
    receipt = answer.receipt
    parts = [f"Rows: {len(answer.table):,}. Shipped: {amount(receipt.bytes_shipped)}."]
    for heading, sites in [
        ("Verified at", [site for site, is_so in receipt.verified.items() if is_so]),
        ("Not verified at", [site for site, is_so in receipt.verified.items() if not is_so]),
        ("Could not reach", receipt.down),
    ]:
        parts += [f"{heading} {', '.join(sites)}."] * bool(sites)
    return " ".join(parts)
