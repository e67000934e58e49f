import copy
import dataclasses
import datetime
import enum
import math
import pickle
from array import array
from collections import OrderedDict, defaultdict, namedtuple
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyspark import Row, cloudpickle

from vaws_spark.worker.codec import Encoder, decode, shipped_classes

Point = namedtuple("Point", "x y")
Colour = enum.Enum("Colour", "RED GREEN")


@dataclasses.dataclass(frozen=True)
class Reading:
    name: str
    value: object


class Node:
    def __init__(self, name):
        self.name, self.next = name, self


class Tags(set):
    pass


atoms = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False),
    st.text(max_size=5),
    st.binary(max_size=5),
    st.dates(),
    st.decimals(allow_nan=False),
    st.sampled_from(Colour),
)
trees = st.recursive(
    atoms,
    lambda parts: st.one_of(
        st.lists(parts, max_size=4),
        st.tuples(parts, parts),
        st.dictionaries(st.text(max_size=2), parts, max_size=3),
        st.builds(Point, parts, parts),
        st.builds(Reading, st.text(max_size=3), parts),
    ),
    max_leaves=10,
)


def canonical(records):
    return Encoder(canonical=True).encode(records)


@given(st.lists(trees | st.frozensets(atoms), max_size=5), st.booleans())
def test_records_survive_either_encoding(records, is_canonical):
    assert decode(Encoder(canonical=is_canonical).encode(records)) == records


@given(st.lists(trees, max_size=5))
def test_values_without_sets_or_nans_have_exactly_one_encoding(records):
    unshared = [pickle.loads(pickle.dumps(record)) for record in records * 2]
    encoder = Encoder(canonical=True)
    assert encoder.encode(records * 2) == Encoder().encode(unshared)
    assert encoder.exact


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (set([0, 8]), set([8, 0])),  # noqa: C405
        (frozenset([(0,), None, 0, 8]), frozenset([8, 0, None, (0,)])),
        (Tags([0, 8]), Tags([8, 0])),
        ({"k": [Reading("r", set([0, 8]))]}, {"k": [Reading("r", set([8, 0]))]}),  # noqa: C405
        (math.nan, -math.nan),
        (np.array([1, math.nan]), np.array([1, -math.nan])),
        (np.float32("nan"), -np.float32("nan")),
        (array("d", [math.nan]), array("d", [-math.nan])),
        (complex(math.nan, 1), complex(-math.nan, 1)),
    ],
)
def test_harmless_differences_vanish_in_the_canonical_encoding(one, other):
    assert Encoder().encode([one]) != Encoder().encode([other])
    encoder = Encoder(canonical=True)
    assert encoder.encode([one]) == canonical([other])
    assert not encoder.exact
    assert type(decode(canonical([one]))[0]) is type(one)


@pytest.mark.parametrize(
    ("one", "other"),
    [(1, 1.0), (1, True), (0.0, -0.0), ("a", b"a"), ((1,), [1]), ({1}, frozenset([1]))],
)
def test_real_differences_stay(one, other):
    assert canonical([one]) != canonical([other])


@pytest.mark.parametrize("is_canonical", [False, True])
def test_everyday_library_values_survive(is_canonical):
    records = [
        Row(a=1, b="x"),
        datetime.datetime(2020, 1, 1, tzinfo=ZoneInfo("UTC")),
        Decimal("1.10"),
        OrderedDict(b=1, a=2),
        defaultdict(list, a=[1]),
        bytearray(b"x"),
        range(3),
        len,
        int,
    ]
    assert decode(Encoder(canonical=is_canonical).encode(records * 2)) == records * 2


@pytest.mark.parametrize("is_canonical", [False, True])
def test_cycles_shared_objects_and_closures_survive(is_canonical):
    node, loop = Node("n"), []
    loop.append(loop)
    encoder = Encoder(canonical=is_canonical)
    first, second = decode(encoder.encode([node, node]))
    assert first is second is first.next
    (again,) = decode(encoder.encode([loop]))
    assert again[0] is again
    assert decode(encoder.encode([lambda x: x + 1]))[0](1) == 2
    assert not encoder.exact


@pytest.mark.parametrize("dtype", [np.longdouble, np.dtype([("a", "i1"), ("b", "f8")], align=True)])
def test_padding_in_arrays_vanishes_in_the_canonical_encoding(dtype):
    clean = np.ones(3, dtype)
    dirty = clean.copy()
    dirty.view(np.uint8)[12 if dtype is np.longdouble else 4] ^= 0xFF
    if (clean != dirty).any():
        pytest.skip("long doubles have no padding on this processor")
    assert canonical([clean]) == canonical([dirty])
    assert (decode(canonical([dirty]))[0] == clean).all()


def test_a_cycle_through_a_set_is_a_clear_error():
    one, other = Node("one"), Node("other")
    one.next, other.next = {other}, {one}
    with pytest.raises(TypeError, match="set whose members lead back to it"):
        canonical([one])


def test_a_subclass_of_set_keeps_its_attributes():
    tags = Tags("ab")
    tags.owner = "me"
    assert decode(canonical([tags]))[0].owner == "me"


def test_a_class_made_in_a_task_is_known_by_its_definition():
    def record(field):
        return [namedtuple("Made", field)(1)]

    assert canonical(record("a")) == canonical(record("a")) != canonical(record("b"))
    assert [decode(canonical(record(name)))[0]._fields for name in "ab"] == [("a",), ("b",)]


def test_a_graph_is_canonical_whichever_of_its_strings_are_shared():
    name = "".join(["na", "me"])
    assert canonical([Node(name), Node(name)]) == canonical([Node(name), Node(name[:2] + "me")])


def test_a_record_with_exponentially_many_paths_is_encoded_in_its_own_size():
    record = ("x" * 1000,)
    for _ in range(60):
        record = (record, record)
    assert len(Encoder().encode([record])) < 2000


def test_a_class_that_the_driver_knows_is_written_as_its_id():
    local = dataclasses.make_dataclass("Local", ["x"])
    cloudpickle.dumps(local)
    encoder = Encoder(canonical=True, driver_classes=set(shipped_classes()))
    records = [local(1), local(2)]
    block = encoder.encode(records)
    assert decode(block) == copy.deepcopy(records)
    assert encoder.exact
    assert [shipped_classes()[name] for name in encoder.classes_used] == [local]
    assert len(block) < 300
