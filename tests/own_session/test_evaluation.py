"""The simulator against its targets, at full size. That is too long for the quick tests."""

import json
from statistics import fmean, median

import federation
import pytest

from vaws_spark.simulation import equations, figures, plots
from vaws_spark.simulation.cluster import simulate
from vaws_spark.simulation.scenario import Scenario


def runs(seeds=20, **choices):
    results = [simulate(Scenario(seed=seed, **choices)) for seed in range(seeds)]
    assert not any(result.honest_excluded for result in results)
    return results


@pytest.mark.parametrize(
    ("attack", "tasks", "overhead"), [("collusive", 300, 2.1), ("shy", 600, 2.3)]
)
def test_thirty_colluders_are_found_early_and_cheaply(attack, tasks, overhead):
    results = runs(attack=attack)
    assert median(result.tasks_to_detect_all for result in results) <= tasks
    assert max(result.overhead for result in results) <= overhead
    assert not any(result.wrong_accepted for result in results)


@pytest.mark.parametrize(
    "choices",
    [
        {"malicious": 40, "misbehave": 1},
        {"malicious": 10},
        {"attack": "independent"},
        {"groups": 3},
        {"trusted": 1},
    ],
    ids=str,
)
def test_all_liars_are_found_and_nothing_wrong_is_accepted(choices):
    for result in runs(**choices):
        assert result.tasks_to_detect_all is not None
        assert not result.wrong_accepted


@pytest.mark.parametrize("policy", ["quorum", "paper"])
def test_strategic_attackers_never_get_their_chance(policy):
    assert {(r.wrong_accepted, r.overhead) for r in runs(attack="strategic", policy=policy)} == {
        (0, 2)
    }


def test_the_papers_procedure_does_as_the_paper_says():
    results = runs(3, policy="paper")
    assert 2500 < median(result.tasks_to_detect_all for result in results) < 4500
    assert 0.96 < 1 - fmean(result.wrong_accepted for result in results) / 5000 < 0.985
    assert runs(1, policy="paper", malicious=10)[0].tasks_to_detect_all is None


@pytest.mark.parametrize("c", [1, 0.5, 0])
def test_the_papers_equations_hold_only_when_all_liars_collude(c):
    crowd = {"workers": 500, "malicious": 200, "loners": round(200 * (1 - c))}
    (result,) = runs(1, policy="securemr", tasks=20_000, **crowd)
    right, theirs = equations.mismatch(0.4, c, 0.5), equations.papers_mismatch(0.4, c, 0.5)
    assert result.overhead == pytest.approx(equations.overhead(right), abs=0.03)
    assert 1 - result.wrong_accepted / 20_000 == pytest.approx(
        equations.accuracy(0.4, c, 0.5, right), abs=0.006
    )
    assert (result.overhead == pytest.approx(equations.overhead(theirs), abs=0.06)) == (c == 1)


def test_every_figure_is_drawn(tmp_path):
    drawn = [*plots.draw(figures.Evaluation(seeds=1, scale=0.01).figures(), tmp_path)]
    assert [path.name for path in drawn] == [f"figure-{n:02}.png" for n in range(4, 15)]
    for path in drawn:
        series = json.loads(path.with_suffix(".json").read_text())["series"]
        assert "ours" in {each["role"] for each in series}


def test_ten_thousand_random_plans_are_lawful_and_small_ones_the_cheapest():
    assert min(federation.judge(range(10_000)).values()) > 400


def test_a_thousand_random_queries_give_the_same_rows_as_fragments():
    assert federation.compare_answers(range(1000)) > 500
