"""How the driver's cost grows with partitions, and conviction's with workers."""

import gc
import random
import time
import tracemalloc
from operator import add
from typing import Any

import networkx as nx
import psutil

import vaws_spark as vaws
from vaws_spark.trust.conviction import find_faulty

REDUCERS = 16


def conviction() -> None:
    """1,000 workers, of whom up to 499 may be faulty."""
    print(f"{'liars':>6}{'colluding':>11}{'conflicts':>11}{'convicted':>11}{'seconds':>9}")
    for liars in (300, 450, 499):
        for colluding in (True, False):
            for conflicts in (500, 2_000, 10_000, 50_000):
                dice = random.Random(liars + conflicts)
                graph: nx.Graph[str] = nx.empty_graph(map(str, range(1000)))
                for _ in range(conflicts):
                    liar, other = dice.randrange(liars), dice.randrange(liars * colluding, 1000)
                    if liar != other:
                        graph.add_edge(str(liar), str(other))
                start = time.perf_counter()
                convicted = len(find_faulty(graph, 499))
                seconds = time.perf_counter() - start
                print(f"{liars:>6}{colluding!s:>11}{conflicts:>11,}{convicted:>11}{seconds:>9.3f}")


def shuffle(sc: Any, mappers: int, reducers: int) -> Any:
    pairs = vaws.verify(sc.parallelize(range(mappers * 10), mappers)).map(lambda n: (n, 1))
    counts = pairs.reduceByKey(add, reducers)
    if counts.count() != mappers * 10:
        raise AssertionError("The verified result is wrong.")
    return counts


def driver_time(sc: Any) -> None:
    print(f"\n{'mappers':>8}{'wall s':>9}{'Python CPU s':>14}{'JVM CPU s':>11}")
    processes = psutil.Process(), psutil.Process(sc._gateway.proc.pid)
    for mappers in (1_000, 10_000):
        before = [time.perf_counter(), *(sum(p.cpu_times()[:2]) for p in processes)]
        shuffle(sc, mappers, REDUCERS)
        after = [time.perf_counter(), *(sum(p.cpu_times()[:2]) for p in processes)]
        wall, python, jvm = (end - start for start, end in zip(before, after, strict=True))
        print(f"{mappers:>8,}{wall:>9.1f}{python:>14.1f}{jvm:>11.1f}", flush=True)


def driver_memory(sc: Any) -> None:
    print(f"\n{'mappers':>8}{'reducers':>10}{'Python KB held once sealed':>28}")
    for mappers, reducers in (300, 10), (300, 300):
        tracemalloc.start()
        sealed = shuffle(sc, mappers, reducers)
        gc.collect()
        held, _ = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        del sealed
        print(f"{mappers:>8}{reducers:>10}{held // 1000:>28,}", flush=True)


if __name__ == "__main__":
    conviction()
    with vaws.local_cluster(3) as spark:
        shuffle(spark.sparkContext, 200, REDUCERS)  # warms the JVMs
        driver_time(spark.sparkContext)
        driver_memory(spark.sparkContext)
