"""Wall time of verified against plain Spark, side by side on one cluster of 3 executors.

python benchmarks/ratios.py [--scale 0.1] [--rounds 3] [JOB...]
"""

import argparse
import math
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from operator import add
from pathlib import Path
from typing import Any

from pyspark import RDD, SparkContext
from pyspark.sql import SparkSession

import vaws_spark as vaws
from vaws_spark.worker.sabotage import executor_id

Wrap = Callable[[Any], Any]

PARTITIONS = 12
# The local cluster starts quickly by forgoing the optimising compiler, which a real one has.
STOCK_JVM = {"spark.driver.extraJavaOptions": "", "spark.executor.extraJavaOptions": ""}


class Jobs:
    """Each takes `wrap`, which is `vaws.verify` or nothing, and returns a result to compare."""

    def __init__(self, sc: SparkContext, scale: float, directory: Path) -> None:
        self.sc, self.scale, self.text = sc, scale, directory / "text"
        self.records = int(10_000_000 * scale)

    def tiny(self, wrap: Wrap) -> Any:
        return wrap(self.sc.parallelize(range(800), 8)).map(lambda x: x + 1).collect()

    def wordcount(self, wrap: Wrap) -> Any:
        words = wrap(self.sc.textFile(str(self.text))).flatMap(str.split)
        return words.map(lambda word: (word, 1)).reduceByKey(add).collectAsMap()

    def spotChecks(self, wrap: Wrap) -> Any:
        """The warm-up has earned them."""
        conf = SparkSession.active().conf
        conf.set("spark.vaws.checkRate", "0.1")
        try:
            return self.wordcount(wrap)
        finally:
            conf.unset("spark.vaws.checkRate")

    def tolerance(self, wrap: Wrap) -> Any:
        """Every executor's floats differ, so the driver compares them all."""
        numbers = self.sc.parallelize(range(self.records // 10), 2 * PARTITIONS)
        if wrap is vaws.verify:
            numbers = vaws.verify(numbers, rel_tol=1e-9)

        def features(part: Iterable[int]) -> Iterator[tuple[int, float]]:
            drift = 1 + int(executor_id()) * 1e-12
            return ((n, sum(map(math.sin, range(n, n + 100))) * drift) for n in part)

        return numbers.mapPartitions(features).repartition(PARTITIONS).count()

    def cpu(self, wrap: Wrap) -> Any:
        numbers = wrap(self.sc.parallelize(range(int(24_000 * self.scale)), 2 * PARTITIONS))
        return numbers.map(lambda x: sum(i * x % 7 for i in range(20_000))).sum()

    def join(self, wrap: Wrap) -> Any:
        half = self.records // 2
        left, right = (wrap(self.pairs(half, keys=half, salt=salt)) for salt in (1, 2))
        return left.join(right, PARTITIONS).map(lambda row: row[1][0] - row[1][1]).sum()

    def groupByKey(self, wrap: Wrap) -> Any:
        groups = wrap(self.pairs(self.records, keys=self.records // 10)).groupByKey()
        return groups.map(lambda group: max(group[1])).sum()

    def sortByKey(self, wrap: Wrap) -> Any:
        return wrap(self.pairs(self.records, keys=2**40)).sortByKey().keys().sum()

    def pairs(self, count: int, keys: int, salt: int = 0) -> RDD[tuple[int, int]]:
        numbers = self.sc.parallelize(range(count), PARTITIONS)
        return numbers.map(lambda n: (hash((n, salt)) % keys, n))


TARGETS = {
    "tiny": 2.5,
    "wordcount": 2.1,
    "spotChecks": 1.25,
    "cpu": 2.1,
    "tolerance": 2.5,
    "join": 2.3,
    "groupByKey": 2.3,
    "sortByKey": 2.3,
}


def write_text(path: Path, size: int) -> None:
    """Lines of 12 words, drawn by Zipf's law from a vocabulary of 100,000."""
    dice = random.Random(1)
    vocabulary = [
        "".join(dice.choices("etaoinshrdlu", k=dice.randint(2, 10))) for _ in range(100_000)
    ]
    weights = list(accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))
    lines = [" ".join(dice.choices(vocabulary, cum_weights=weights, k=12)) for _ in range(300_000)]
    with path.open("w") as file:
        while file.tell() < size:
            print(*dice.choices(lines, k=10_000), sep="\n", file=file)


def compare(job: Callable[[Wrap], Any], rounds: int) -> tuple[float, float, list[float]]:
    """Median seconds, plain and verified, and the ratio in each round. The order alternates."""
    sides: list[Wrap] = [lambda data: data, vaws.verify]
    seconds: list[list[float]] = [[], []]
    for number in range(rounds):
        results = []
        for side in (number % 2, 1 - number % 2):
            start = time.perf_counter()
            results.append(job(sides[side]))
            seconds[side].append(time.perf_counter() - start)
        if results[0] != results[1]:
            raise AssertionError("The verified result differs from the plain one.")
    ratios = [verified / plain for plain, verified in zip(*seconds, strict=True)]
    return statistics.median(seconds[0]), statistics.median(seconds[1]), ratios


def print_header() -> None:
    print(f"{'job':<12}{'plain s':>9}{'verified s':>12}{'ratio':>7}  {'range':<11}target")


def measure(name: str, job: Callable[[Wrap], Any], rounds: int, target: float) -> float:
    """Print a line of the table, and return the ratio."""
    plain, verified, ratios = compare(job, rounds)
    print(
        f"{name:<12}{plain:>9.2f}{verified:>12.2f}{verified / plain:>7.2f}  "
        f"{min(ratios):.2f}-{max(ratios):.2f}  {target}",
        flush=True,
    )
    return verified / plain


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(TARGETS))
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, vaws.local_cluster(3, STOCK_JVM) as spark:
        jobs = Jobs(spark.sparkContext, arguments.scale, Path(directory))
        compare(jobs.tiny, 20)  # starts the Python workers and warms the JVMs
        print_header()
        for name in arguments.jobs or TARGETS:
            if name in ("wordcount", "spotChecks") and not jobs.text.exists():
                write_text(jobs.text, int(500e6 * arguments.scale))
            rounds = 40 if name == "tiny" else arguments.rounds
            measure(name, getattr(jobs, name), rounds, TARGETS[name])


if __name__ == "__main__":
    main()
