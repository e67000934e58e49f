import doctest
import inspect
import io
import random
import resource
from collections import Counter
from operator import add

import numpy
import pytest
from helpers import executions, is_first, me, note, notes
from py4j import java_gateway, protocol
from pyspark import RDD, AccumulatorParam, StorageLevel

import vaws_spark as vaws
from vaws_spark.replication.refusals import REFUSED

PUBLIC = [name for name, _ in inspect.getmembers(RDD) if not name.startswith("_")]


def examples_of(name):
    return doctest.DocTestParser().get_examples(getattr(RDD, name).__doc__ or "")


class VerifyingContext:
    """A SparkContext, except that the RDDs it makes are verified."""

    def __init__(self, sc):
        self._sc = sc

    def __getattr__(self, name):
        def call(*arguments, **keywords):
            made = getattr(self._sc, name)(*arguments, **keywords)
            return vaws.verify(made) if isinstance(made, RDD) else made

        return call


@pytest.fixture
def plain_jobs(sc, request):
    """The names of the stages that ran during the test without being verified."""
    group = request.node.name
    sc.setJobGroup(group, group)

    def names():
        sc._jsc.sc().listenerBus().waitUntilEmpty()
        status = sc.statusTracker()
        jobs = map(status.getJobInfo, status.getJobIdsForGroup(group))
        stages = [status.getStageInfo(stage).name for job in jobs for stage in job.stageIds]
        return [name for name in stages if not name.startswith("verified ")]

    yield names
    for key in ("spark.jobGroup.id", "spark.job.description", "spark.job.interruptOnCancel"):
        sc.setLocalProperty(key, None)


def test_the_check_for_plain_jobs_sees_one(sc, plain_jobs):
    sc.parallelize([1], 1).count()
    assert len(plain_jobs()) == 1


# Calls for the methods whose docstrings have no example, or one that needs the context itself.
WITHOUT_EXAMPLES = {
    "cleanShuffleDependencies": lambda rdd: rdd.repartition(2).cleanShuffleDependencies() is None,
    "context": lambda rdd: rdd.context.applicationId.startswith("app-"),
    "getCheckpointFile": lambda rdd: rdd.getCheckpointFile() is None,
    "getResourceProfile": lambda rdd: rdd.getResourceProfile() is None,
    "isCheckpointed": lambda rdd: rdd.localCheckpoint() or (rdd.count() and rdd.isCheckpointed()),
    "isLocallyCheckpointed": lambda rdd: not rdd.isLocallyCheckpointed(),
    "stats": lambda rdd: rdd.stats().mean() == 2,
}


@pytest.mark.parametrize("name", PUBLIC)
def test_each_public_method_is_refused_by_name_or_gives_pysparks_documented_output_verified(
    sc, plain_jobs, monkeypatch, name
):
    rdd = vaws.verify(sc.parallelize([1, 2, 3], 2))
    if name in REFUSED:
        with pytest.raises(vaws.UnsupportedOperationError, match=f"^{name} is refused"):
            getattr(rdd, name)()
    elif name in WITHOUT_EXAMPLES:
        assert WITHOUT_EXAMPLES[name](rdd)
    else:
        assert examples_of(name), "a method that is new in PySpark needs a case here"
        # The examples use the names that PySpark's own module imports.
        names = {**vars(inspect.getmodule(RDD)), "sc": VerifyingContext(sc), "__name__": "example"}
        test, log = doctest.DocTest(examples_of(name), names, name, None, 0, None), io.StringIO()
        # PySpark runs them with NumPy's old repr, and without a session to convert exceptions.
        monkeypatch.setattr(java_gateway, "get_return_value", protocol.get_return_value)
        with numpy.printoptions(legacy="1.25"):
            runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
            runner.run(test, out=log.write)
        assert log.getvalue() == ""
    assert plain_jobs() == []


