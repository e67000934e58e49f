"""The series of the paper's Figures 4 to 14, each with our default policy beside it."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from statistics import fmean
from typing import Any, Literal

from vaws_spark.simulation import equations
from vaws_spark.simulation.cluster import simulate
from vaws_spark.simulation.scenario import Result, Scenario

Role = Literal["paper", "ours", "equation", "corrected", "other"]
Measure = Callable[[Scenario, Result], float]

_RATIOS = [n / 100 for n in range(10, 50, 5)]
_TASKS = [1000, 2000, 3000, 5000, 10_000, 15_000]
_COUPLES = range(0, 8001, 50)
_ACCURACY, _OVERHEAD = "share of accepted results that are right", "executions for each task"
_FOUND, _PAIRS = "share of liars found", "verification couples (executions / 2)"


@dataclass(frozen=True)
class Series:
    case: str  # series of one case share a colour
    name: str
    role: Role
    x: Sequence[float]
    y: Sequence[float]


@dataclass(frozen=True)
class Figure:
    number: int
    title: str
    x_label: str
    y_label: str
    series: list[Series]


def _accuracy(scenario: Scenario, result: Result) -> float:
    return 1 - result.wrong_accepted / scenario.tasks


def _overhead(_: Scenario, result: Result) -> float:
    return result.overhead + result.verifier_overhead


class Evaluation:
    """Each point is the mean of `seeds` runs, on 100 workers unless it says otherwise."""

    def __init__(self, seeds: int, scale: float = 1) -> None:
        self._seeds, self._scale = range(seeds), scale
        self._simulate = cache(simulate)

    def figures(self) -> Iterator[Figure]:
        yield self._against_equations(4, _accuracy, _ACCURACY)
        yield self._against_equations(5, _overhead, _OVERHEAD)
        yield self._mismatches()
        cases: dict[str, Any] = {f"b = {b}": {"misbehave": b} for b in (0.3, 0.5, 1)}
        yield Figure(7, "Detection by b (r = 0.3)", _PAIRS, _FOUND, self._detection(cases))
        cases = {f"r = {n / 100}": {"malicious": n} for n in (20, 30, 40)}
        yield Figure(8, "Detection by r (b = 0.5)", _PAIRS, _FOUND, self._detection(cases))
        cases = {
            f"r = {n / 100}, b = {b}": {"malicious": n, "misbehave": b}
            for n, b in [(30, 0.5), (40, 0.5), (40, 1)]
        }
        yield Figure(9, "Accuracy", "tasks", _ACCURACY, self._by_tasks(cases, _accuracy))
        yield Figure(10, "Overhead", "tasks", _OVERHEAD, self._by_tasks(cases, _overhead))
        cases = {f"epsilon = {epsilon}": {"epsilon": epsilon} for epsilon in (1, 0.5)}
        detection = self._detection(cases, attacks=["collusive"])
        yield Figure(11, "Detection by epsilon", _PAIRS, _FOUND, detection)
        yield Figure(
            12, "Overhead by epsilon", "tasks", _OVERHEAD, self._by_tasks(cases, _overhead)
        )
        yield Figure(13, "Accuracy (r = 0.4, b = 1)", "tasks", _ACCURACY, self._rivals(_accuracy))
        title = "Overhead, with VIAF's verifier (r = 0.4, b = 1)"
        yield Figure(14, title, "tasks", _OVERHEAD, self._rivals(_overhead))

    def _runs(self, **choices: Any) -> list[tuple[Scenario, Result]]:
        scenario = Scenario(**choices)
        scenario = replace(scenario, tasks=max(1, round(scenario.tasks * self._scale)))
        if scenario.policy == "quorum":
            scenario = replace(scenario, epsilon=1)  # it has none, so one run serves all
        return [
            (each := replace(scenario, seed=seed), self._simulate(each)) for seed in self._seeds
        ]

    def _mean(self, measure: Measure, **choices: Any) -> float:
        return fmean(measure(*run) for run in self._runs(**choices))

    def _against_equations(self, number: int, measure: Measure, label: str) -> Figure:
        """The equations ignore drawing without replacement, so these runs have 1,000 workers."""

        def predicted(mismatch: Callable[..., float], r: float, c: float) -> float:
            chance = mismatch(r, c, 0.5)
            if measure is _overhead:
                return equations.overhead(chance)
            return equations.accuracy(r, c, 0.5, chance)

        def simulated(policy: str, r: float, c: float) -> float:
            liars = round(1000 * r)
            crowd = {"workers": 1000, "malicious": liars, "loners": round(liars * (1 - c))}
            return self._mean(measure, policy=policy, tasks=10_000, **crowd)

        series = []
        for c in 1, 0.5:
            curves: list[tuple[str, Role, Callable[..., float], Any]] = [
                (f"equation {number}", "equation", predicted, equations.papers_mismatch),
                ("corrected", "corrected", predicted, equations.mismatch),
                ("simulated", "other", simulated, "securemr"),
                ("ours", "ours", simulated, "quorum"),
            ]
            for name, role, function, how in curves:
                values = [function(how, r, c) for r in _RATIOS]
                series.append(Series(f"c = {c}", name, role, _RATIOS, values))
        title = "Random couples, nobody excluded (b = 0.5)"
        return Figure(number, title, "share of workers that are malicious, r", label, series)

    def _mismatches(self) -> Figure:
        guided = [equations.guided_mismatch(r, 1, 0.6) for r in _RATIOS]
        drawn = [equations.papers_mismatch(r, 1, 0.6) for r in _RATIOS]
        series = [
            Series("guided couples", "equation 6", "paper", _RATIOS, guided),
            Series("random couples, as ours are", "equation 7", "ours", _RATIOS, drawn),
        ]
        x_label = "share of workers that are malicious, r"
        return Figure(
            6, "Finding a conflict (c = 1, b = 0.6)", x_label, "chance for a couple", series
        )

    def _detection(
        self, cases: dict[str, Any], attacks: Sequence[str] = ("collusive", "independent")
    ) -> list[Series]:
        def found(couples: int, **choices: Any) -> float:
            def measure(scenario: Scenario, result: Result) -> float:
                return bisect_right(result.detections, 2 * couples) / scenario.malicious

            return self._mean(measure, tasks=_COUPLES[-1], **choices)

        lines: list[tuple[str, Role, str, str]] = [
            ("the paper", "paper", "paper", "collusive"),
            ("the paper, no collusion", "equation", "paper", "independent"),
            ("ours", "ours", "quorum", "collusive"),
        ]
        return [
            Series(
                case,
                name,
                role,
                _COUPLES,
                [found(n, policy=policy, attack=attack, **choices) for n in _COUPLES],
            )
            for case, choices in cases.items()
            for name, role, policy, attack in lines
            if attack in attacks
        ]

    def _by_tasks(self, cases: dict[str, Any], measure: Measure) -> list[Series]:
        lines: list[tuple[str, Role, str]] = [
            ("the paper", "paper", "paper"),
            ("ours", "ours", "quorum"),
        ]
        return [
            Series(
                case,
                name,
                role,
                _TASKS,
                [self._mean(measure, policy=policy, tasks=n, **choices) for n in _TASKS],
            )
            for case, choices in cases.items()
            for name, role, policy in lines
        ]

    def _rivals(self, measure: Measure) -> list[Series]:
        tasks, crowd = _TASKS[-3:], {"malicious": 40, "misbehave": 1}
        roles: dict[str, Role] = {
            "securemr": "paper",
            "viaf": "paper",
            "paper": "paper",
            "quorum": "ours",
        }
        return [
            Series(
                policy,
                "",
                role,
                tasks,
                [self._mean(measure, policy=policy, tasks=n, **crowd) for n in tasks],
            )
            for policy, role in roles.items()
        ]
