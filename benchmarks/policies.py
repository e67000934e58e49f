"""The default policy beside the paper's in the simulator, and what one dispute costs.

python benchmarks/policies.py [--seeds 20]
"""

import argparse
import time
from statistics import fmean, median
from typing import Any

from vaws_spark.simulation.cluster import simulate
from vaws_spark.simulation.scenario import Result, Scenario

CASES: dict[str, dict[str, Any]] = {
    "30 colluders, b = 0.5": {},
    "30 shy colluders": {"attack": "shy"},
    "40 colluders, b = 1": {"malicious": 40, "misbehave": 1},
    "10 colluders, b = 0.5": {"malicious": 10},
    "30 strategic": {"attack": "strategic"},
}
DISPUTES: dict[str, dict[str, Any]] = {
    "default": {},
    "maxFaulty=3": {"max_faulty": 3},
    "a trusted host": {"trusted": 1},
}


def runs(seeds: int, **choices: Any) -> list[Result]:
    return [simulate(Scenario(seed=seed, **choices)) for seed in range(seeds)]


def compare_policies(seeds: int) -> None:
    print("case | policy | all found in | tasks until then | wrong | executions | waves | honest")
    for name, choices in CASES.items():
        for policy in "paper", "quorum":
            results = runs(seeds, policy=policy, **choices)
            found = [r.tasks_to_detect_all for r in results if r.tasks_to_detect_all is not None]
            print(
                name,
                policy,
                f"{len(found)} of {seeds}",
                f"{median(found):,.0f}" if 2 * len(found) > seeds else "-",
                f"{fmean(result.wrong_accepted for result in results):.1f}",
                f"{fmean(result.overhead for result in results):.2f}",
                f"{fmean(result.waves for result in results):.0f}",
                sum(result.honest_excluded for result in results),
                sep=" | ",
            )


def price_a_dispute(seeds: int) -> None:
    """One liar among 200 hosts, against the same job with none."""
    print("\none dispute | extra executions | extra waves")
    for name, choices in DISPUTES.items():
        job = {"workers": 200, "tasks": 1000, "misbehave": 1, **choices}
        both = [*zip(runs(seeds, malicious=1, **job), runs(seeds, malicious=0, **job), strict=True)]
        executions = fmean(1000 * (liar.overhead - none.overhead) for liar, none in both)
        waves = fmean(liar.waves - none.waves for liar, none in both)
        print(f"{name} | {executions:.0f} | {waves:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    seeds = parser.parse_args().seeds
    compare_policies(seeds)
    price_a_dispute(seeds)
    start = time.perf_counter()
    simulate(Scenario(workers=1000, malicious=300, tasks=100_000))
    print(f"\n1,000 workers, 300 liars, 100,000 tasks: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
