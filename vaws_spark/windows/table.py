"""`vaws.WindowTable`: events stored once, and rolled into flows that fit each window."""

import hashlib
import logging
import operator
import os
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from typing import Any

import numpy as np
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.streaming.query import StreamingQuery

from vaws_spark.durations import Duration
from vaws_spark.errors import ConfigurationError, SourceChangedError, WriteError
from vaws_spark.queries.streams import verified_batch
from vaws_spark.storage.delta import DeltaLog
from vaws_spark.storage.places import Location, Place
from vaws_spark.windows import ingest, sources
from vaws_spark.windows.events import Events, describe
from vaws_spark.windows.growing import GrowingLog
from vaws_spark.windows.ingest import Batch, Ingested
from vaws_spark.windows.layout import STORAGE, Layout, as_time, duration
from vaws_spark.windows.methods import Function
from vaws_spark.windows.parquet import Parquet
from vaws_spark.windows.runner import Callback, Runner, Timing, listed
from vaws_spark.windows.segments import Segments
from vaws_spark.windows.store import Store

logger = logging.getLogger("vaws_spark.windows")


class WindowTable:
    """A directory of Delta tables: `events`, `rejects` and `segments`.

        flows = vaws.WindowTable(spark, "flows/", window="1h", slide="1m", time="ts")
        flows.ingest(spark.read.parquet("monday/"), "monday")
        flows.run(lambda events: events.groupBy("source").count(), "busy/").results().show()

    Any number of threads and applications can use one at the same time.
    """

    def __init__(
        self,
        spark: SparkSession,
        path: Location,
        window: Duration | None = None,
        slide: Duration | None = None,
        *,
        time: str | None = None,
        offset: Duration | None = None,
        flows: int | None = None,
        storage: float = STORAGE,
        retention: Duration | None = None,
    ) -> None:
        """Open it, or describe a new one. It remembers all of these but `retention`.

        window, slide
            Such as "1h" and "1m". With no slide, windows do not overlap.
        time
            The column with each event's time. By default, "time".
        offset
            Windows start this long after the epoch's multiples of the slide.
        flows, storage
            The number of flows, or else the most copies of each event to keep.
        retention
            How long before the newest event a late one is still taken. By default, for ever.
        """
        self._parquet = Parquet(spark)
        self.path = self._place(path)
        stored = Events(self.path, {}).parameters
        if not (window := stored.get("window") if window is None else window):
            raise ConfigurationError(f"There is no window table at {self.path}. Give a window=.")
        slide = stored.get("slide") if slide is None else slide
        offset = stored.get("offset", "0s") if offset is None else offset
        self.layout = Layout.of(window, slide, flows=flows, storage=storage, offset=offset)
        self._parameters = {**describe(self.layout), "time": time or stored.get("time", "time")}
        if flows is None and "flows" in stored:
            self._parameters["flows"] = stored["flows"]
        self.layout = self._open().layout
        self._retention = None if retention is None else duration("retention", retention)

    # Ingest

    def ingest(
        self, events: Any, name: str, *, source: str = "batches", more: bool = False
    ) -> Ingested:
        """Add a batch: a DataFrame, or an Arrow table or reader.

        A batch of the same `name` is added only once, so it is safe to run this again. Unless
        `more` of the source is to come, windows stop waiting for it.
        """
        if not isinstance(name, str) or not name:
            raise ConfigurationError(f"A batch's name is text, such as its file's, not {name!r}.")

        def is_repeat(stored: int, digest: int) -> bool:
            if stored != digest:
                raise WriteError(
                    f"The batch {name!r} of {source} has been ingested, with other events. Nothing "
                    "was added. Give each batch a name of its own."
                )
            return True

        def add(rows: DataFrame) -> Ingested:
            return self._add(Batch(rows, source, not more, f"batch:{source}:{name}", is_repeat))

        if isinstance(events, DataFrame):
            if events.isStreaming:
                raise ConfigurationError("This DataFrame is a stream. Pass it to follow(...).")
            return add(events)
        with sources.from_arrow(self._parquet, events, self.path / "events") as rows:
            return add(rows)

    def ingest_delta(
        self, path: Location, *, source: str | None = None, more: bool = False
    ) -> Ingested:
        """Add what has been appended to a Delta table since the last call. It needs no jar."""
        if not ((table := self._place(path)) / "_delta_log").exists():
            raise ConfigurationError(f"There is no Delta table at {table}.")
        log = DeltaLog(table)
        since = self._open().marker(marker := f"delta:{log.id}")

        rows = sources.from_delta(self._parquet, log, table, since)
        name = source or str(table)
        return self._add(Batch(rows, name, not more, marker, _following(since), log.version))

    def ingest_log(self, rows: Any, *, source: str = "logs", more: bool = False) -> Ingested:
        """Add what is new in a log that only grows, given as an Arrow reader from its start."""
        log = GrowingLog(rows, self._parameters["time"], self._open())
        with sources.from_arrow(self._parquet, log.news, self.path / "events") as news:
            rule = _following(log.since)
            return self._add(Batch(news, source, not more, log.marker, rule, log.position.version))

    def follow(self, stream: DataFrame, source: str, **trigger: Any) -> StreamingQuery:
        """Start to ingest a stream, from where the source of this name left off.

        `trigger` is as for `writeStream.trigger`. A query that this session already has for the
        source is stopped first. With `availableNow` the input is finite: this returns when all
        of it is in, and ends the source.
        """
        if not isinstance(stream, DataFrame) or not stream.isStreaming:
            raise ConfigurationError("follow takes a stream. Pass a batch to ingest(...).")
        events, key = self._open(), hashlib.sha256(source.encode()).hexdigest()[:16]
        ingest.create(events, ingest.schema_for(events, stream))
        name = f"vaws-{events.id}-{key}"
        for query in stream.sparkSession.streams.active:
            if query.name == name:
                query.stop()
        events.announce(source, ended=False)

        def add(batch: DataFrame, number: int) -> None:
            query_id, rows = verified_batch(self._parquet.bench, batch)
            self._add(Batch(rows, source, False, f"stream:{query_id}", operator.ge, number))

        writer = stream.writeStream.queryName(name).foreachBatch(add)
        writer = writer.option("checkpointLocation", f"{self.path.for_hadoop}/_checkpoints/{key}")
        query = (writer.trigger(**trigger) if trigger else writer).start()
        if trigger.get("availableNow") or trigger.get("once"):
            query.awaitTermination()
            self.end(source)
        return query

    def end(self, source: str) -> None:
        """Stop waiting for a source, until it sends more."""
        if source not in (events := self._open()).clocks:
            raise ConfigurationError(
                f"There is no source {source!r}. The sources are {sorted(events.clocks)}."
            )
        events.announce(source, ended=True)

    # Compute

    def run(self, function: Function, results: Location, **options: Any) -> Runner:
        """Compute all closed windows, and return. The arguments are those of `runner`."""
        runner = self.runner(function, results, **options)
        runner.catch_up()
        return runner

    def start(self, function: Function, results: Location, **options: Any) -> Runner:
        """Like `run`, but in the background, until the runner is stopped."""
        return self.runner(function, results, **options).start()

    def runner(
        self,
        function: Function,
        results: Location,
        *,
        on_result: Callback | None = None,
        quiet: Duration = "5m",
        delay: Duration = "0s",
        roll: bool = True,
    ) -> Runner:
        """It applies `function` to each closed window that lacks a result, or has gained an event.

        A window closes once each source has passed its end by `delay`, has ended, or has been
        `quiet` for this long. Without `roll`, a segment is rolled only once something reads it.
        """
        if not callable(function):
            raise ConfigurationError("Give the function first, and then the path for its results.")
        timing = Timing(
            duration("quiet", quiet), duration("delay", delay, least=0), self._retention
        )
        self._parquet.bench.engine.reread_settings()  # for the convictions in a ledger
        return Runner(
            self._parquet, self._open(), function, self._place(results), timing, on_result, roll
        )

    # Read

    def events(self) -> DataFrame:
        return self._parquet.read_all(self._open())

    def count(self) -> int:
        """The events that retention has not passed. It runs no job."""
        return int(self._open().counts.values.sum())

    def rejected(self) -> dict[str, int]:
        """How many events `rejects` has, by reason. It runs no job."""
        return dict(self._open().rejected)

    def rejects(self) -> DataFrame:
        """The events that no window has, each with a `reject_reason` and its `given_time`."""
        self._open()  # which forwards any that a killed writer left
        return self._parquet.read_all(Store(self.path / "rejects"))

    def window(self, start: datetime) -> DataFrame:
        """The events of one window, from its own segments, which are rolled if need be."""
        events, layout = self._open(), self.layout
        number = layout.slide_at(as_time(start))
        if layout.start(number) != as_time(start):
            before, after = layout.bounds(number)[0], layout.bounds(number + 1)[0]
            raise ConfigurationError(f"No window starts at {start}. Use {before} or {after}.")
        if not events.exists or number < events.horizon:
            raise ConfigurationError(
                f"{self.path} has no events yet, or no longer has all of {start}."
            )
        segments = Segments(self._parquet, events)
        segments.disown(self._parquet.bench.engine.suspects())
        return segments.events_in(segments.files_of(np.array([number]))[0])

    def __repr__(self) -> str:
        described = ", ".join(f"{name}={value!r}" for name, value in self._parameters.items())
        return f"WindowTable({str(self.path)!r}, {described})"

    def _place(self, path: Location) -> Place:
        place = self._parquet.storage.at(path)
        inner = place = place if place.root else place / os.path.realpath(place)
        with suppress(OSError):  # credentials may reach only part of a bucket
            while inner != (parent := inner / ".."):
                if inner.name[0] != "_" and (parent / "_delta_log").exists():
                    raise ConfigurationError(
                        f"{place} is inside the Delta table {parent}, whose clean-up would "
                        "delete it."
                    )
                inner = parent
        return place

    def _open(self) -> Events:
        return Events(self.path, self._parameters)

    def _add(self, batch: Batch) -> Ingested:
        outcome = ingest.ingest(self._parquet, self._open(), batch)
        if outcome.rejected:
            logger.warning("Events put in %s/rejects: %s.", self.path, listed(outcome.rejected))
        return outcome


def _following(since: int | None) -> Callable[[int, int], bool]:
    """The rule for a batch that has just the rows after the version `since`."""

    def is_repeat(stored: int, version: int) -> bool:
        if stored != since and stored < version:
            raise SourceChangedError("Another writer has just ingested the same source. Try again.")
        return stored >= version

    return is_repeat
