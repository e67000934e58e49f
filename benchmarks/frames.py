"""Wall time of verified against plain DataFrames, side by side on one cluster of 3 executors.

python benchmarks/frames.py [--scale 0.1] [--rounds 3] [tpch] [write] [small]
"""

import argparse
import statistics
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import tpch
from pyspark.sql import SparkSession
from ratios import STOCK_JVM, Wrap, compare, measure, print_header

import vaws_spark as vaws


def query(spark: SparkSession, text: str, wrap: Wrap) -> Any:
    return wrap(spark.sql(text)).collect()


def run_tpch(spark: SparkSession, directory: Path, scale: float, rounds: int) -> None:
    tpch.load_tables(spark, directory / "tpch", scale)
    ratios = []
    for number, text in tpch.queries().items():
        compare(job := partial(query, spark, text), 1)  # compiles both sides' generated code
        ratios.append(measure(f"Q{number}", job, rounds, 4))
    print(f"TPC-H geometric mean {statistics.geometric_mean(ratios):.2f}, target 2.5")


def run_write(spark: SparkSession, directory: Path, scale: float, rounds: int) -> None:
    """Nine rows in ten pass the filter, and 20 million are written."""
    source = str(directory / "events")
    spark.range(0, int(22_222_222 * scale), 1, 6).selectExpr(
        "id",
        "pmod(xxhash64(id), 1000000) user",
        "concat('page-', pmod(xxhash64(id, 1), 5000)) page",
        "rand(1) * 100 price",
        "timestamp_seconds(1700000000 + id / 10) at",
    ).write.parquet(source)

    def write(wrap: Wrap) -> None:
        events = spark.read.parquet(source).where("id % 10 > 0")
        projected = events.selectExpr("id", "user", "upper(page) page", "price * 1.2 gross", "at")
        wrap(projected).write.parquet(str(directory / "written"), "overwrite")

    compare(write, 1)
    measure("write", write, rounds, 2.5)


def run_small(spark: SparkSession, directory: Path, scale: float, rounds: int) -> None:
    """What a query costs when there is next to no data."""
    for name, text in [
        ("small scan", "SELECT * FROM range(1000)"),
        ("small sort", "SELECT id % 7 k, count(*) FROM range(1000) GROUP BY k ORDER BY k"),
    ]:
        compare(job := partial(query, spark, text), 20)
        measure(name, job, 10 * rounds, 4)


WORK = {"tpch": run_tpch, "write": run_write, "small": run_small}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", nargs="*", metavar="WORK", help=", ".join(WORK))
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory, vaws.local_cluster(3, STOCK_JVM) as spark:
        print_header()
        for name in arguments.work or WORK:
            WORK[name](spark, Path(directory), arguments.scale, arguments.rounds)


if __name__ == "__main__":
    main()
