"""One slide of a 1-hour window sliding each minute, from its events' arrival to its result.

python benchmarks/slides.py [--plot DIRECTORY] [streaming] [flows] [history]
"""

import argparse
import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable
from matplotlib.figure import Figure
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from ratios import STOCK_JVM

import vaws_spark as vaws
from vaws_spark import windows
from vaws_spark.windows.counts import Counts
from vaws_spark.windows.store import Store

SCHEMA = "time timestamp, source long, port int, bytes long"
SOURCES, MINUTE, FIRST = 20_000, 60_000_000, 28_333_340
WARM_UP, TIMED = 6, 7  # each flow is rolled in full during the warm-up
QUERIES: dict[str, tuple[windows.Aggregate, Callable[[], list[Any]]]] = {
    "count and sum": (
        windows.Aggregate("source", n=windows.count(), bytes=windows.sum("bytes")),
        lambda: [F.count("*"), F.sum("bytes")],
    ),
    "distinct ports": (
        windows.Aggregate("source", ports=windows.count_distinct("port")),
        lambda: [F.size(F.collect_set("port"))],
    ),
}


def write_minutes(directory: Path, rate: int, count: int) -> list[Path]:
    """Each file ends with the first events of the next minute, and so closes one window."""
    dice, size = np.random.default_rng(rate), 60 * rate
    paths = [directory / f"{rate}-{minute:03}.parquet" for minute in range(count)]
    for minute, path in enumerate(paths, FIRST):
        times = np.sort(dice.integers(0, MINUTE, size)) + minute * MINUTE + 100_000
        columns = {
            "time": pa.array(times, pa.timestamp("us", "UTC")),
            "source": dice.zipf(1.2, size) % SOURCES,
            "port": dice.integers(0, 1024, size, np.int32),
            "bytes": dice.integers(40, 1500, size),
        }
        pq.write_table(pa.table(columns), path)
    return paths


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


class Ours:
    """A window table whose first hour is full, and a runner that has caught up with it."""

    def __init__(
        self,
        spark: SparkSession,
        home: Path,
        minutes: list[Path],
        function: Any,
        *,
        at_once: int = 60,
        flows: int | None = None,
    ) -> None:
        self.table = vaws.WindowTable(spark, home / "table", "1h", "1m", flows=flows)
        self._reader, self._minutes = spark.read.schema(SCHEMA), iter(minutes[at_once:])
        self.table.ingest(self._reader.parquet(*map(str, minutes[:at_once])), "first", more=True)
        # Windows that began before the first event are no part of the steady state.
        if at_once == 60:
            Store(self.table.path / "events").commit(horizon=FIRST)
        self.runner = self.table.run(function, home / "results")
        for _ in range(at_once, 60):
            self.slide()

    def slide(self) -> None:
        path, before = next(self._minutes), self.runner.status.computed
        self.table.ingest(self._reader.parquet(str(path)), path.name, more=True)
        assert self.runner.catch_up().computed == before + 1

    def seconds(self) -> float:
        return median([timed(self.slide) for _ in range(WARM_UP + TIMED)][WARM_UP:])


@contextmanager
def structured_streaming(
    spark: SparkSession, home: Path, minutes: list[Path], measures: list[Any]
) -> Iterator[Callable[[], None]]:
    """Its output goes nowhere, and its first hour is not filled: both are in its favour."""
    (inbox := home / "inbox").mkdir(parents=True)
    events = spark.readStream.schema(SCHEMA).parquet(str(inbox)).withWatermark("time", "0 seconds")
    grouped = events.groupBy(F.window("time", "1 hour", "1 minute"), "source").agg(*measures)
    query = grouped.writeStream.format("noop").start(checkpointLocation=str(home / "checkpoint"))
    arrivals = iter(minutes)

    def slide() -> None:
        os.link(path := next(arrivals), inbox / path.name)
        query.processAllAvailable()

    try:
        yield slide
    finally:
        query.stop()


def against_streaming(spark: SparkSession, home: Path) -> None:
    minutes = write_minutes(home, 2000, 60 + WARM_UP + TIMED)
    print("query | Structured Streaming, s | ours, s | times faster")
    for (name, (aggregate, measures)), slides in zip(QUERIES.items(), [16, 8], strict=True):
        ours = Ours(spark, home / name, minutes, aggregate, at_once=1).seconds()
        with structured_streaming(spark, home / name, minutes, measures()) as slide:
            theirs = median([timed(slide) for _ in range(slides)][-TIMED:])
        print(f"{name} | {theirs:.2f} | {ours:.2f} | {theirs / ours:.1f}", flush=True)


