"""Mixed jobs from several threads, while one executor at a time lies and others are killed.

python tests/soak.py [--minutes 30] [--seed N]
"""

import argparse
import faulthandler
import logging
import os
import random
import re
import shutil
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import cycle
from operator import add
from pathlib import Path
from statistics import median

import psutil
import pyarrow.parquet as pq
from traffic import TOTALS, at, totals

import vaws_spark as vaws
from vaws_spark.audit.events import Conviction
from vaws_spark.testing.faults import Faults
from vaws_spark.windows.layout import EPOCH

HANG_SECONDS, LIE_SECONDS, KILL_SECONDS, SAMPLE_SECONDS = 300, 40, 45, 15
LIES = ["drop", "alter", "corrupt_block", "duplicate", "withhold_block", "crash"]
# How far the median of the last third may pass that of the middle one: a quarter, and this much.
SLACK = {
    "Python MB": 10,
    "heap MB": 20,
    "threads": 5,
    "shuffles": 20,
    "blocks MB": 10,
    "disk MB": 10,
}


def rdd_job(spark, dice, _):
    size, keys = dice.randrange(1, 50_000), dice.randrange(1, 5000)
    pairs = vaws.verify(spark.sparkContext.parallelize(range(size), 4)).map(lambda n: (n % keys, n))
    pairs = pairs.cache() if dice.random() < 0.5 else pairs
    truth = [(key, sum(range(key, size, keys))) for key in range(min(keys, size))]
    assert pairs.reduceByKey(add, 3).sortByKey().collect() == truth
    assert pairs.count() == size


def sql_job(spark, dice, home):
    size, keys = dice.randrange(1, 200_000), dice.randrange(1, 500)
    sales = vaws.verify(spark.range(0, size, 1, 4).selectExpr(f"id % {keys} k", "id"))
    sales = sales.cache() if dice.random() < 0.3 else sales
    shops = spark.range(0, keys, 2, 2).toDF("k").hint(dice.choice(["broadcast", "merge"]))
    sums = sales.join(shops, "k").groupBy("k").sum("id").toDF("k", "total").orderBy("k")
    truth = [(key, sum(range(key, size, keys))) for key in range(0, min(keys, size), 2)]
    if dice.random() < 0.5:
        assert sums.collect() == truth
    else:
        sums.write.parquet(str(home))
        assert sorted(zip(*pq.read_table(home).to_pydict().values(), strict=True)) == truth


