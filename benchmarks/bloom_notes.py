"""The two experiments of the lecture notes behind `sketches`: filter groups, and heavy flows.

python benchmarks/bloom_notes.py
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from vaws_spark.sketches import FilterGroup, ParallelFilter, SerialFilter

SETS, UNIVERSE, DRAWS, POOR_RATE = 500, 256, 40, 0.5
FLOWS, PACKETS, SHARE, SEEDS = 2_000, 50_000, 0.04, 40

_ranks = np.arange(1, UNIVERSE + 1)
POPULARITY = {"uniform": _ranks**0.0, "exponential": 0.97**_ranks, "heavy tail": 1 / _ranks}
TRAFFIC: dict[str, Callable[[np.random.Generator], Any]] = {
    "Pareto": lambda dice: dice.pareto(1.1, FLOWS) + 1,
    "exponential": lambda dice: dice.exponential(1, FLOWS),
}


def group_errors(weights: Any, variants: int, *, pairs: bool) -> dict[str, float]:
    """Over all keys or pairs of keys, in sets. As in the notes, the filters are far too small."""
    dice, group = np.random.default_rng(0), FilterGroup(POOR_RATE, variants=variants)
    members = np.zeros((SETS, UNIVERSE))
    for number in range(SETS):
        keys = dice.choice(UNIVERSE, DRAWS, replace=False, p=weights / weights.sum())
        members[number, keys] = 1
        group.add(number, keys)
    first, second = np.triu_indices(UNIVERSE, 1) if pairs else np.diag_indices(UNIVERSE)
    truth, estimate = (members.T @ members)[first, second], group.count(first, second)
    raw, corrected = estimate.at_most - truth, estimate.sets - truth
    return {
        "raw bias": raw.mean(),
        "raw spread": raw.std(),
        "raw worst": np.abs(raw - raw.mean()).max(),
        "bias": corrected.mean(),
        "spread": corrected.std(),
        "stated error": np.sqrt(np.mean(estimate.error**2)),
    }


def misclassified(traffic: str, counters: int, seed: int) -> list[int]:
    """The small flows that each filter flags. Three flows of 4 to 8% are added to the traffic."""
    dice = np.random.default_rng(seed)
    weights = TRAFFIC[traffic](dice)
    weights[:3] = dice.uniform(0.05, 0.1, 3) * weights.sum()
    flows = dice.choice(FLOWS, PACKETS, p=weights / weights.sum()) + seed * FLOWS
    sizes = dice.integers(40, 1501, PACKETS)
    threshold = int(SHARE * sizes.sum())
    heavy = set(np.flatnonzero(np.bincount(flows, sizes) >= threshold).tolist())
    flagged = [
        set(f(threshold, counters).add(flows, sizes)) for f in (SerialFilter, ParallelFilter)
    ]
    assert all(heavy <= each for each in flagged)
    return [len(each - heavy) for each in flagged]


def main() -> None:
    for name, weights in POPULARITY.items():
        for pairs in False, True:
            for variants in 1, 15, 2**32:
                errors = group_errors(weights, variants, pairs=pairs)
                figures = ", ".join(f"{what} {value:.1f}" for what, value in errors.items())
                print(f"{name:<12}{'pairs' if pairs else 'keys':<6}{variants:>10}: {figures}")
    for traffic in TRAFFIC:
        for counters in 48, 96, 144, 192, 384, 768:
            serial, parallel = np.mean(
                [misclassified(traffic, counters, s) for s in range(SEEDS)], 0
            )
            print(
                f"{traffic:<12}{counters:>4} counters: serial {serial:.1f}, parallel {parallel:.1f}"
            )


if __name__ == "__main__":
    main()
