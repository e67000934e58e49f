import gc
import threading
import time
from operator import add
from pathlib import Path

import psutil
import pytest
from helpers import COUNTS, count_words, eventually, executions, is_first, me, note, notes
from py4j.protocol import Py4JJavaError
from pyspark import InheritableThread, TaskContext

import vaws_spark as vaws


def kill_own_executor():
    next(p for p in psutil.Process().parents() if p.name() == "java").kill()
    time.sleep(60)


def shuffle_files(sc, rdd):
    (stage,) = rdd._plan.inputs
    home = Path(sc._temp_dir).parents[1]
    return lambda name=f"shuffle_{stage.sink.shuffle_id}_*.data": list(home.rglob(name))


@pytest.mark.parametrize("stage", ["map", "reduce"])
def test_an_executor_killed_mid_job_costs_only_time(sc, control, tmp_path, stage):
    def die_in(here):
        def step(record):
            late = TaskContext.get().partitionId() == 7
            if here == stage and late and is_first(tmp_path):
                kill_own_executor()
            return record

        return step

    pairs = vaws.verify(sc.parallelize(range(1000), 10)).map(lambda n: (n % 10, n))
    sums = pairs.map(die_in("map")).reduceByKey(add, 10).map(die_in("reduce"))
    assert sums.collectAsMap() == {key: sum(range(key, 1000, 10)) for key in range(10)}
    assert (tmp_path / "first").exists()
    assert control.excluded == set()


@pytest.mark.parametrize("kind", ["crash", "hang"])
def test_tasks_that_always_crash_or_hang_on_one_executor_cost_only_time(
    vaws_cluster, sc, control, vaws_faults, kind
):
    vaws_cluster.conf.set("spark.vaws.stragglerWait", "1s")
    vaws_faults.inject(kind)
    assert count_words(sc, 8) == COUNTS
    assert control.excluded == set()


def test_a_stage_of_one_partition_survives_a_hung_primary(vaws_cluster, sc, tmp_path):
    vaws_cluster.conf.set("spark.vaws.stragglerWait", "1s")
    numbers = vaws.verify(sc.parallelize([1], 1))
    assert numbers.map(lambda n: time.sleep(9999) if is_first(tmp_path) else n).collect() == [1]


def test_a_task_that_hangs_everywhere_ends_at_the_timeout(vaws_cluster, sc):
    vaws_cluster.conf.set("spark.vaws.taskTimeout", "2s")
    with pytest.raises(Py4JJavaError, match=r"longer than spark\.vaws\.taskTimeout"):
        vaws.verify(sc.parallelize([9999], 1)).map(time.sleep).collect()


def test_slow_tasks_are_not_mistaken_for_missing_domains(vaws_cluster, sc):
    vaws_cluster.conf.set("spark.vaws.stragglerWait", "100ms")
    vaws_cluster.conf.set("spark.vaws.executorWait", "500ms")
    naps = vaws.verify(sc.parallelize([0, 3, 3, 3, 3, 3], 6))
    assert naps.map(lambda seconds: time.sleep(seconds) or seconds).sum() == 15


@pytest.mark.parametrize("damage", ["deleted", "truncated", "overwritten"])
def test_blocks_that_are_evicted_or_damaged_on_disk_cost_only_time(sc, control, damage):
    cached = vaws.verify(sc.parallelize(range(1000), 4)).map(str).cache()
    assert cached.count() == 1000
    files = shuffle_files(sc, cached)()
    assert len(files) == 4, "witnesses should store nothing"
    if damage == "deleted":
        files[0].unlink()
    else:
        content = files[0].read_bytes()
        middle = len(content) // 2
        tail = b"" if damage == "truncated" else b"damage" + content[middle + 6 :]
        files[0].write_bytes(content[:middle] + tail)
    assert cached.collect() == list(map(str, range(1000)))
    assert control.excluded == set()


