"""Rolling events into the segments of the flows, and reading a window from exactly its own."""

from collections import defaultdict
from dataclasses import replace
from itertools import chain

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql.types import LongType, StructField, StructType

from vaws_spark.windows import keys
from vaws_spark.windows.counts import Counts, Numbers
from vaws_spark.windows.events import Events
from vaws_spark.windows.parquet import Parquet, gathered
from vaws_spark.windows.shelf import Shelf
from vaws_spark.windows.store import File

FLOW, SEGMENT = "vaws_flow", "vaws_segment"
_SEGMENTS_PER_JOB = 1000
_FILE_BYTES = 512 << 20


class Segments(Shelf):
    def __init__(self, parquet: Parquet, events: Events) -> None:
        parameters = {"role": "segments", "events table": events.id}
        path = events.path / "../segments"
        super().__init__(parquet, path, parameters, events.layout, SEGMENT)
        self._events = events

    def roll(self, segments: Numbers) -> None:
        """Those of them that are not empty, unless they have all their events already."""
        while stale := self.lacks(segments):
            self._roll(stale[:_SEGMENTS_PER_JOB])

    def lacks(self, segments: Numbers) -> Counts:
        self.refresh()
        return self._events.counts.spans(self.layout.flows, segments).above(self.counts)

    def of_windows(self, windows: Numbers) -> Numbers:
        return np.unique(np.add.outer(windows, self.layout.segments(0)))

    def files_of(self, windows: Numbers) -> list[list[File]]:
        """Roll what each window lacks, and list its files."""
        self.roll(segments := self.of_windows(windows))
        self.require_untouched("Delete it, and it will be rolled again.")
        by_segment = defaultdict(list)
        for file in self.holding(segments):
            by_segment[file.first].append(file)
        return [
            [*chain.from_iterable(by_segment.get(s, ()) for s in self.layout.segments(window))]
            for window in windows.tolist()
        ]

    def events_in(self, files: list[File]) -> DataFrame:
        return gathered(self.parquet.read(self, files, self._events.schema), files)

    def _roll(self, stale: Counts) -> None:
        events, layout, (first, last) = self._events, self.layout, stale.ends
        files = events.holding(stale.keys, layout.flows)
        rows = self.parquet.read(events, files).where(
            keys.within(events.time, layout, first, last + layout.flows - 1)
        )
        per_file = max(1, _FILE_BYTES * sum(f.rows for f in files) // sum(f.size for f in files))
        if len(stale) == 1:
            rows, split_by = rows.coalesce(int(stale.values[0]) // per_file + 1), []
        else:
            slide = keys.slide_of(events.time, layout)
            rows = keys.spread(rows, slide, stale.keys, layout.flows, SEGMENT)
            rows, split_by = rows.repartition(SEGMENT), [SEGMENT]
        numbers = [StructField(name, LongType()) for name in (FLOW, SEGMENT)]
        with self.parquet.write(rows, self.path, "rolling", split_by, per_file) as written:
            placed = []
            for file in written.files:
                segment = int(file.partition[0] or 0) if split_by else first
                placed.append(replace(file, partition=(str(layout.flow(segment)), str(segment))))
            self.publish(
                stale,
                replace(written, files=placed),
                self.holding(stale.keys),
                StructType([*events.schema, *numbers]),
                partition_by=[FLOW, SEGMENT],
            )