@pytest.mark.parametrize(
    "misuse",
    [
        lambda sc, plain, verified: plain.union(verified),
        lambda sc, plain, verified: plain.join(verified),
        lambda sc, plain, verified: plain.cogroup(verified),
        lambda sc, plain, verified: plain.zip(verified),
        lambda sc, plain, verified: plain.cartesian(verified),
        lambda sc, plain, verified: sc.union([verified, plain]),
        lambda sc, plain, verified: sc.runJob(verified, list),
        lambda sc, plain, verified: RDD.collect(verified),
    ],
)
def test_plain_spark_cannot_run_a_verified_rdd(sc, misuse):
    plain = sc.parallelize([(1, 1)], 1)
    with pytest.raises(vaws.UnsupportedOperationError, match="Put the verified RDD first"):
        misuse(sc, plain, vaws.verify(plain))


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda spark, rdd: rdd.reduceByKey(add).values(), "has been shuffled"),
        (lambda spark, rdd: rdd.repartition(2), "has been shuffled"),
        (lambda spark, rdd: rdd.cache(), "is cached"),
        (lambda spark, rdd: rdd.keys().cache(), "is cached"),
        (lambda spark, rdd: rdd.keys().cache().map(str) + rdd, "is cached"),
        (lambda spark, rdd: rdd.barrier().mapPartitions(list), "barrier"),
        (lambda spark, rdd: spark.range(3).rdd, "comes from a DataFrame"),
    ],
)
def test_lineage_that_replicas_would_share_is_refused(vaws_cluster, sc, build, reason):
    shared = build(vaws_cluster, sc.parallelize([(1, 1)], 1))
    with pytest.raises(vaws.UnverifiableInputError, match=reason):
        vaws.verify(shared)
    with pytest.raises(vaws.UnverifiableInputError, match=reason):
        vaws.verify(sc.parallelize([(1, 1)], 1)).union(shared)


def test_a_source_cached_after_verify_is_refused(sc):
    plain = sc.parallelize([1], 1)
    verified = vaws.verify(plain)
    plain.cache()
    with pytest.raises(vaws.UnverifiableInputError, match="is cached"):
        verified.collect()


def test_empty_rdds_and_empty_partitions_work(sc):
    for empty in (vaws.verify(sc.emptyRDD()), vaws.verify(sc.parallelize([], 2))):
        assert empty.groupByKey().sortByKey().cache().repartition(2).zipWithIndex().collect() == []
        assert (empty.count(), empty.take(1), list(empty.toLocalIterator())) == (0, [], [])


def test_whole_files_binary_files_and_pickles_are_sources(sc, tmp_path):
    (tmp_path / "a b,c.txt").write_text("text")
    for read, content in (sc.wholeTextFiles, "text"), (sc.binaryFiles, b"text"):
        assert vaws.verify(read(f"{tmp_path}/a*")).values().collect() == [content]
    sc.parallelize([{1: 2}], 1).saveAsPickleFile(str(tmp_path / "pickles"))
    assert vaws.verify(sc.pickleFile(str(tmp_path / "pickles"))).collect() == [{1: 2}]


def test_co_partitioned_joins_neither_shuffle_again_nor_multiply_partitions(sc):
    links = vaws.verify(sc.parallelize([(n, (n + 1) % 6) for n in range(6)], 2)).partitionBy(2)
    ranks = links.persist(StorageLevel.DISK_ONLY).mapValues(lambda _: 1)
    for _ in range(3):
        joined = links.join(ranks)
        assert joined.getNumPartitions() == 2
        assert len(joined._plan.inputs) <= 2
        ranks = joined.values().reduceByKey(add, 2).mapValues(lambda rank: 2 * rank)
    assert ranks.collectAsMap() == dict.fromkeys(range(6), 8)


def test_closures_are_fixed_at_a_shuffle_and_broadcasts_arrive(sc):
    rdd, offset = vaws.verify(sc.parallelize([0], 1)), sc.broadcast(100)
    for step in range(3):
        rdd = rdd.map(lambda n: n + step + offset.value).repartition(1)  # noqa: B023
    assert rdd.collect() == [303]


def test_lookup_finds_string_keys_whatever_the_drivers_hash_seed(sc):
    pairs = vaws.verify(sc.parallelize([(c, ord(c)) for c in "abcd"], 2)).partitionBy(7)
    assert [pairs.lookup(c) for c in "abcd"] == [[97], [98], [99], [100]]