def by_flows(spark: SparkSession, home: Path, plots: Path | None) -> None:
    """The experiment of the slides that describe multi-flow rolling: each window is reread."""

    def busiest(events: DataFrame) -> DataFrame:
        return events.groupBy("source").agg(F.count("*").alias("n"), F.sum("bytes").alias("bytes"))

    canvas, rates, flows = Figure(layout="constrained"), [500, 1000, 2000], [1, 2, 6]
    axes = canvas.subplots()
    minutes = {rate: write_minutes(home, rate, 60 + WARM_UP + TIMED) for rate in rates}
    print("\nflows | seconds at " + " | ".join(f"{rate:,} a second" for rate in rates))
    for k in flows:
        seconds = [
            Ours(spark, home / f"{k}-{rate}", minutes[rate], busiest, flows=k).seconds()
            for rate in rates
        ]
        print(k, *(f"{each:.2f}" for each in seconds), sep=" | ", flush=True)
        axes.plot(rates, seconds, marker="o", label=f"K = {k}")
    axes.set(xlabel="events a second", ylabel="latency of a slide, seconds", ylim=0)
    axes.legend()
    if plots:
        canvas.savefig(plots / "latency.png")


def age(ours: Ours, home: Path, commits: int) -> None:
    """Give each table the log of that many earlier slides. Their files are never opened."""
    slides, layout = np.arange(FIRST - 200 - commits, FIRST - 200), ours.table.layout
    census = Counts(slides, np.ones_like(slides))
    spans = {
        "events": 1,
        "slides": 1,
        "blocks": 1,
        "segments": layout.flows,
        "results": layout.slides,
    }
    for log in [*home.glob("*/**/_delta_log")]:
        store = Store(log.parent)
        if (role := store.parameters["role"]) == "rejects":
            continue
        for version, slide in enumerate(slides.tolist(), store.version + 1):
            moment = layout.bounds(slide)[0].isoformat()
            bounds = {"time": moment, "window_start": moment, "vaws_slide": slide}
            partition = {"vaws_flow": "0", "vaws_segment": str(slide)} if role == "segments" else {}
            add = {"path": f"{slide}.parquet", "size": 1, "modificationTime": 0, "dataChange": True}
            stats = json.dumps({"numRecords": 1, "minValues": bounds, "maxValues": bounds})
            actions: list[Any] = [{"add": {**add, "partitionValues": partition, "stats": stats}}]
            actions += [{"txn": {"appId": f"batch:{slide}", "version": 0}}] * (role == "events")
            (log / f"{version:020}.json").write_text("\n".join(map(json.dumps, actions)))
        DeltaTable(store.path).create_checkpoint()
        store.refresh()
        if role in spans:
            store.record["rows"] += commits
            store.commit(counts=store.counts | census.spans(spans[role]))


def by_history(spark: SparkSession, home: Path) -> None:
    """Two tables, one with 100 commits behind it and one with 10,000, timed in turn."""
    minutes = write_minutes(home, 2000, 60 + WARM_UP + TIMED)
    sides = {
        n: Ours(spark, home / str(n), minutes, QUERIES["count and sum"][0]) for n in (100, 10_000)
    }
    for commits, side in sides.items():
        age(side, home / str(commits), commits)
    rounds = [[timed(side.slide) for side in sides.values()] for _ in range(WARM_UP + TIMED)]
    young, old = map(median, zip(*rounds[WARM_UP:], strict=True))
    print(f"\nafter 100 commits: {young:.2f} s; after 10,000: {old:.2f} s; ratio {old / young:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["streaming", "flows", "history"])
    parser.add_argument("--plot", type=Path, metavar="DIRECTORY")
    arguments = parser.parse_args()
    conf = {**STOCK_JVM, "spark.sql.shuffle.partitions": 3, "spark.executor.memory": "4g"}
    with vaws.local_cluster(3, conf) as spark:
        parts: dict[str, Callable[[Path], None]] = {
            "streaming": lambda home: against_streaming(spark, home),
            "flows": lambda home: by_flows(spark, home, arguments.plot),
            "history": lambda home: by_history(spark, home),
        }
        for part in arguments.parts:
            with tempfile.TemporaryDirectory() as directory:
                parts[part](Path(directory))


if __name__ == "__main__":
    main()
