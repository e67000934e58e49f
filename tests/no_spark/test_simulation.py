import json
import random

import pytest
from typer.testing import CliRunner

from vaws_spark.cli.main import app
from vaws_spark.simulation.cluster import simulate
from vaws_spark.simulation.scenario import Scenario
from vaws_spark.trust.couples import Couples
from vaws_spark.trust.roster import Roster


@pytest.mark.parametrize("attack", ["collusive", "shy", "independent"])
def test_a_small_crowd_of_liars_is_found_and_changes_nothing(attack):
    result = simulate(Scenario(workers=20, malicious=6, tasks=500, attack=attack))
    assert result.tasks_to_detect_all is not None
    assert (result.wrong_accepted, result.honest_excluded) == (0, 0)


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
