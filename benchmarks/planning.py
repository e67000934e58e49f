"""How long planning takes on QueryGuard's 15 sites, with its mix of table sizes.

python benchmarks/planning.py
"""

import itertools
import random
import time
import tracemalloc
from typing import Any

from vaws_spark.sites import Catalogue
from vaws_spark.sites.planning.planner import plan

LEVELS = [0, 0, 0, 1, 2, 3, 4, 5, 0, 1, 2, 3, 0, 2, 3]
PLACES = [(40.44 + 0.05 * (n % 3), -80.0 + 0.06 * (n // 3)) for n in range(8)]  # near Pittsburgh
PLACES += [(42.13, -80.09), (39.95, -75.17), (40.60, -75.47), (40.27, -76.88)]
PLACES += [(41.50, -81.69), (39.63, -79.96), (38.91, -77.04)]
HOME = "edge8"


def catalogue(relations: int, seed: int) -> Catalogue:
    """Tables are public, which leaves the most plans to search."""
    dice, tables = random.Random(seed), dict[str, Any]()
    sites = {
        f"edge{n}": {"address": f"grpc://127.0.0.1:{n}", "level": level, "coordinates": place}
        for n, (level, place) in enumerate(zip(LEVELS, PLACES, strict=True), 1)
    }
    for number in range(relations):
        (digits,) = dice.choices(range(1, 7), [5, 15, 30, 30, 15, 5])
        tables[f"t{number}"] = {
            "level": 0,
            "rows": 10 ** (digits + dice.random()),
            "replicas": dict.fromkeys(dice.sample(sorted(sites), dice.randint(3, 7)), "unused"),
            "columns": {f"k{other}": "bigint" for other in range(relations)},
        }
    return Catalogue.of({"sites": sites, "tables": tables})


def query(shape: str, relations: int) -> str:
    chain = list(itertools.pairwise(range(relations)))
    edges = {
        "chain": chain,
        "cycle": [*chain, (0, relations - 1)],
        "star": [(0, n) for n in range(1, relations)],
        "clique": list(itertools.combinations(range(relations), 2)),
    }[shape]
    where = " AND ".join(f"t{a}.k{b} = t{b}.k{a}" for a, b in edges)
    items = ", ".join(f"t{n}.k{n}" for n in range(relations))
    return f"SELECT {items} FROM {', '.join(f't{n}' for n in range(relations))} WHERE {where}"


def main() -> None:
    print("The slowest of three catalogues, from the query's text to its plan.")
    for relations, shape in itertools.product([10, 17], ["chain", "cycle", "star", "clique"]):
        cells, text = [], query(shape, relations)
        for planner in "latency", "paper":
            seconds = []
            for seed in range(3):
                known, start = catalogue(relations, seed), time.perf_counter()
                chosen = plan(known, text, HOME, planner=planner)
                seconds.append(time.perf_counter() - start)
            tracemalloc.start()
            plan(known, text, HOME, planner=planner)
            peak = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
            method = "exact" if chosen.is_exact else "iterative"
            cells.append(f"{planner} {max(seconds):5.2f} s {peak:5.1f} MB {method:<9}")
        print(f"{relations} {shape:<7}", *cells)


if __name__ == "__main__":
    main()