def test_blocks_are_deleted_when_unpersisted_or_no_longer_reachable(sc):
    cached = vaws.verify(sc.parallelize(range(100), 2)).cache()
    shuffled = cached.repartition(2)
    assert shuffled.count() == 100
    cache_files, exchange_files = shuffle_files(sc, cached), shuffle_files(sc, shuffled)
    assert (len(cache_files()), len(exchange_files())) == (2, 2)

    cached.unpersist(blocking=True)
    assert cache_files() == []
    shuffled.cleanShuffleDependencies(blocking=True)
    assert exchange_files() == []
    assert shuffled.sum() == 4950

    rebuilt = shuffle_files(sc, shuffled)
    assert len(rebuilt()) == 2
    del shuffled
    gc.collect()
    assert eventually(lambda: rebuilt() == [], seconds=10)


def test_an_exception_in_user_code_surfaces_as_in_plain_spark(sc, control):
    def failure_of(rdd):
        with pytest.raises(Exception, match="ZeroDivisionError") as error:
            rdd.map(lambda n: 1 // (n - 3)).collect()
        assert "test_failures.py" in str(error.value)
        return error.type, "Job aborted due to stage failure" in str(error.value)

    numbers = sc.parallelize(range(6), 3)
    assert failure_of(vaws.verify(numbers)) == failure_of(numbers)
    assert control.excluded == set()
    assert vaws.verify(numbers).sum() == 15


def test_stop_iteration_in_a_combiner_is_an_error_not_a_short_result(sc):
    def stop(a, b):
        raise StopIteration

    with pytest.raises(Exception, match="StopIteration"):
        vaws.verify(sc.parallelize([(0, 1)] * 4, 1)).reduceByKey(stop).collect()


def test_a_dispute_that_too_few_domains_can_settle_is_a_clear_error(
    vaws_cluster, sc, control, vaws_faults
):
    vaws_cluster.conf.set("spark.vaws.executorWait", "1s")
    *earlier_liars, liar, _ = vaws_faults.executors
    for earlier in earlier_liars:
        vaws_faults.inject("alter", earlier)
        assert vaws.verify(sc.parallelize(range(5), 5)).sum() == 10
    vaws_faults.inject("alter", liar)
    with pytest.raises(vaws.TooFewDomainsError, match="too few failure domains remain to settle"):
        vaws.verify(sc.parallelize(range(5), 5)).sum()
    assert control.excluded == set(earlier_liars)


def test_more_replicas_than_domains_is_a_clear_error(vaws_cluster, sc):
    vaws_cluster.conf.set("spark.vaws.executorWait", "1s")
    vaws_cluster.conf.set("spark.vaws.replicas", 6)
    with pytest.raises(vaws.TooFewDomainsError, match="needs 6 failure domains"):
        vaws.verify(sc.parallelize([1], 1)).collect()


def test_cancelling_a_job_group_cancels_its_verified_job_and_no_other(sc, tmp_path):
    errors = []

    def doomed():
        sc.setJobGroup("doomed", "never ends", interruptOnCancel=True)
        try:
            forever = vaws.verify(sc.parallelize([9999], 1))
            forever.map(lambda seconds: note(tmp_path, me()) or time.sleep(seconds)).collect()
        except Py4JJavaError as error:
            errors.append(str(error))

    thread = InheritableThread(doomed)
    thread.start()
    assert eventually(lambda: notes(tmp_path))
    threading.Timer(0.3, sc.cancelJobGroup, ["doomed"]).start()
    assert count_words(sc, 6) == COUNTS
    thread.join(30)
    assert "cancelled" in errors[0]
    assert eventually(lambda: not sc.statusTracker().getActiveJobsIds())


def test_a_cached_rdd_computes_only_the_partitions_asked_for_and_only_once(sc, control):
    cached = vaws.verify(sc.parallelize(range(100), 10)).cache()
    assert cached.first() == 0
    assert executions(control) == 2 + 2
    assert cached.count() == cached.count() == 100
    assert executions(control) == 2 + 2 + 18 + 20 + 20
