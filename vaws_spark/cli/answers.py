"""Showing and saving the answer to a query across sites."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import csv, feather, parquet

from vaws_spark.audit.report import aligned
from vaws_spark.errors import ConfigurationError
from vaws_spark.sites import Answer
from vaws_spark.sites.planning.drawing import amount

_WRITERS = {".parquet": parquet.write_table, ".arrow": feather.write_feather, ".csv": csv.write_csv}


def writer(path: Path) -> Callable[[pa.Table, Any], None]:
    if path.suffix.lower() not in _WRITERS:
        raise ConfigurationError(f"--output must end in one of {', '.join(_WRITERS)}.")
    if path.exists() or not path.parent.is_dir():
        raise ConfigurationError(f"--output must be a new file in a directory, and {path} is not.")
    return _WRITERS[path.suffix.lower()]  # type: ignore[no-any-return]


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
