"""One batch, in one verified write: events to their table, and the rest to the rejects."""

import hashlib
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql.types import (
    DateType,
    NumericType,
    StringType,
    StructField,
    StructType,
    TimestampNTZType,
    TimestampType,
)

from vaws_spark.errors import WriteError
from vaws_spark.queries import columns
from vaws_spark.storage.staging import StagedFile
from vaws_spark.windows.clock import Clock
from vaws_spark.windows.counts import FAR, Counts
from vaws_spark.windows.events import Events, now
from vaws_spark.windows.layout import as_time
from vaws_spark.windows.parquet import Parquet
from vaws_spark.windows.store import Store

REASON, GIVEN_TIME = "reject_reason", "given_time"
_GROUP = "vaws_group"
_TIME_TYPES = TimestampType, TimestampNTZType, DateType, StringType, NumericType
# Their windows, of up to ten years, are still Gregorian dates of four digits.
_EARLIEST, _LATEST = (as_time(datetime(year, 1, 1, tzinfo=timezone.utc)) for year in (1600, 9900))


@dataclass(frozen=True)
class Ingested:
    events: int = 0
    rejected: Mapping[str, int] = field(default_factory=dict)  # by reason
    repeated: bool = False  # the batch was there already, and nothing was added


@dataclass(frozen=True)
class Batch:
    rows: DataFrame
    source: str
    ends: bool
    marker: str  # with a version, which is by default a digest of the batch's times
    is_repeat: Callable[[int, int], bool]  # given the marker's last version, and this one
    version: int | None = None


def ingest(parquet: Parquet, events: Events, batch: Batch) -> Ingested:
    def is_repeat(version: int | None) -> bool:
        last = events.marker(batch.marker)
        return last is not None and version is not None and batch.is_repeat(last, version)

    rows = parquet.verified(batch.rows)
    while not is_repeat(batch.version):
        oldest, schema = events.oldest, schema_for(events, rows)
        grouped = _grouped(rows, schema, events, events.clocks.get(batch.source, Clock()))
        with parquet.write(
            grouped, events.path, f"ingest from {batch.source}", [_GROUP], few_splits=True
        ) as done:
            bad = [file for file in done.files if file.partition == ("rejected",)]
            good = [file for file in done.files if file.partition != ("rejected",)]
            census, reasons, digest = _survey(good, bad, schema.names[0], events)
            version = digest if batch.version is None else batch.version
            if is_repeat(version):
                break
            if bad or not events.exists:
                create(events, schema)
            files, rejects = replace(done, files=good).move(), []
            if bad:
                with parquet.staging(events.path / "../rejects") as staging:
                    rejects = replace(done, files=bad, staging=staging).move()
        first = events.layout.slide_at(int(census.keys.min(initial=FAR)))
        # If retention has passed some of these events meanwhile, they are sorted out again.
        while not oldest <= first < events.oldest and not is_repeat(version):
            markers = {batch.marker: version}
            if events.add(batch.source, census, files, rejects, reasons, markers, ends=batch.ends):
                return Ingested(int(census.values.sum()), dict(reasons))
    return Ingested(repeated=True)


def schema_for(events: Events, rows: DataFrame) -> StructType:
    """The table's, which the first batch decides."""
    columns.require_distinct(rows)
    name, fields = events.parameters["time"], {f.name.lower(): f for f in rows.schema}
    if not (time := fields.pop(name.lower(), None)):
        raise WriteError(f"The events have no column {name}. Give time= one of {rows.columns}.")
    if not isinstance(time.dataType, _TIME_TYPES) and time.dataType.typeName() != "void":
        raise WriteError(
            f"The column {time.name} is {time.dataType.simpleString()}, but must hold timestamps, "
            "dates, ISO text or seconds since 1970."
        )
    if taken := [n for n in fields if n in (REASON, GIVEN_TIME) or n.startswith("vaws_")]:
        raise WriteError(f"The column name {taken[0]} is reserved. Rename it.")
    if events.exists:
        return events.schema
    return columns.nullable(StructType([StructField(time.name, TimestampType()), *fields.values()]))


def create(events: Events, schema: StructType) -> None:
    events.create(schema)
    Store(events.path / "../rejects", {"role": "rejects"}).create(_with_reasons(schema))


def _grouped(rows: DataFrame, schema: StructType, events: Events, clock: Clock) -> DataFrame:
    """Strays get files of their own, or a file would span years and be read for every slide."""
    name, layout = schema.names[0], events.layout
    time = columns.quoted(name)
    parsed = f"try_cast({time} AS TIMESTAMP)"
    micros = f"unix_micros({parsed})"
    is_sane = f"{micros} BETWEEN {_EARLIEST} AND {_LATEST}"
    reason = f"""CASE
        WHEN {time} IS NULL THEN 'no time'
        WHEN {parsed} IS NULL THEN 'unreadable time'
        WHEN NOT {is_sane} THEN 'time out of range'
        WHEN {micros} < {max(_EARLIEST, layout.start(events.oldest))} THEN 'older than retention'
    END"""
    judged = rows.selectExpr(
        f"CASE WHEN {is_sane} THEN {parsed} END AS {time}",
        *(columns.quoted(other) for other in rows.columns if other.lower() != name.lower()),
        f"{reason} AS {REASON}",
        f"CASE WHEN {reason} IS NOT NULL THEN CAST({time} AS STRING) END AS {GIVEN_TIME}",
    )
    present = clock.time if clock.time > -FAR else now()
    group = f"""CASE
        WHEN {REASON} IS NOT NULL THEN 'rejected'
        WHEN unix_micros({time}) < {present - layout.window} THEN 'behind'
        WHEN unix_micros({time}) > {present + 2 * layout.window} THEN 'ahead'
        ELSE 'present'
    END"""
    return columns.conformed(judged, _with_reasons(schema)).selectExpr("*", f"{group} AS {_GROUP}")


def _with_reasons(schema: StructType) -> StructType:
    return StructType([*schema, *(StructField(n, StringType()) for n in (REASON, GIVEN_TIME))])


def _survey(
    good: list[StagedFile], bad: list[StagedFile], time: str, events: Events
) -> tuple[Counts, Counter[str], int]:
    """The batch as `Clock.after` takes it, the reasons for rejects, and a digest of all times."""
    parts = [pa.table({"slide": [0], "time_max": [0], "time_count": [0]})[:0]]
    reasons: Counter[str] = Counter()
    rows = total = 0
    for file in good + bad:
        with events.path.storage.at(file.staged).open() as content:
            stored = pq.ParquetFile(content)
            is_bad = file.partition == ("rejected",)
            for piece in stored.iter_batches(1 << 20, columns=[time, REASON][: 1 + is_bad]):
                times = piece[0].cast(pa.int64()).fill_null(0).to_numpy()
                rows, total = rows + len(times), total + int(times.view(np.uint64).sum())
                if is_bad:
                    reasons.update(piece[REASON].to_pylist())
                else:
                    slides = pa.table({"slide": events.layout.slide_at(times), "time": times})
                    summary = slides.group_by("slide").aggregate(
                        [("time", "max"), ("time", "count")]
                    )
                    parts.append(summary.select(parts[0].column_names))
    merged = pa.concat_tables(parts).group_by("slide")
    whole = merged.aggregate([("time_max", "max"), ("time_count", "sum")])
    census = Counts.summed(whole["time_max_max"].to_numpy(), whole["time_count_sum"].to_numpy())
    digest = hashlib.sha256(f"{rows} {total % 2**64}".encode()).digest()
    return census, reasons, int.from_bytes(digest[:7], "big")
