"""The paper's Figure 15: word count on 12 executors, 4 of which collude and always lie.

python benchmarks/liars.py [--megabytes 250] [--rounds 3] [--plot DIRECTORY]
"""

import argparse
import logging
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from operator import add
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from pyspark.sql import SparkSession
from ratios import write_text

import vaws_spark as vaws
from vaws_spark.testing.faults import Faults
from vaws_spark.testing.shared import SharedCluster

EXECUTORS, LIARS, MAPPERS, REDUCERS = 12, 4, 60, 25
SETTINGS = {
    "plain Spark": {"mode": "off"},
    "the paper": {"policy": "paper"},
    "ours": {"policy": "quorum"},
}


def run(spark: SparkSession, text: Path, truth: Counter[str], side: str) -> dict[str, float]:
    """Each run starts with a clean record, so it pays for finding the liars."""
    faults = Faults(spark)
    liars = faults.executors[:LIARS]
    lie = faults.step("drop", *liars, style="colluding")
    for key, value in SETTINGS[side].items():
        spark.conf.set(f"spark.vaws.{key}", value)
    start = time.perf_counter()
    lines = vaws.verify(spark.sparkContext.textFile(str(text), MAPPERS))
    words = lines.mapPartitionsWithIndex(lie).flatMap(str.split)
    counts = words.map(lambda word: (word, 1)).reduceByKey(add, REDUCERS).collectAsMap()
    seconds, control = time.perf_counter() - start, vaws.controller(spark)
    return {
        "seconds": seconds,
        "words lost": truth.total() - sum(counts.values()),
        "executions": sum(row.executions for row in control.report().executors),
        "liars found": len(control.excluded & set(liars)),
        "honest excluded": len(control.excluded - set(liars)),
    }


def plot(runs: dict[str, list[dict[str, float]]], path: Path) -> None:
    canvas = Figure(figsize=(9, 4.5), layout="constrained")
    canvas.suptitle(f"Figure 15. Word count, with {LIARS} liars among {EXECUTORS} executors")
    for axes, measure in zip(canvas.subplots(1, 2), ["seconds", "words lost"], strict=True):
        means = [statistics.fmean(each[measure] for each in side) for side in runs.values()]
        axes.bar_label(axes.bar(list(runs), means), fmt="{:,.0f}")
        axes.set_ylabel(f"{measure}, mean")
    canvas.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=250)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--plot", type=Path, metavar="DIRECTORY")
    arguments = parser.parse_args()
    logging.getLogger("vaws_spark.events").disabled = True
    cluster = SharedCluster(EXECUTORS)
    runs: dict[str, list[Any]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as directory:
        write_text(text := Path(directory, "text"), int(arguments.megabytes * 1e6))
        with text.open() as lines:
            truth = Counter(word for line in lines for word in line.split())
        for side in ["plain Spark", *[*SETTINGS] * arguments.rounds]:  # the first only warms up
            with cluster.lend() as spark:
                runs[side].append(run(spark, text, truth, side))
        cluster.stop()
    del runs["plain Spark"][0]
    for side, results in runs.items():
        print(side)
        for measure in results[0]:
            print(f"  {measure:<16}", *(f"{each[measure]:>12,.1f}" for each in results))
    if arguments.plot:
        plot(runs, arguments.plot / "figure-15.png")


if __name__ == "__main__":
    main()
