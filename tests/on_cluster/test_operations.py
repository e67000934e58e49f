"""The paper's policy, spot checks, events and the ledger."""

import json
import random
from queue import Queue

import pytest
from helpers import COUNTS, count_words, executions, executors_used_by_plain_job, me

import vaws_spark as vaws
from vaws_spark.audit.events import Conviction, Difference, Disputed, Pardoned


def test_the_papers_policy_finds_a_liar_from_the_graph(spark, sc, control, vaws_faults):
    spark.conf.set("spark.vaws.policy", "paper")
    liars = vaws_faults.inject("alter")
    assert count_words(sc, 40) == COUNTS
    assert control.excluded == liars
    assert len(control.report().disputes) >= 2  # no one mismatch is enough


def test_the_papers_policy_ends_a_nondeterministic_job_with_nobody_blamed(spark, sc, control):
    spark.conf.set("spark.vaws.policy", "paper")
    with pytest.raises(vaws.NondeterministicJobError):
        vaws.verify(sc.parallelize(range(4), 4)).map(lambda _: random.random()).collect()
    assert not control.excluded
    assert count_words(sc) == COUNTS
    assert not control.excluded


@pytest.fixture
def earned(spark, sc, control, vaws_faults):
    spark.conf.set("spark.vaws.checkRate", "0.1")
    while min(control.engine.roster.streaks[executor] for executor in vaws_faults.executors) < 10:
        vaws.verify(sc.parallelize(range(10), 10)).count()


def test_spot_checks_are_earned_and_reported(spark, sc, control):
    spark.conf.set("spark.vaws.checkRate", "0.1")
    vaws.verify(sc.parallelize(range(5), 5)).count()
    assert (executions(control), control.report().unchecked) == (10, 0)
    assert vaws.verify(spark.range(0, 150, 1, 150)).count() == 150
    report = control.report()
    assert 70 < report.unchecked == 2 * report.partitions - executions(control)
    assert f"{report.unchecked} of 156 partitions ran once" in str(report)


@pytest.mark.usefixtures("earned")
def test_a_conviction_has_all_unchecked_work_redone(spark, sc, control, vaws_faults):
    liars = set(vaws_faults.executors[:1])
    numbers = vaws.verify(sc.parallelize(range(30), 30)).map(lambda n: n + (me() in liars)).cache()
    spark.conf.set("spark.vaws.checkRate", "0.000001")
    assert numbers.collect() != [*range(30)]  # what a spot check can miss
    spark.conf.set("spark.vaws.checkRate", "0.9")
    vaws.verify(sc.parallelize(range(40), 40)).map(lambda n: n + (me() in liars)).collect()
    assert control.excluded == liars
    assert numbers.collect() == [*range(30)]
    assert any(d.no_backer_left for d in control.report().doubts if "collect" in d.job)


@pytest.mark.usefixtures("earned")
def test_spot_checks_spare_no_file_its_read_back(spark, control, tmp_path):
    spark.conf.set("spark.vaws.checkRate", "0.000001")
    before, spent = control.report(), executions(control)
    vaws.verify(spark.range(0, 8, 1, 8)).write.parquet(str(tmp_path / "table"))
    after = control.report()
    assert (after.unchecked - before.unchecked, executions(control) - spent) == (8, 8 + 8)


def test_whoever_is_on_call_gets_a_callback_and_a_log_line(sc, control, vaws_faults, caplog):
    heard = []
    control.on_event(lambda _: 1 / 0)
    control.on_event(heard.append)
    (liar,) = vaws_faults.inject("alter")
    assert count_words(sc) == COUNTS
    control.pardon(liar)
    assert [type(event) for event in heard] == [Disputed, Conviction, Pardoned]
    assert heard[0].wrong == [liar]
    lines = [json.loads(r.message) for r in caplog.records if r.name == "vaws_spark.events"]
    assert [line["event"] for line in lines] == ["dispute", "conviction", "pardon"]
    assert lines[1]["domain"] == liar
    assert heard[1].difference.missing[0] not in caplog.text


def test_a_callback_can_run_a_verified_job(spark, control, vaws_faults):
    numbers, counts = vaws.verify(spark.range(0, 9, 1, 3)).repartition(2).cache(), Queue()
    joined = numbers.join(vaws.verify(spark.range(5)).distinct(), "id")
    control.on_event(lambda _: counts.put(joined.count()))
    vaws_faults.inject("drop")
    assert joined.count() == 5
    assert [counts.get(timeout=60), counts.get(timeout=60)] == [5, 5]


def test_an_iterator_attests_to_earlier_stages_once(spark, sc, vaws_faults, tmp_path):
    spark.conf.set("spark.vaws.ledger", str(tmp_path))
    pairs = vaws.verify(sc.parallelize(range(6), 6)).keyBy(abs).partitionBy(3)
    assert len([*pairs.toLocalIterator()]) == 6
    attested = map(vaws.Ledger(tmp_path).results_resting_on, vaws_faults.executors)
    assert sum(each.partitions for results in attested for each in results) == 2 * (6 + 3)


@pytest.mark.parametrize("samples", [False, True])
def test_the_ledger_says_which_results_rested_on_a_liar(spark, sc, vaws_faults, tmp_path, samples):
    spark.conf.set("spark.vaws.ledger", str(tmp_path / "ledger"))
    spark.conf.set("spark.vaws.ledgerSamples", samples)
    count_words(sc)
    (liar,) = vaws_faults.inject("drop")
    count_words(sc)
    ledger = vaws.Ledger(tmp_path / "ledger")
    assert ledger.convicted() == {liar}
    rested = ledger.results_resting_on(liar)
    assert len({each.job for each in rested}) == 1
    assert all(len(each.others) == 1 and liar not in each.others for each in rested)
    assert bool(ledger.report().convictions[0].difference.missing) == samples
    assert ledger.report().partitions == 80


def test_a_domain_convicted_yesterday_starts_excluded(spark, sc, control, vaws_faults, tmp_path):
    liar, ledger = vaws_faults.executors[1], vaws.Ledger(tmp_path / "ledger")
    ledger.append("yesterday", [Conviction(liar, "stage 1", 0, ("a",), 24, Difference(1, 2))])
    spark.conf.set("spark.vaws.ledger", ledger.path)
    assert count_words(sc) == COUNTS
    assert control.excluded == {liar}
    assert not any(row.executions for row in control.report().executors if row.executor == liar)
    assert liar not in executors_used_by_plain_job(sc)
    control.pardon(liar)
    assert ledger.convicted() == set()


def test_a_ledger_that_cannot_be_written_loses_nothing(spark, sc, control, tmp_path):
    (obstacle := tmp_path / "in the way").touch()
    spark.conf.set("spark.vaws.ledger", str(obstacle / "ledger"))
    assert count_words(sc) == COUNTS
    assert "could not be written" in str(control.report())
    obstacle.unlink()
    count_words(sc)
    assert "could not" not in str(control.report())
    assert vaws.Ledger(obstacle / "ledger").report().partitions == 80
