"""Jobs whose bytes differ from run to run although every executor is honest."""

import dataclasses
import math
import os
import random
import time
from collections import Counter, namedtuple
from operator import add

import pytest
from helpers import is_first, me

import vaws_spark as vaws


@pytest.fixture(autouse=True)
def nobody_is_blamed(control):
    yield
    assert control.excluded == set()
    assert control.report().convictions == ()


@pytest.fixture
def numbers(sc):
    return vaws.verify(sc.parallelize(range(60), 6))


def test_equal_strings_that_are_sometimes_one_object(numbers):
    def twice(number):
        text = f"text {number}"
        return text, random.choice([text, f"text {number}"])

    assert numbers.map(twice).collect() == [(f"text {n}",) * 2 for n in range(60)]


def test_equal_sets_built_in_another_order(numbers):
    sets = numbers.map(lambda n: (n % 3, set(random.sample([0, 8], 2))))
    assert sets.groupByKey(2).mapValues(list).collectAsMap() == {k: [{0, 8}] * 20 for k in range(3)}


def test_the_order_of_a_set_of_strings_even_where_the_seed_was_left_random(sc, monkeypatch):
    monkeypatch.setitem(sc.environment, "PYTHONHASHSEED", "random")
    lists = vaws.verify(sc.parallelize(range(6), 6)).map(lambda _: list(set("abcdefgh"))).collect()
    assert sorted(lists[0]) == list("abcdefgh")
    assert lists == [lists[0]] * 6


def test_none_in_sets_and_in_shuffle_keys(numbers):
    key_class = dataclasses.make_dataclass("Key", ["x", "y"], frozen=True)

    def keys(n):
        return [None, (None, n % 5), frozenset([None, n % 5]), key_class(None, n % 5)]

    counts = numbers.flatMap(keys).map(lambda key: (key, 1)).reduceByKey(add, 4).collect()
    assert dict(counts) == Counter(key for n in range(60) for key in keys(n))
    assert len(counts) == 16
    sets = numbers.map(lambda n: {None, *((None, i) for i in range(n))})
    assert sets.collect()[3] == {None, (None, 0), (None, 1), (None, 2)}


def test_nans_with_different_bits(numbers):
    nans = numbers.map(lambda _: random.choice([math.nan, math.inf - math.inf])).collect()
    assert len(nans) == 60
    assert all(map(math.isnan, nans))


def test_classes_that_travel_by_value(numbers):
    point = namedtuple("Point", "x y")

    class Plain:
        def __init__(self, value):
            self.value = value

    mixed = numbers.map(lambda n: (n % 2, (point(n, n), Plain(n)))).partitionBy(2).values()
    assert mixed.map(lambda pair: pair[0].x + pair[1].value).sum() == 2 * sum(range(60))
    assert [type(each) for each in mixed.first()] == [point, Plain]


def test_a_class_made_inside_the_task(numbers):
    def parse(part):
        row = namedtuple("Row", "key value")
        return ((n % 2, row(n % 2, n)) for n in part)

    rows = numbers.mapPartitions(parse).partitionBy(2).values().repartition(2).collect()
    assert sorted(row.value for row in rows) == list(range(60))


AFTER_A_SHUFFLE = {
    "float sum": lambda rdd: rdd.map(lambda n: (0, 1 / (n + 1))).reduceByKey(add).collect(),
    "float sum of a partition": lambda rdd: rdd.map(lambda n: 1 / (n + 1)).sum(),
    "first and take": lambda rdd: (rdd.first(), rdd.take(7)),
    "order of a group": lambda rdd: rdd.groupBy(lambda n: n % 2).mapValues(list).collect(),
    "zipWithIndex": lambda rdd: rdd.zipWithIndex().collect(),
    "zipWithUniqueId": lambda rdd: rdd.zipWithUniqueId().collect(),
    "seeded sample": lambda rdd: rdd.sample(False, 0.5, seed=3).collect(),
    "round robin": lambda rdd: rdd.repartition(2).glom().collect(),
    "range bounds": lambda rdd: rdd.sortBy(lambda n: n % 7).glom().collect(),
}


@pytest.mark.parametrize("action", AFTER_A_SHUFFLE.values(), ids=AFTER_A_SHUFFLE)
def test_what_follows_fetch_order_in_plain_spark_repeats_exactly(numbers, action):
    assert action(numbers.repartition(3)) == action(numbers.repartition(3))


def test_an_unseeded_sample_draws_its_seed_once(numbers):
    assert set(numbers.sample(False, 0.5).collect()) < set(range(60))