def window_job(spark, dice, home):
    table, ports = vaws.WindowTable(spark, home / "table", "3m", "1m"), {}
    function = dice.choice([totals, TOTALS])
    for number in range(3):
        batch = at(*(dice.uniform(0, 2 + number) for _ in range(200)), seed=dice.random())
        table.ingest(batch, str(number), more=number < 2)
        runner = table.run(function, home / "results")
        for event in batch.to_pylist():
            minute = int((event["time"] - EPOCH).total_seconds() // 60)
            for start in range(minute - 2, minute + 1):
                ports.setdefault((start, event["source"]), []).append(event["port"])
    results = runner.results().selectExpr(
        "unix_seconds(window_start) div 60", "source", "n", "ports"
    )
    truth = [(*key, len(each), len(set(each))) for key, each in ports.items()]
    assert sorted(map(tuple, results.collect())) == sorted(truth)


def bytes_in_use(blocks):
    """Spark keeps a killed executor's directory until the end. Those show by having gone quiet."""
    files = []
    for directory, _, names in os.walk(blocks):
        for name in ".", *names:
            with suppress(FileNotFoundError):
                files.append(os.stat(f"{directory}/{name}"))
    is_live = any(time.time() - file.st_mtime < 60 for file in files)
    return is_live * sum(file.st_size for file in files)


class Soak:
    def __init__(self, spark, home, seed):
        self.spark, self.home, self.seed = spark, home, seed
        self.control, self.faults = vaws.controller(spark), Faults(spark)
        self.over, self.tally, self.samples = threading.Event(), Counter(), []
        self.liar, self.wronged, self.begun = None, [], {}
        self.control.on_event(self.hear)

    def hear(self, event):
        if isinstance(event, Conviction):
            self.tally["convictions"] += 1
            if event.domain != self.liar:
                self.wronged.append(event)

    def work(self, job):
        dice = random.Random(f"{self.seed} {job.__name__}")
        while not self.over.is_set():
            self.begun[job] = time.monotonic()
            job(self.spark, dice, home := self.home / job.__name__)
            shutil.rmtree(home, ignore_errors=True)
            self.tally[job.__name__] += 1
        del self.begun[job]

    def lie(self):
        dice = random.Random(self.seed)
        for kind in cycle(LIES):
            self.liar = dice.choice(self.faults.executors)
            self.faults.inject(kind, self.liar, probability=dice.choice([0.3, 1]))
            self.tally["liars"] += 1
            self.over.wait(LIE_SECONDS / 2)
            self.faults.clear()
            # Jobs that began meanwhile may still hold its lies.
            cleared = time.monotonic()
            while min(self.begun.values(), default=cleared) < cleared and not self.over.wait(0.5):
                pass
            if self.over.is_set():
                return
            self.control.pardon(*self.control.engine.roster.convicted)

    def kill(self):
        dice = random.Random(self.seed + 1)
        while not self.over.wait(dice.uniform(0.5, 1.5) * KILL_SECONDS):
            victim = dice.choice([each for each in self.faults.executors if each != self.liar])
            for process in psutil.Process().children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    if f"--executor-id {victim} " in " ".join(process.cmdline()):
                        process.kill()
                        self.tally["kills"] += 1

    def watch(self):
        while not self.over.wait(SAMPLE_SECONDS):
            assert not self.wronged, f"An honest executor was convicted: {self.wronged[0]}"
            if time.monotonic() - min(self.begun.values()) > HANG_SECONDS:
                faulthandler.dump_traceback()
                raise TimeoutError("A job hangs.")
            self.samples.append(self.measure())
            if len(self.samples) % 4 == 0:
                print(dict(self.tally), self.samples[-1], flush=True)

    def measure(self):
        sc = self.spark.sparkContext
        sc._jvm.System.gc()
        runtime, stores = sc._jvm.Runtime.getRuntime(), sc._jsc.sc().getExecutorMemoryStatus()
        pairs = re.findall(r"\((\d+),(\d+)\)", stores.values().mkString())
        memory = sum(int(most) - int(free) for most, free in pairs)
        disk = sum(map(bytes_in_use, Path(sc._temp_dir).parent.glob("executor-*/blockmgr-*")))
        return {
            "Python MB": psutil.Process().memory_info().rss >> 20,
            "heap MB": (runtime.totalMemory() - runtime.freeMemory()) >> 20,
            "threads": psutil.Process(sc._gateway.proc.pid).num_threads(),
            "shuffles": self.control.engine.bridge.scheduler.shuffles().shuffleStatuses().size(),
            "blocks MB": memory >> 20,
            "disk MB": disk >> 20,
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    given = parser.parse_args()
    print(f"Seed {given.seed}.")
    logging.getLogger("vaws_spark.events").setLevel(logging.ERROR)
    conf = {"spark.sql.shuffle.partitions": 4}
    with tempfile.TemporaryDirectory() as home, vaws.local_cluster(5, conf) as spark:
        soak, threads = Soak(spark, Path(home), given.seed), ThreadPoolExecutor(6)
        tasks = [threads.submit(soak.work, job) for job in (rdd_job, sql_job, window_job)]
        tasks += [threads.submit(chore) for chore in (soak.lie, soak.kill, soak.watch)]
        try:
            done, _ = wait(tasks, 60 * given.minutes, FIRST_EXCEPTION)
        finally:
            soak.over.set()
        for task in [*done, *tasks]:
            task.result(HANG_SECONDS)
    third, failures = len(soak.samples) // 3, [*map(str, soak.wronged)]
    print(f"\n{dict(soak.tally)}\nMedians over each third:")
    for name, slack in SLACK.items():
        values = [sample[name] for sample in soak.samples]
        _, middle, last = medians = [median(values[n * third :][:third]) for n in range(3)]
        print(f"{name:<10}", *(f"{each:>7.0f}" for each in medians))
        failures += [f"{name} grows."] * (last > 1.25 * middle + slack)
    sys.exit(" ".join(failures + ["Nobody was caught."] * (not soak.tally["convictions"])) or 0)


if __name__ == "__main__":
    main()
