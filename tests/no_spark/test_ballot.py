"""The protocol against simulated workers."""

import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from world import FAIL, HANG, RIGHT, WRONG, World

from vaws_spark.trust.ballot import Breakdown
from vaws_spark.trust.dispute import Nondeterminism


def liars(names, probability=1.0, shy=False):
    def behave(work, world):
        lies = random.Random(work.partition).random() < probability
        return WRONG if work.domain in names and lies and not (shy and work.canonical) else RIGHT

    return behave


def test_a_mismatch_that_convicts_nobody_still_has_unchecked_work_checked():
    def behave(work, world):
        """Lies whenever it may go unchecked, in bytes that cannot be held against it."""
        lies = work.domain == "0" and world.roster.has_earned_spot_checks("0")
        return WRONG if lies and not work.canonical and not world.roster.lapses["0"] else RIGHT

    world = World(5, behave, exact=False, check_rate=0.1)
    assert world.run(1000) == [RIGHT] * 1000
    assert world.roster.lapses["0"]
    assert not world.roster.convicted
    assert len(world.log) < 1500


def test_an_honest_cluster_runs_each_partition_twice_on_different_domains_evenly():
    world = World(10, liars(()))
    assert world.run(1000) == [RIGHT] * 1000
    assert len({(work.partition, work.domain) for work in world.log}) == len(world.log) == 2000
    assert sum(work.keep for work in world.log) == 1000
    assert all(150 < load < 250 for load in Counter(work.domain for work in world.log).values())
    assert world.roster.graph.agreements.number_of_edges() == 45


def test_the_witness_is_drawn_only_after_the_primary_has_answered():
    def strategic(work, world):
        together = any(other.partition == work.partition for other, _ in world.running.values())
        return WRONG if together else RIGHT

    world = World(5, strategic)
    assert world.run(200) == [RIGHT] * 200
    assert len(world.log) == 400