def test_spilling_does_not_depend_on_how_much_memory_a_worker_has_in_use(
    sc, control, vaws_faults, monkeypatch
):
    monkeypatch.setattr(control.engine, "memory", 200_000)
    bloated = vaws_faults.executors[:2]

    def pairs(numbers):
        ballast = b"x" * (600 << 20) * (me() in bloated)  # past spark.python.worker.memory
        yield from ((n % 5000, 1 / (n + 1)) for n in numbers)
        del ballast

    rdd = vaws.verify(sc.parallelize(range(30_000), 3)).mapPartitions(pairs).cache()
    expected = {k: sum(1 / (n + 1) for n in range(k, 30_000, 5000)) for k in range(5000)}
    assert rdd.reduceByKey(add, 2).collectAsMap() == pytest.approx(expected)
    assert rdd.groupByKey(2).mapValues(sum).collectAsMap() == pytest.approx(expected)
    assert rdd.sortByKey(numPartitions=2).keys().collect() == sorted(list(range(5000)) * 6)


@pytest.fixture
def books(tmp_path):
    (tmp_path / "books").mkdir()
    for name in "abcd":
        (tmp_path / "books" / name).write_text(f"{name} old\n")
    return tmp_path / "books"


def test_a_file_added_during_the_job_is_seen_by_neither_replica(sc, books):
    def add_a_file(line):
        (books / "e").write_text("e new\n")
        return line

    lines = vaws.verify(sc.textFile(str(books))).map(add_a_file)
    assert sorted(lines.collect()) == [f"{name} old" for name in "abcd"]


@pytest.mark.parametrize("rewritten", ["a", "abcd"])
def test_a_file_rewritten_in_place_is_an_error_even_with_its_size_and_time_kept(
    sc, books, tmp_path, rewritten
):
    def rewrite(line):
        if line.startswith("a") and is_first(tmp_path):
            for path in (books / name for name in rewritten):
                before = path.stat()
                path.write_text(f"{path.name} new\n")
                os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
        return line

    with pytest.raises(vaws.SourceChangedError, match=r"books/a changed"):
        vaws.verify(sc.textFile(str(books))).map(rewrite).collect()


def test_a_clock_is_reported_with_the_stage_and_the_records(numbers):
    with pytest.raises(vaws.NondeterministicJobError) as error:
        numbers.map(lambda n: ("now", time.time())).collect()
    assert "collect at test_honest_jobs.py" in str(error.value)
    assert "unexpected: ('now', 1" in str(error.value)


@pytest.mark.parametrize("records", [12, 600])
def test_unseeded_random_numbers_are_reported(sc, records):
    # With one flip a partition, replicas agree half the time, and a quorum often does too.
    flips = vaws.verify(sc.parallelize(range(2 * records), 24)).map(lambda _: random.random() < 0.5)
    with pytest.raises(vaws.NondeterministicJobError):
        flips.collect()


def test_what_is_constant_in_a_process_but_differs_between_them_is_reported(sc, caplog):
    # Like hash(None) before Python 3.12: all workers that one daemon forks share its addresses.
    coins = vaws.verify(sc.parallelize(range(40), 40))
    flips = coins.map(lambda n: random.Random(f"{os.getppid()} {n}").random() < 0.5)
    with pytest.raises(vaws.NondeterministicJobError):
        flips.collect()
    assert '"conviction"' not in caplog.text


@pytest.mark.parametrize("loss", ["unpersisted", "evicted"])
def test_outside_state_that_changes_before_a_cache_is_rebuilt(sc, tmp_path, loss):
    (table := tmp_path / "table").write_text("1")
    cached = vaws.verify(sc.parallelize(range(4), 1)).map(lambda _: int(table.read_text())).cache()
    derived = cached.map(abs)
    assert derived.sum() == 4
    table.write_text("2")
    if loss == "unpersisted":
        cached.unpersist()
        assert derived.sum() == 8
    else:
        cached._cache.sink.clear(blocking=True)
        with pytest.raises(vaws.NondeterministicJobError):
            derived.sum()


def test_convictions_are_withdrawn_when_the_stage_turns_out_nondeterministic(sc, vaws_faults):
    ids = vaws_faults.executors
    # Each executor is the odd one out on its own partitions, as if by rare chance.
    odd = vaws.verify(sc.parallelize(ids * 12, 60)).map(lambda executor: executor == me())
    with pytest.raises(vaws.NondeterministicJobError):
        odd.collect()
