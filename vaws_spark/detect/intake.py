"""Getting log files and DataFrames into the window table of a detection."""

import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Generic, TypeVar

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from vaws_spark.errors import ConfigurationError
from vaws_spark.logs import SCHEMA, LogOptions, read_log
from vaws_spark.logs.options import Needs
from vaws_spark.queries.columns import column
from vaws_spark.storage.places import Location
from vaws_spark.windows.layout import Layout
from vaws_spark.windows.runner import Status
from vaws_spark.windows.table import WindowTable

Given = DataFrame | Location | Iterable[Location]
Found = TypeVar("Found")

LOG = "log"  # the column that says which file or DataFrame an event is from


@dataclass(frozen=True)
class Findings(Generic[Found]):
    incidents: list[Found]
    events: int  # that are in windows
    status: Status
    problems: list[str] = field(default_factory=list)  # with the first few rejected lines

    @classmethod
    def of(cls, table: WindowTable, found: list[Found], status: Status) -> "Findings[Found]":
        has_problems = status.rejected and "problem" in table.events().columns
        problems = table.rejects().select("problem").dropna().take(3) if has_problems else []
        return cls(found, table.count(), status, [row[0] for row in problems])


@dataclass(frozen=True)
class Intake:
    directory: str
    layout: Layout
    needs: Needs
    others: Sequence[str] = ()  # the further columns that a DataFrame must have
    names_logs: bool = False

    def table(self, spark: SparkSession, out: Location) -> WindowTable:
        window, slide = (timedelta(microseconds=n) for n in (self.layout.window, self.layout.slide))
        return WindowTable(spark, os.path.join(out, self.directory), window, slide, flows=1)

    @contextmanager
    def filled(
        self, spark: SparkSession, events: Given, out: Location | None, name: str, how: LogOptions
    ) -> Iterator[WindowTable]:
        """With no `out`, the table goes when the block ends."""
        home = nullcontext(out) if out else tempfile.TemporaryDirectory(prefix="vaws-detect-")
        with home as path:
            table = self.table(spark, path)
            if isinstance(events, DataFrame):
                rows, log = self.named(events, how), F.lit(_digest(name)).cast("long")
                table.ingest(rows.withColumn(LOG, log) if self.names_logs else rows, name)
            else:
                for file in [events] if isinstance(events, str | os.PathLike) else events:
                    table.ingest_log(self._reader(file, how))
            yield table

    def named(self, events: DataFrame, options: LogOptions) -> DataFrame:
        given, chosen = {name.lower() for name in events.columns}, []
        for ours in dict.fromkeys(["time", "source", self.needs, *self.others]):
            theirs = options.columns.get(ours, ours)
            if theirs.lower() not in given:
                raise ConfigurationError(
                    f"The events have no column {theirs}. Give columns={{{ours!r}: ...}} one of "
                    f"{events.columns}."
                )
            values = column(theirs).cast("string") if ours == "source" else column(theirs)
            chosen.append(values.alias(ours))
        rows = events.select(*chosen)
        return _with_sizes(rows) if self.needs == "bytes" else rows

    def _reader(self, file: Location, how: LogOptions) -> pa.RecordBatchReader:
        fields = [field for field in SCHEMA if field.name != "bytes" or self.needs == "bytes"]
        schema = pa.schema(fields + [pa.field(LOG, pa.int64())] * self.names_logs)
        pieces = _attributed(read_log(file, self.needs, how), file)
        pieces = _with_log(pieces) if self.names_logs else pieces
        return pa.RecordBatchReader.from_batches(schema, (p.select(schema.names) for p in pieces))


def _with_sizes(rows: DataFrame) -> DataFrame:
    """As with a log, a row whose bytes are no count gets a problem, and no time."""
    is_count = F.expr("bytes IS NULL OR try_cast(bytes AS long) >= 0")
    problem = F.concat(F.lit("the count of bytes "), "bytes", F.lit(" at "), "time")
    return rows.withColumns(
        {
            "time": F.when(is_count, F.col("time")),
            "bytes": F.expr("try_cast(bytes AS long)"),
            "problem": F.when(is_count, None).otherwise(problem),
        }
    )


def _attributed(pieces: Iterator[pa.RecordBatch], path: Location) -> Iterator[pa.RecordBatch]:
    for piece in pieces:
        problems = pc.binary_join_element_wise(Path(path).name, piece["problem"], ", ")
        yield piece.set_column(SCHEMA.get_field_index("problem"), "problem", problems)


def _with_log(pieces: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """A log is named by its first event, which stays the same when it is rotated."""
    name = None
    for piece in pieces:
        if name is None and len(timed := piece.filter(piece["time"].is_valid())):
            name = _digest([values[0].cast(pa.string()).as_py() for values in timed.columns])
        yield piece.append_column(LOG, pa.repeat(pa.scalar(name, pa.int64()), len(piece)))


def _digest(identity: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(identity).encode()).digest()[:7], "big")
