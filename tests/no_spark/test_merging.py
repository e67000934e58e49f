import os
import pickle
import subprocess
import sys
import tracemalloc
from collections import Counter, defaultdict, deque
from operator import add, itemgetter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyspark.rdd import portable_hash

from vaws_spark.worker import merging
from vaws_spark.worker.hashing import stable_hash
from vaws_spark.worker.ranges import Ranges, sample_keys

keys = st.integers(0, 3) | st.integers(0, 200) | st.text(max_size=1) | st.none()
pairs = st.lists(st.tuples(keys, st.text(max_size=3)), max_size=300)
budgets = st.sampled_from([2_000, 10_000, 10**9])


def grouped(pairs):
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups


@settings(max_examples=40)
@given(pairs, budgets)
def test_combining_then_merging_folds_each_keys_values_in_order(pairs, memory):
    merged = list(merging.merge(merging.combine(pairs, str, add, memory), add, memory))
    assert Counter(merged) == Counter((k, "".join(vs)) for k, vs in grouped(pairs).items())


@settings(max_examples=40)
@given(pairs, budgets)
def test_grouping_keeps_each_keys_values_in_order(pairs, memory):
    groups = list(merging.group(pairs, memory))
    assert len(groups) == len(grouped(pairs))
    assert {key: list(values) for key, values in groups} == grouped(pairs)
    assert sum(len(values) for _, values in groups) == len(pairs)


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 9), st.integers()), max_size=300), st.booleans())
def test_sorting_is_stable_through_any_number_of_runs(records, reverse):
    expected = sorted(records, key=itemgetter(0), reverse=reverse)
    for memory in (200, 3000, 10**9):
        assert list(merging.sort(records, itemgetter(0), reverse, memory)) == expected


@pytest.mark.parametrize("distinct_keys", [1, 7, 10**9])
@pytest.mark.parametrize(
    "operation",
    [
        lambda pairs, memory: merging.merge(pairs, max, memory),
        lambda pairs, memory: (deque(values, 0) for _, values in merging.group(pairs, memory)),
        lambda pairs, memory: merging.sort(pairs, itemgetter(0), False, memory),
    ],
    ids=["merge", "group", "sort"],
)
def test_memory_stays_near_the_budget_for_forty_times_as_much_data(operation, distinct_keys):
    memory = 2_000_000
    pairs = ((n * 7919 % distinct_keys, f"{n:>8000}") for n in range(10_000))
    tracemalloc.start()
    deque(operation(pairs, memory), 0)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 4 * memory


def test_a_group_on_disk_can_be_pickled():
    ((_, values),) = merging.group(((0, n) for n in range(1000)), 2000)
    assert not isinstance(values.data, list)
    assert list(pickle.loads(pickle.dumps(values))) == list(range(1000))


@given(st.recursive(keys | st.floats(allow_nan=False), lambda inner: st.tuples(inner, inner)))
def test_keys_go_where_pyspark_puts_them(key):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONHASHSEED", "0")
        assert stable_hash(key) == portable_hash(key)


def test_keys_that_hash_by_address_are_placed_alike_in_every_process():
    program = """
import dataclasses
from vaws_spark.worker.hashing import stable_hash
Key = dataclasses.make_dataclass("Key", ["x"], frozen=True)
print(stable_hash((frozenset([None, 1]), Key(None), float("nan"), int)))
"""
    env = {**os.environ, "PYTHONHASHSEED": "0"}
    assert (
        len({subprocess.check_output([sys.executable, "-c", program], env=env) for _ in "ab"}) == 1
    )


def test_ranges_are_even_when_partitions_are_not():
    partitions = [range(100), range(100, 100_000)]
    sample = [each for part in partitions for each in sample_keys(((k, 0) for k in part), 60)]
    sizes = Counter(map(Ranges.of(sample, 4, abs, ascending=True), range(100_000)))
    assert all(23_000 < sizes[index] < 27_000 for index in range(4))
