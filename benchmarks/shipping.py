"""The bytes that TPC-H's joins ship between three running sites, under each planner.

python benchmarks/shipping.py [--scale 1]
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import tomli_w
import tpch

from vaws_spark import UnsupportedOperationError, sites
from vaws_spark.cli.sessions import for_a_site
from vaws_spark.sites.example import free_ports
from vaws_spark.sites.keys import key_path
from vaws_spark.sites.processes import LocalSites

PLANNERS = "paper", "latency"
# Each site's level, place and tables. A table has its site's level, so the vendor gets no sales.
LAYOUT = {
    "office": (2, [40.44, -79.99], ["customer", "orders", "nation", "region"]),
    "warehouse": (2, [39.95, -75.17], ["lineitem"]),
    "vendor": (1, [41.50, -81.69], ["part", "partsupp", "supplier", "nation", "region"]),
}


def write_catalogue(home: Path, scale: float) -> Path:
    entries: dict[str, Any] = {"sites": {}, "tables": {}}
    for (name, (level, place, _)), port in zip(LAYOUT.items(), free_ports(3), strict=True):
        key = sites.make_key(key_path(home, "site", name))
        address = f"grpc://127.0.0.1:{port}"
        entries["sites"][name] = {
            "address": address,
            "level": level,
            "coordinates": place,
            "keys": [key],
        }
    for file in tpch.generate(home / "data", scale):
        holders = [name for name, (_, _, tables) in LAYOUT.items() if file.stem in tables]
        entries["tables"][file.stem] = {
            "level": min(LAYOUT[name][0] for name in holders),
            "replicas": dict.fromkeys(holders, str(file)),
            **sites.describe(file, ranges=True),
        }
    key = sites.make_key(key_path(home, "user", "analyst"))
    entries["users"] = {"analyst": {"site": "office", "keys": [key]}}
    (path := home / "catalogue.toml").write_text(tomli_w.dumps(entries))
    return path


def supported_queries(catalogue: Path) -> dict[int, str]:
    found = {}
    for number, text in tpch.queries().items():
        try:
            sites.explain(catalogue, text)
        except UnsupportedOperationError:
            continue
        found[number] = text
    return found


def timed(action: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return action(), time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    scale = parser.parse_args().scale
    with tempfile.TemporaryDirectory() as home:
        path, ratios = write_catalogue(Path(home), scale), []
        with for_a_site(0, None) as spark:
            tpch.load_tables(spark, Path(home, "data"), scale)
            alone = {
                n: timed(spark.sql(text).toArrow) for n, text in supported_queries(path).items()
            }
        with LocalSites(path, dict.fromkeys(LAYOUT, ())):
            for number, text in supported_queries(path).items():
                if sum(step.kind == "join" for step in sites.explain(path, text).root.walk()):
                    answers, seconds = zip(
                        *(timed(partial(sites.query, path, text, planner=p)) for p in PLANNERS),
                        strict=True,
                    )
                    assert all(each.table.columns == alone[number][0].columns for each in answers)
                    theirs, ours = (answer.receipt.bytes_shipped for answer in answers)
                    ratios += [ours / theirs] if theirs else []
                    print(
                        f"Q{number:<3} paper {theirs:>11,} B {seconds[0]:5.1f} s, "
                        f"ours {ours:>11,} B {seconds[1]:5.1f} s; "
                        f"one Spark {alone[number][1]:5.1f} s",
                        flush=True,
                    )
    mean = statistics.geometric_mean(ratios)
    print(f"Ours over the paper's, as the geometric mean of {len(ratios)}: {mean:.2f}")


if __name__ == "__main__":
    main()
