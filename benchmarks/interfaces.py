"""Each feature against plain Spark, through each way that users call it, small and large.

python benchmarks/interfaces.py [--only WORD...]    # such as: --only submit sql,detect
"""

import argparse
import io
import os
import runpy
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from ratios import STOCK_JVM

import vaws_spark as vaws
from vaws_spark import detect, windows
from vaws_spark.cluster.runtime import spark_environment
from vaws_spark.sketches import BloomFilter

ROOT = Path(__file__).parents[1]
SIZES = {"small": 2_000, "large": 2_000_000}
QUERY = """
SELECT user, count(*) sessions FROM (
  SELECT user, time - lag(time) OVER (PARTITION BY user ORDER BY time) gap FROM visits
) WHERE gap IS NULL OR gap > INTERVAL 30 MINUTES GROUP BY user
"""
HEAVY = ["--by", "source", "--threshold", "0.01"]

Action = Callable[[], object]


def write_inputs(home: Path, rows: int) -> None:
    """Six hours of visits to a site, as Parquet, as text, and as flows with a scan among them."""
    dice = np.random.default_rng(rows)
    times = pa.array(np.sort(dice.integers(0, 21_600, rows)) + 1_767_225_600, pa.timestamp("s"))
    addresses = np.array([f"10.1.{n // 250}.{n % 250}" for n in range(60_000)])
    users = addresses[(dice.pareto(0.7, rows) * 50 % 60_000).astype(int)]
    pages = np.char.add("/page/", dice.geometric(1e-4, rows).astype(str))
    visits = pa.table(
        [times, users, pages, dice.integers(0, 900, rows)], ["time", "user", "page", "seconds"]
    )
    pq.write_table(visits, home / "visits", row_group_size=1 << 17)
    csv.write_csv(visits, home / "visits.txt", csv.WriteOptions(delimiter=" "))
    ports, scan = dice.choice([22, 53, 80, 443], rows), slice(rows // 2, rows // 2 + 150)
    users[scan], ports[scan], seconds = "10.9.9.9", np.arange(150), times.to_numpy().copy()
    seconds[scan] = seconds[rows // 2]
    flows = pa.table([seconds, users, ports], ["time", "source", "port"])
    csv.write_csv(flows, home / "flows.csv")
    csv.write_csv(flows.append_column("bytes", visits["seconds"]), home / "sizes.csv")
    (home / "query.sql").write_text(QUERY)


def programs(home: Path) -> dict[str, tuple[list[str], list[str]]]:
    """The plain program and ours. Under `mode=off`, the first two jobs are plain Spark."""
    words = [f"{ROOT}/jobs/wordcount.py", f"{home}/visits.txt", f"{home}/out"]
    sql = [
        f"{ROOT}/jobs/sql.py",
        f"{home}/query.sql",
        f"visits={home}/visits",
        f"--output={home}/out",
    ]
    etl = [f"{ROOT}/benchmarks/plain/etl.py", f"{home}/visits", f"{home}/out"]
    scan = [f"{ROOT}/benchmarks/plain/scans.py", f"{home}/flows.csv"]
    heavy = [f"{ROOT}/benchmarks/plain/heavy.py", f"{home}/sizes.csv"]
    return {
        "wordcount": (words, words),
        "sql": (sql, sql),
        "detect": (scan, [f"{ROOT}/jobs/port_scan.py", scan[1]]),
        "heavy": (heavy, [f"{ROOT}/jobs/detect.py", "heavy-flows", heavy[1], *HEAVY]),
        "script": (etl, [f"{ROOT}/jobs/run.py", *etl]),
    }


def in_process(spark: SparkSession, mode: str, words: list[str]) -> None:
    spark.conf.set("spark.vaws.mode", mode)
    if words[0].endswith("jobs/port_scan.py"):
        assert detect.port_scans().find(spark, words[1]).incidents
        return
    if words[0].endswith("jobs/detect.py"):
        assert detect.heavy_flows(0.01, by="source").find(spark, words[2]).incidents
        return
    if words[0].endswith("run.py"):
        words = words[1:]
        vaws.protect(spark)
    with (
        patch("sys.argv", words),
        patch.object(type(spark), "stop"),
        redirect_stdout(io.StringIO()),
    ):
        runpy.run_path(words[0], run_name="__main__")
    if guard := vaws.controller(spark).guard:
        guard.lift()


def backlog(spark: SparkSession, home: Path, mode: str, wrap: Any = lambda f: f) -> None:
    """A general function on each half hour, every five minutes, from the file to a table."""

    def busiest(events: DataFrame, *keys: Any) -> DataFrame:
        return events.groupBy(*keys, "page").agg(F.median("seconds").alias("median"))

    spark.conf.set("spark.vaws.mode", mode)
    visits = spark.read.parquet(f"{home}/visits")
    if mode == "off":
        spans = F.window("time", "30 minutes", "5 minutes")
        return busiest(visits, spans).write.parquet(f"{home}/out")
    table = vaws.WindowTable(spark, home / "out/table", "30m", "5m")
    table.ingest(visits, "all")
    table.run(wrap(busiest), home / "out/results")


def strangers(spark: SparkSession, home: Path, mode: str) -> None:
    """Count the visits of users who never saw the first hundred pages: by a join, or a filter."""
    spark.conf.set("spark.vaws.mode", mode)
    visits = vaws.verify(spark.read.parquet(f"{home}/visits"))
    known = visits.where("length(page) < 9").select("user")
    if mode == "off":
        assert visits.join(known, "user", "anti").count()
    else:
        assert BloomFilter().add(known).filter(visits, "user", invert=True).count()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", default=[], metavar="WORD")
    only = set(parser.parse_args().only)

    def compare(label: str, home: Path, plain: Action, ours: Action, rounds: int = 1) -> None:
        if all({*word.split(",")} & {*label.split()} for word in only):
            seconds = []
            for action in [plain, ours] * rounds:  # all but the last round warm up
                shutil.rmtree(home / "out", ignore_errors=True)
                start = time.perf_counter()
                action()
                seconds.append(time.perf_counter() - start)
            before, after = seconds[-2:]
            print(f"{label:<26}{before:>8.2f}{after:>8.2f}{after / before:>7.2f}", flush=True)

    with tempfile.TemporaryDirectory() as directory:
        homes = {size: Path(directory, size) for size in SIZES}
        for size, home in homes.items():
            home.mkdir()
            write_inputs(home, SIZES[size])
        print(f"{'':<26}{'plain s':>8}{'ours s':>8}{'ratio':>7}")
        if not only & {"submit", "command"}:
            with vaws.local_cluster(3, {**STOCK_JVM, "spark.sql.shuffle.partitions": 6}) as spark:
                for size, home in homes.items():
                    rounds = 2 if size == "small" else 1
                    for name, pair in programs(home).items():
                        plain, ours = map(
                            partial(partial, in_process, spark), ["off", "enforce"], pair
                        )
                        compare(f"api {name} {size}", home, plain, ours, rounds)
                    off, on = (partial(strangers, spark, home, mode) for mode in ("off", "enforce"))
                    compare(f"api bloom {size}", home, off, on, 2)
                    off, on = (partial(backlog, spark, home, mode) for mode in ("off", "enforce"))
                    compare(f"api windows {size}", home, off, on)
                    compare(
                        f"api together {size}", home, off, partial(on, windows.Together), rounds
                    )

        env = {**os.environ, **spark_environment(Path(directory))}
        Path(directory, "python").symlink_to(Path(directory, "jars").resolve().with_name("python"))

        def command(*words: object) -> Action:
            line = [*map(str, words)]
            return partial(subprocess.run, line, env=env, capture_output=True, check=True)

        submit = f"{directory}/bin/spark-submit", f"--properties-file={ROOT}/conf/local.properties"
        for size, home in homes.items():
            for name, (theirs, own) in programs(home).items():
                usual = command(*submit, "--conf", "spark.vaws.mode=off", *theirs)
                compare(f"submit {name} {size}", home, usual, command(*submit, *own))
                if name == "detect":
                    cli = command(Path(sys.executable).with_name("vaws"), name, "port-scan", own[1])
                    compare(f"command {name} {size}", home, usual, cli)


if __name__ == "__main__":
    main()
