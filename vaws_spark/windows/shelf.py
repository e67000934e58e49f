"""A table of rows that are computed from events, by key: segments, partial results or results.

Its counts say how many events each key was computed from, and its record which domains vouched for
which range of keys. A key is computed again if it gains an event, or loses a backer.
"""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import replace
from typing import Any

import numpy as np
from deltalake.transaction import AddAction
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType, TimestampType

from vaws_spark.errors import WriteError
from vaws_spark.queries import columns
from vaws_spark.storage.places import Place
from vaws_spark.windows import keys
from vaws_spark.windows.counts import FAR, Counts, Numbers, count_within
from vaws_spark.windows.layout import Layout
from vaws_spark.windows.parquet import Parquet, Written
from vaws_spark.windows.store import File, Store

Forward = Callable[[], tuple[str, Sequence[AddAction]]]


class Shelf(Store):
    def __init__(
        self, parquet: Parquet, path: Place, parameters: Mapping[str, Any], layout: Layout, key: str
    ) -> None:
        super().__init__(path, parameters)
        self.parquet, self.layout, self.key = parquet, layout, key
        if not self.exists and (strangers := [p for p in path.entries() if p.name[0] not in "._"]):
            self.refresh()
            if not self.exists:
                raise WriteError(
                    f"{path} has files, such as {strangers[0].name}, but no Delta log."
                )

    def holding(self, starts: Numbers | None, span: int = 1) -> list[File]:
        return self.files(self.key, self.layout, starts, span)

    def backers(self, first: int, last: int) -> set[str]:
        vouched = self.record.get("vouched", {})
        return {domain for domain, (low, high) in vouched.items() if low <= last and first <= high}

    def disown(self, convicted: Set[str]) -> None:
        """Mark as stale all that these domains vouched for."""
        while guilty := convicted & (vouched := self.record.get("vouched", {})).keys():
            values = self.counts.values.copy()
            for first, last in map(vouched.get, guilty):
                values[(first <= self.counts.keys) & (self.counts.keys <= last)] = 0
            others = {domain: span for domain, span in vouched.items() if domain not in guilty}
            self.commit(counts=replace(self.counts, values=values), vouched=others)

    def expire(self, horizon: int, *, keeps_rows: bool = False) -> None:
        while self.counts.between(-FAR, horizon - 1):
            old = [] if keeps_rows else [file for file in self.holding(None) if file.last < horizon]
            self.commit(remove=old, counts=self.counts.between(horizon, FAR), horizon=horizon)

    def put(
        self,
        done: Counts,
        rows: DataFrame,
        action: str,
        inherited: Set[str] = frozenset(),
        forward: Forward | None = None,
    ) -> list[AddAction] | None:
        """Replace the rows of these keys. Return the new files, or None if a rival came first."""
        old = self.holding(np.intersect1d(done.keys, self.counts.keys))
        schema = self.schema if self.exists else columns.nullable(rows.schema)
        rows = columns.conformed(rows, schema)
        first, last = done.ends
        if mixed := [
            f for f in old if count_within(done.keys, f.first, f.last) <= f.last - f.first
        ]:
            is_time = schema[self.key].dataType == TimestampType()
            number = keys.slide_of(self.key, self.layout) if is_time else self.key
            kept = self.parquet.read(self, mixed).where(f"NOT {keys.among(number, done.keys)}")
            rows = rows.union(kept)
            first, last = min(first, *(f.first for f in mixed)), max(last, *(f.last for f in mixed))
        with self.parquet.write(rows, self.path, action) as written:
            backers = written.backers | inherited
            return self.publish(
                done, replace(written, backers=backers), old, schema, forward, (first, last)
            )

    def publish(
        self,
        done: Counts,
        written: Written,
        old: Sequence[File],
        schema: StructType,
        forward: Forward | None = None,
        reach: tuple[int, int] | None = None,
        partition_by: Sequence[str] = (),
    ) -> list[AddAction] | None:
        planned_on = self.counts
        self.create(schema, partition_by)
        if self.counts is not planned_on and self.counts:
            return None  # a rival made the table, and has filled it
        first, last = reach or done.ends
        vouched = dict(self.record.get("vouched", {}))
        for domain in written.backers:
            low, high = vouched.get(domain, (first, last))
            vouched[domain] = min(low, first), max(high, last)
        files = written.move(partition_by)
        counts, outbox = self.counts | done, forward and forward()
        if self.commit(files, old, counts=counts, forward=outbox, vouched=vouched):
            return files
        for file in files:
            (self.path / file.path).delete()
        return None
