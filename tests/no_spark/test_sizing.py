from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from vaws_spark.queries.sizing import Sizing, bucket_bytes

sizes = st.lists(st.integers(0, 1000), min_size=1, max_size=200)


@given(sizes, st.integers(1, 5000), st.integers(1, 16))
def test_every_bucket_is_read_once_and_no_partition_is_needlessly_large(sizes, advisory, cores):
    bounds = Sizing(True, advisory, 1, cores).bounds(sizes)
    assert (bounds[0], bounds[-1]) == (0, len(sizes))
    for start, end in pairwise(bounds):
        assert start < end
        assert sum(sizes[start:end]) <= 2 * advisory + max(sizes[start:end])


def test_without_adaptive_execution_each_bucket_is_a_partition():
    assert Sizing(False, 100, 1, 2).bounds([1, 0, 1]) == [0, 1, 2, 3]


def test_rough_sizes_add_up_by_bucket():
    assert bucket_bytes([bytes([0, 48]), bytes([0, 48])], 2) == [0, 194]
    assert bucket_bytes([], 2) == [0, 0]