@pytest.mark.parametrize("shy", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_two_colluders_among_five_are_convicted_and_change_nothing(seed, shy):
    world = World(5, liars({"1", "3"}, shy=shy), seed=seed)
    assert world.run(20) == [RIGHT] * 20
    assert world.roster.convicted == {"1", "3"}


def test_thirty_colluders_among_a_hundred_are_all_found_for_less_than_a_third_replica():
    names = set(map(str, range(30)))
    world = World(100, liars(names, probability=0.5))
    assert world.run(1000) == [RIGHT] * 1000
    assert world.roster.convicted == names
    assert len(world.log) < 3000


@settings(max_examples=300)
@given(st.integers(3, 9), st.integers(0, 10**6), st.booleans())
def test_with_f_plus_one_replicas_no_behaviour_of_f_domains_does_harm(domains, seed, exact):
    faulty = (domains - 1) // 2

    def anything(work, world):
        if int(work.domain) >= faulty:
            return RIGHT
        return world.dice.choice([RIGHT, RIGHT, WRONG, WRONG, b"other", FAIL, HANG])

    world = World(domains, anything, seed=seed, exact=exact, replicas=faulty + 1)
    world.interruptions = 0.02
    assert world.run(8) == [RIGHT] * 8
    assert all(int(domain) < faulty for domain in world.roster.convicted)


def test_colluders_gain_nothing_by_outrunning_slow_honest_witnesses():
    def honest_witnesses_are_slow(work, world):
        if work.domain in "01":
            return WRONG
        return RIGHT if work.keep else HANG

    for seed in range(50):
        world = World(5, honest_witnesses_are_slow, seed=seed)
        if world.run(1) == [WRONG]:
            assert len(world.log) == 2, "they were not drawn as a couple"


@pytest.mark.parametrize("exact", [False, True])
def test_colluders_cannot_shake_off_an_honest_witness_by_interrupting_the_stage(exact):
    def honest_domains_are_often_slow(work, world):
        return WRONG if work.domain in "01" else world.dice.choice([RIGHT, HANG])

    for seed in range(400):
        world = World(5, honest_domains_are_often_slow, seed=seed, exact=exact)
        world.interruptions = 0.3
        if world.run(1) == [WRONG]:
            last_primary = max(i for i, work in enumerate(world.log) if work.keep)
            assert {work.domain for work in world.log[last_primary:]} == {"0", "1"}


@pytest.mark.parametrize(("domains", "runs"), [(2, 300), (3, 2000), (5, 2000), (11, 2000)])
def test_a_coin_flip_is_never_blamed_on_anyone(domains, runs):
    endings = Counter()
    for seed in range(runs):
        world = World(domains, lambda _, world: world.dice.choice([RIGHT, WRONG]), seed=seed)
        ending = world.run(1)
        endings[ending is Nondeterminism or len(world.log) == 2] += 1
        assert not world.roster.convicted
    assert endings == {True: runs}


def test_bytes_that_differ_only_in_their_encoding_blame_nobody():
    world = World(5, lambda work, w: RIGHT if work.canonical else w.dice.randbytes(4), exact=False)
    assert world.run(100) == [RIGHT] * 100
    assert not world.roster.convicted
    assert len(world.log) < 250, "later partitions should be canonical from the start"


def test_a_trusted_host_runs_its_partitions_once_and_settles_disputes_alone():
    world = World(4, liars({"1"}), trusted={"0"})
    assert world.run(40) == [RIGHT] * 40
    assert world.roster.convicted == {"1"}
    assert [vote.domain for vote in next(c for c in world.cases if len(c.votes) == 1).votes] == [
        "0"
    ]


def test_whoever_contradicts_a_trusted_host_is_convicted_even_as_a_majority():
    world = World(4, liars({"1", "2", "3"}), trusted={"0"})
    assert world.run(60) == [RIGHT] * 60
    assert world.roster.convicted == {"1", "2", "3"}


def test_two_domains_cannot_settle_a_dispute():
    world = World(2, liars({"1"}))
    assert world.run(1) == "stuck"
    assert not world.roster.convicted


def test_departures_do_not_let_two_liars_outvote_the_last_honest_domain():
    world = World(5, liars({"0", "1"}), replicas=3)
    world.roster.update(dict.fromkeys("012", 1))
    assert world.run(1) == "stuck"
    assert not world.roster.convicted


def test_f_rises_as_domains_join_and_falls_with_convictions():
    world = World(3, None)
    assert world.jury.max_faulty == 1
    world.roster.update(dict.fromkeys("0123456", 1))
    world.jury.recount()
    assert world.jury.max_faulty == 3
    world.roster.convict(["0"])
    world.jury.recount()
    assert world.jury.max_faulty == 2


def test_a_small_max_faulty_makes_disputes_small():
    world = World(200, liars({"7"}), max_faulty=2)
    assert world.run(200) == [RIGHT] * 200
    assert world.roster.convicted == {"7"}
    assert len({work.domain for work in world.log if work.canonical}) <= 4


@pytest.mark.parametrize("misfortune", [FAIL, HANG])
def test_a_minority_that_fails_or_hangs_costs_only_time(misfortune):
    world = World(5, lambda work, _: misfortune if work.domain in "01" else RIGHT)
    assert world.run(30) == [RIGHT] * 30
    assert not world.roster.convicted


def test_colluders_cannot_hide_an_error_that_every_honest_domain_hits():
    for seed in range(30):
        world = World(
            5, lambda work, _: WRONG if work.domain in "01" else FAIL, seed=seed, replicas=3
        )
        assert world.run(1) is Breakdown


def test_more_replicas_than_domains_is_not_quietly_accepted():
    assert World(3, liars(()), replicas=4).run(1) == "stuck"


def test_a_pardon_deletes_conflicts_and_leaves_old_answers_void():
    world = World(3, liars({"2"}))
    world.run(6)
    assert world.roster.graph.conflicts.degree["2"] == 2
    world.roster.pardon("2")
    assert world.roster.graph.conflicts.number_of_edges() == 0
    assert not world.roster.counts("2", 0)
    assert world.roster.counts("2", world.roster.epoch)
