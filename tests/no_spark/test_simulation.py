import json
import random
from statistics import fmean, median

import pytest
from typer.testing import CliRunner

from vaws_spark.cli.main import app
from vaws_spark.simulation import equations
from vaws_spark.simulation.cluster import simulate
from vaws_spark.simulation.scenario import Scenario
from vaws_spark.trust.couples import Couples
from vaws_spark.trust.roster import Roster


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


def test_guided_couples_straddle_a_known_liars_sets_until_the_news_is_old():
    roster = Roster()
    roster.update(dict.fromkeys("abcdefx", 1))
    couples = Couples(roster, random.Random(0), k=10, epsilon=0.5)
    roster.graph.contradict("x", "abcd")

    def look():
        return set().union(*(couples.count_verification(3) for _ in range(10)))

    def are_guided():
        return all(
            one in "ef" and other in "abcd" for one, other in (couples.next() for _ in range(10))
        )

    assert look() == {"x"}
    roster.convict("x")
    assert [are_guided(), look(), are_guided(), look(), are_guided()] == [
        True,
        set(),
        True,
        set(),
        False,
    ]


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


def test_the_command_prints_json_that_repeats_for_a_seed():
    command = ["simulate", "--policy", "viaf", "--tasks", "300", "--seed", "4", "--json"]
    first, second = (CliRunner().invoke(app, command).output for _ in range(2))
    assert first == second
    assert json.loads(first)["tasks_to_detect_all"] is None
    assert json.loads(first)["verifier_overhead"] > 0.1


@pytest.mark.parametrize(
    "option",
    ["malicious=50", "workers=2", "misbehave=nan", "groups=0", "tasks=99999999", "trusted=99"],
)
def test_an_impossible_scenario_is_refused(option):
    result = CliRunner().invoke(app, ["simulate", f"--{option}"])
    assert result.exit_code == 1
    assert "must be from" in result.output