def test_distinct_counts_are_estimated_within_the_error_asked_for(sc):
    numbers = vaws.verify(sc.parallelize(range(100_000), 3)).map(lambda n: n // 2)
    assert numbers.countApproxDistinct(0.05) == pytest.approx(50_000, rel=0.1)


def test_a_partition_larger_than_the_workers_memory_streams_through(sc):
    def resident():
        with open("/proc/self/statm") as status:
            return int(status.read().split()[1]) * resource.getpagesize()

    def bounded(records):
        start = resident()
        for number, record in enumerate(records):
            assert number % 100 or resident() - start < 150 << 20
            yield record

    big = vaws.verify(sc.parallelize(range(6000), 1)).map(lambda n: b"%100000d" % n)
    moved = big.mapPartitions(bounded).repartition(1).mapPartitions(bounded)
    assert moved.map(len).sum() == 600_000_000


def test_large_results_reach_the_driver_whole(sc):
    blobs = vaws.verify(sc.parallelize(range(20), 2)).map(lambda n: b"%1000000d" % n)
    assert list(blobs.toLocalIterator()) == blobs.collect() == [b"%1000000d" % n for n in range(20)]


class Union(AccumulatorParam):
    def zero(self, value):
        return set()

    def addInPlace(self, one, other):
        return one | other


def test_accumulator_updates_are_applied_once(sc):
    seen = sc.accumulator(0)
    counted = vaws.verify(sc.parallelize(range(20), 4)).map(lambda n: seen.add(1) or (n, n))
    plain = sc.parallelize(range(5), 2).map(lambda n: seen.add(100) or (n, n))
    ordered = counted.union(plain).sortByKey(numPartitions=2)
    assert (ordered.count(), seen.value) == (25, 520)
    assert (ordered.count(), seen.value) == (25, 520)


@pytest.mark.parametrize("through_union", [False, True])
def test_accumulator_updates_are_compared_like_results(sc, control, vaws_faults, through_union):
    liar, total, members = (
        vaws_faults.executors[0],
        sc.accumulator(0),
        sc.accumulator(set(), Union()),
    )

    def count(number):
        total.add(1 + (me() == liar))
        members.add({(None, n) for n in range(20)})  # in another order on each executor

    counted = vaws.verify(sc.parallelize(range(10), 10)).map(count)
    (counted.union(sc.emptyRDD()) if through_union else counted).collect()
    assert (total.value, len(members.value)) == (10, 20)
    assert control.excluded == {liar}


def test_foreach_sees_each_verified_record_once(sc, control, vaws_faults, tmp_path):
    liar, total = vaws_faults.executors[0], sc.accumulator(0)
    numbers = vaws.verify(sc.parallelize(range(20), 10)).map(lambda n: n + 100 * (me() == liar))
    numbers.foreach(lambda number: note(tmp_path, number) or total.add(number))
    assert sorted(map(int, notes(tmp_path))) == list(range(20))
    assert total.value == 190
    assert "foreach at test_api.py" in control.report().ran_once[0]


def test_foreach_does_not_start_on_damaged_blocks(sc, vaws_faults, tmp_path):
    cached = vaws.verify(sc.parallelize(range(10), 5)).cache()
    vaws_faults.inject("corrupt_block", *vaws_faults.executors[:2])
    cached.count()
    vaws_faults.clear()
    cached.foreachPartition(lambda records: [note(tmp_path, record) for record in records])
    assert sorted(map(int, notes(tmp_path))) == list(range(10))


def test_once_runs_an_impure_step_a_single_time_and_verifies_what_follows(
    sc, control, vaws_faults, tmp_path
):
    def impure(number):
        note(tmp_path, number)
        return is_first(tmp_path)

    sealed, liar = vaws.once(sc.parallelize(range(10), 10).map(impure)), vaws_faults.executors[0]
    first = sealed.collect()
    assert sealed.collect() == first
    assert Counter(first) == {True: 1, False: 9}
    assert sorted(map(int, notes(tmp_path))) == list(range(10))
    assert executions(control) == 10 + 20 + 20
    assert "Ran once, unverified" in str(control.report())
    assert "once at test_api.py" in control.report().ran_once[0]
    with pytest.raises(vaws.NondeterministicJobError):
        sealed.map(lambda _: me() + liar).collect()


def test_once_admits_shuffles_and_dataframes(vaws_cluster, sc):
    counts = sc.parallelize("abca", 2).map(lambda letter: (letter, 1)).reduceByKey(add)
    assert vaws.once(counts).collectAsMap() == {"a": 2, "b": 1, "c": 1}
    assert vaws.once(vaws_cluster.range(5, numPartitions=2).rdd).map(sum).sum() == 10


def test_once_takes_a_cached_rdd_as_it_is(sc):
    cached = sc.parallelize(range(4), 2).map(lambda _: random.random()).cache()
    assert cached.collect() == vaws.once(cached).collect()


def test_output_of_once_that_is_lost_after_use_is_not_silently_replaced(sc, tmp_path):
    sealed = vaws.once(sc.parallelize([0], 1).map(lambda _: is_first(tmp_path)))
    assert sealed.collect() == [True]
    (stage,) = sealed._plan.inputs
    stage.sink.clear(blocking=True)
    with pytest.raises(vaws.SourceChangedError, match="came out different"):
        sealed.collect()
