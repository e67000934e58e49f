"""Keeping one results table up to date with the events, a job at a time."""

import hashlib
from collections.abc import Iterator, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial

import numpy as np
from pyspark.sql import DataFrame

from vaws_spark.storage.places import Place
from vaws_spark.windows import keys, metrics
from vaws_spark.windows.aggregates import Aggregate
from vaws_spark.windows.counts import FAR, Counts
from vaws_spark.windows.events import Events, now
from vaws_spark.windows.merging import Merge
from vaws_spark.windows.methods import Function, Method, Reread, applied
from vaws_spark.windows.parquet import Parquet
from vaws_spark.windows.segments import Segments
from vaws_spark.windows.shelf import Shelf
from vaws_spark.windows.store import Store
from vaws_spark.windows.sweeping import Sweep
from vaws_spark.windows.together import Together

KEY = "window_start"
_ROLLED_UNASKED = 16


@dataclass(frozen=True)
class WindowResult:
    """A window whose rows have just been committed. There may be none."""

    start: datetime
    end: datetime
    events: int
    revised: bool  # it replaces an earlier result, after a late event or a conviction
    _rows: "partial[DataFrame]" = field(repr=False)

    @property
    def rows(self) -> DataFrame:
        return self._rows()


class Results(Shelf):
    """The events table must exist."""

    def __init__(self, parquet: Parquet, events: Events, function: Function, path: Place) -> None:
        signature = _signature(parquet, events, function)
        # Each release of Spark spells its plans in its own way.
        kind = f"function (on Spark {parquet.spark.version})"
        parameters = {"role": "results", "events table": events.id, kind: signature}
        super().__init__(parquet, path, parameters, events.layout, KEY)
        self._events, self._segments = events, Segments(parquet, events)
        self._method: Method = Reread(function, self._segments)
        if isinstance(function, Aggregate):
            self._method = Merge(
                function, parquet, events, path / f"_states-{signature}", parameters
            )
        elif isinstance(function, Together):
            self._method = Sweep(function, parquet, events)
        self._metrics = Store(path / metrics.DIRECTORY, {"role": "metrics"})
        self._inputs = {self._segments, *self._method.shelves}
        (path / "_enrolled").write_bytes(b"")  # retention waits only for a directory that exists
        events.enrol(path)

    def backlog(self, last_closed: int, convicted: Set[str]) -> Counts:
        for shelf in self, *self._inputs:
            shelf.refresh()
            shelf.disown(convicted)
        # A rival may have applied retention since the events were looked at.
        windows = self._events.windows(last_closed).between(self.horizon, FAR)
        return windows.above(self.counts)

    def compute(self, backlog: Counts, *, rolls: bool) -> Iterator[WindowResult]:
        """Do the first windows of the backlog. There are no results if a rival came first."""
        layout, method = self.layout, self._method
        with ThreadPoolExecutor(1, "vaws-rolling") as beside:
            # Only `Reread` reads segments. Those of a long backlog wait until somebody does.
            newest = backlog.keys[-_ROLLED_UNASKED:] + layout.slides - layout.flows
            is_due = rolls and not isinstance(method, Reread)
            rolling = is_due and beside.submit(self._segments.roll, newest)
            work = method.plan(backlog)
            windows, (first, last) = work.windows, work.windows.ends
            revised = np.isin(windows.keys, self.counts.keys).tolist()
            reach = first, last + layout.slides - 1
            inherited = {domain for shelf in method.shelves for domain in shelf.backers(*reach)}
            measure = partial(metrics.record, self._metrics, layout, work, now())
            action = f"windows from {layout.bounds(first)[0]:%Y-%m-%d %H:%M:%S}"
            files = self.put(windows, work.rows, action, inherited, measure)
            if files is not None:
                names = [file.path for file in files]
                for window, events, again in zip(
                    windows.keys.tolist(), windows.values.tolist(), revised, strict=True
                ):
                    rows = partial(self._rows_of, window, names)
                    yield WindowResult(*layout.bounds(window), events, again, rows)
            if rolling:
                rolling.result()

    def apply_retention(self, retention: int) -> None:
        self._events.expire(retention)
        for shelf in self, *self._inputs:
            shelf.expire(self._events.horizon, keeps_rows=shelf is self)

    def tidy_all(self) -> None:
        for store in self, *self._inputs, self._events, self._metrics:
            store.refresh()
            store.tidy()

    def _rows_of(self, window: int, names: list[str]) -> DataFrame:
        rows = self.parquet.read_named(self, names)
        return rows.where(keys.within(KEY, self.layout, window, window))


def _signature(parquet: Parquet, events: Events, function: Function) -> str:
    """A digest of the function's plan or, if that varies or needs events, of its name."""
    plans = set()
    with suppress(Exception):  # a real fault shows on the first window
        for _ in range(2):
            rows = applied(function, parquet.read_paths([], events.schema))
            plans.add(
                parquet.bench.canonical_plan(parquet.verified(rows)._plain) + rows.schema.json()
            )
    name = getattr(function, "__qualname__", None) or repr(getattr(function, "columns", ""))
    return hashlib.sha256((plans.pop() if len(plans) == 1 else name).encode()).hexdigest()[:16]
