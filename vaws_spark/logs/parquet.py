"""Parquet, whose rows are numbered as if they were lines."""

import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from vaws_spark.logs.columns import Wanted
from vaws_spark.logs.files import codec_of, open_bytes
from vaws_spark.logs.rows import Rows


def is_parquet(path: Path) -> bool:
    with open_bytes(path) as file:
        return file.read(4) == b"PAR1"


def read_parquet(path: Path, wanted: Wanted) -> Iterator[Rows]:
    with open_bytes(path) as file:
        if codec_of(path) is None:
            yield from _read(file, wanted)
            return
        with tempfile.TemporaryFile() as copy:  # Parquet is read from its end
            shutil.copyfileobj(file, copy)
            yield from _read(copy, wanted)


def _read(file: IO[bytes], wanted: Wanted) -> Iterator[Rows]:
    parquet = pq.ParquetFile(
        file, coerce_int96_timestamp_unit="us", buffer_size=1 << 20, pre_buffer=False
    )
    names = wanted.require(_flat(parquet.schema_arrow.empty_table()).column_names)
    # Spark's INT96 times are in UTC, and do not say so.
    in_utc = {column.path for column in parquet.schema if column.physical_type == "INT96"}
    first_row = 1
    for batch in parquet.iter_batches(columns=sorted(set(names.values())), use_threads=False):
        table = _flat(pa.Table.from_batches([batch]))
        cells = {ours: table[name].combine_chunks() for ours, name in names.items()}
        has_timestamps = False
        for ours in cells.keys() & {"time", "date"}:
            if pa.types.is_timestamp(kind := cells[ours].type):
                zone = "UTC" if kind.tz or names[ours] in in_utc else None
                cells[ours] = cells[ours].cast(pa.timestamp("us", zone), safe=False)
                has_timestamps = True
        lines = range(first_row, first_row + len(table))
        yield Rows(names, cells, lines, has_own_time_format=has_timestamps)
        first_row = lines.stop


def _flat(table: pa.Table) -> pa.Table:
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table
