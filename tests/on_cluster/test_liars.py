import random
from operator import add

import pytest
from helpers import COUNTS, WORDS, count_words, executors_used_by_plain_job, is_first, me

import vaws_spark as vaws


@pytest.mark.parametrize(
    ("stages", "kind"), [("map", "alter"), ("reduce", "drop"), ("all", "duplicate")]
)
def test_two_colluders_among_five_are_excluded_and_change_nothing(
    sc, control, vaws_faults, stages, kind
):
    everyone = vaws_faults.executors
    liars = vaws_faults.inject(kind, *everyone[1::2], style="colluding", stages=stages)
    assert count_words(sc) == COUNTS
    assert control.excluded == liars
    assert executors_used_by_plain_job(sc) == set(everyone) - liars


def test_the_same_lies_do_change_a_plain_job(sc, vaws_faults):
    drop = vaws_faults.step("drop", *vaws_faults.executors[:2], style="colluding")
    words = sc.parallelize(WORDS, 20).mapPartitionsWithIndex(drop)
    assert words.count() < len(WORDS)
    assert vaws.verify(words).count() == len(WORDS)


def test_three_replicas_defeat_colluders_that_lie_rarely(vaws_cluster, sc, control, vaws_faults):
    vaws_cluster.conf.set("spark.vaws.replicas", 3)
    liars = vaws_faults.executors[:2]
    vaws_faults.inject("alter", *liars, probability=0.1, style="colluding")
    assert count_words(sc) == COUNTS
    assert control.excluded <= set(liars)


def test_liars_who_do_not_agree_with_each_other_are_excluded_too(sc, control, vaws_faults):
    liars = vaws_faults.inject("alter", *vaws_faults.executors[:2])
    assert count_words(sc) == COUNTS
    assert control.excluded == liars


def test_strategic_colluders_never_get_their_chance(sc, control, vaws_faults):
    vaws_faults.inject("alter", *vaws_faults.executors[:2], style="strategic")
    assert count_words(sc, 10) == COUNTS
    assert control.excluded == set()


def test_strategic_colluders_do_lie_when_they_hold_a_partition_at_once(sc, vaws_faults):
    fault = vaws_faults.step("alter", *vaws_faults.executors, style="strategic")
    same_partition = sc.parallelize([1] * 10, 10).mapPartitions(lambda part: fault(0, part))
    assert same_partition.sum() > 10


def test_one_wrong_answer_that_is_never_repeated_is_enough(sc, control, tmp_path):
    def glitch(number):
        if number == 7 and is_first(tmp_path):
            (tmp_path / "culprit").write_text(me())
            return 0
        return number

    assert vaws.verify(sc.parallelize(range(10), 5)).map(glitch).sum() == 45
    assert control.excluded == {(tmp_path / "culprit").read_text()}


@pytest.mark.parametrize("kind", ["corrupt_block", "withhold_block", "repeat_block"])
@pytest.mark.parametrize("stages", ["map", "reduce"])
def test_tampering_after_the_right_digest_changes_nothing_and_blames_nobody(
    sc, control, vaws_faults, kind, stages
):
    vaws_faults.inject(kind, *vaws_faults.executors[:2], stages=stages)
    assert count_words(sc, 6) == COUNTS
    assert control.excluded == set()


def test_an_executor_that_cries_wolf_about_its_input_cannot_sink_the_job(sc, vaws_faults):
    shuffled = vaws.verify(sc.parallelize(range(100), 4)).repartition(10)
    (stage,) = shuffled._plan.inputs
    wolf, complaint = vaws_faults.executors[0], f"shuffle {stage.sink.shuffle_id} from mappers [0]"

    def complain(number):
        if me() == wolf:
            raise RuntimeError(f"bad blocks in {complaint}")
        return number

    assert shuffled.map(complain).sum() == 4950


@pytest.fixture
def shared_lie(sc, tmp_path):
    """A cached block on which the first two executors to be asked told the same lie."""

    def lie(number):
        if is_first(tmp_path, "one") or is_first(tmp_path, "two"):
            (tmp_path / f"colluder-{me()}").touch()
        return number + 100 * (tmp_path / f"colluder-{me()}").exists()

    cached = vaws.verify(sc.parallelize([1], 1)).map(lie).cache()
    assert cached.collect() == [101], "a colluding couple does succeed while unconvicted"
    return cached, sorted(path.name.split("-")[1] for path in tmp_path.glob("colluder-*"))


def test_a_conviction_reopens_cached_blocks_and_all_that_was_computed_from_them(
    sc, control, vaws_faults, shared_lie
):
    cached, colluders = shared_lie
    downstream = cached.map(lambda number: (0, number)).reduceByKey(add).cache()
    assert downstream.collect() == [(0, 101)]

    vaws_faults.inject("alter", colluders[0])
    assert vaws.verify(sc.parallelize(range(10), 10)).sum() == 45
    vaws_faults.clear()

    assert downstream.collect() == [(0, 1)]
    assert control.excluded == set(colluders)
    doubted = [doubt.job for doubt in control.report().doubts if doubt.no_backer_left]
    assert len(doubted) >= 2
    assert all("collect at test_liars.py" in job or "sum" in job for job in doubted)
    assert "Run it again" in str(control.report())


def test_a_conviction_in_a_later_stage_reopens_the_earlier_one_before_release(control, shared_lie):
    cached, colluders = shared_lie
    spread = cached.flatMap(lambda number: [number] * 10).repartition(10)
    assert spread.map(lambda number: number + (me() == colluders[0])).sum() == 10
    assert control.excluded == set(colluders)


def test_indices_built_on_a_count_that_proves_wrong_are_not_released(sc, vaws_faults, shared_lie):
    cached, colluders = shared_lie
    indexed = cached.flatMap(range).union(sc.parallelize(["last"], 1)).zipWithIndex()
    vaws_faults.inject("alter", colluders[0])
    vaws.verify(sc.parallelize(range(10), 10)).sum()
    vaws_faults.clear()
    with pytest.raises(vaws.SourceChangedError, match="zipWithIndex"):
        indexed.collect()


def test_a_lie_in_a_plain_operand_of_a_join_or_union_is_caught(sc, control, vaws_faults):
    liar = vaws_faults.executors[0]
    plain = sc.parallelize(range(20), 10).map(lambda n: (n, n + (me() == liar)))
    verified = vaws.verify(sc.parallelize([(n, -n) for n in range(20)], 2))
    assert verified.join(plain, 3).values().map(sum).collect() == [0] * 20
    assert control.excluded == {liar}
    control.pardon(liar)
    assert (verified + plain).values().sum() == 0
    assert control.excluded == {liar}


def test_gathering_evidence_does_not_change_the_records(sc, control, vaws_faults):
    class Lazy:
        def __init__(self, number):
            self.number = number

        def __repr__(self):
            self.cache = f"Lazy({self.number})"
            return self.cache

    liars = vaws_faults.inject("duplicate")
    records = vaws.verify(sc.parallelize(range(5), 5)).map(Lazy).collect()
    assert [vars(record) for record in records] == [{"number": n} for n in range(5)]
    assert control.excluded == liars


def test_a_liar_is_caught_among_records_whose_bytes_honestly_differ(sc, control, vaws_faults):
    liar = vaws_faults.executors[0]
    numbers = vaws.verify(sc.parallelize(range(10), 10))
    sets = numbers.map(lambda n: {*random.sample([0, 8, 16], 3), n + (me() == liar) + 100})
    assert sets.collect() == [{0, 8, 16, n + 100} for n in range(10)]
    assert control.excluded == {liar}
