import struct
import zlib
from collections import Counter

import bloom_notes
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xxhash
from hypothesis import given, settings
from hypothesis import strategies as st

from vaws_spark import ConfigurationError, SketchError
from vaws_spark.sketches import (
    BloomFilter,
    CountingBloomFilter,
    FilterGroup,
    ParallelFilter,
    SerialFilter,
    bits,
    stages,
)
from vaws_spark.sketches.keys import hashed

quick = settings(max_examples=40)
integers = st.integers(-(2**63), 2**63 - 1)
columns = st.one_of(*(st.lists(keys) for keys in (integers, st.text(), st.binary(max_size=80))))
STRANGERS = np.arange(-200_000, 0)


def measured(sketch):
    return sketch.contains(STRANGERS).mean()


@quick
@given(st.lists(st.binary(max_size=100)), st.lists(integers))
def test_the_hash_is_xxh64(strings, numbers):
    for keys, encoded in (strings, strings), (numbers, [struct.pack("<q", n) for n in numbers]):
        assert hashed(keys).hashes.tolist() == [xxhash.xxh64_intdigest(e, 42) for e in encoded]


@pytest.mark.filterwarnings("ignore:This union")
@quick
@given(st.lists(st.tuples(st.sampled_from(["add", "fold", "union", "store"]), columns)))
def test_no_key_is_ever_denied(steps):
    sketch = BloomFilter(0.1, capacity=2)
    for step, keys in steps:
        if step == "union":
            sketch |= BloomFilter(0.1, capacity=2, seed=len(keys) % 2).add(keys)
        else:
            sketch.add(keys)
        if step == "fold":
            sketch.fold()
        if step == "store":
            sketch = BloomFilter.from_bytes(sketch.to_bytes())
    assert all(sketch.contains(keys).all() for _, keys in steps)


@pytest.mark.parametrize("kind", [BloomFilter, CountingBloomFilter])
@pytest.mark.parametrize(("rate", "capacity"), [(0.2, 3), (0.01, 10), (0.01, 100), (0.001, 50)])
def test_the_rate_holds_after_growing_a_thousandfold(kind, rate, capacity):
    sketch = kind(rate, capacity=capacity)
    for batch in np.split(np.arange(1000 * capacity), 100):
        sketch.add(batch[:capacity]).add(batch)
    assert len(sketch._parts) > 5
    assert measured(sketch) <= rate
    assert sketch.false_positive_rate == pytest.approx(measured(sketch), rel=0.25)


def test_repeats_take_no_room_and_order_makes_no_difference():
    keys = np.arange(5000)
    sketch = BloomFilter().add(np.tile(keys[::-1], 3))
    assert sketch.add(keys).to_bytes() == BloomFilter().add(keys).to_bytes()
    assert (sketch.count, 8 * sketch.nbytes // 5000) == (5000, 12)


def test_folding_halves_the_size_and_reports_the_rate_it_leaves():
    roomy, full = (BloomFilter(capacity=n).add(range(10_000)) for n in (80_000, 10_000))
    size = roomy.nbytes
    assert [roomy.fold() <= 0.01 for _ in range(4)] == [True, True, True, False]
    assert roomy.nbytes == pytest.approx(size / 16, abs=8)
    assert 0.01 < full.fold() == pytest.approx(measured(full), rel=0.05)


def test_a_union_shares_space_where_it_can_and_changes_neither_side():
    a, b, c = (BloomFilter().add(range(*ends)) for ends in [(0, 400), (400, 800), (800, 1800)])
    before = a.to_bytes(), c.to_bytes()
    assert (a | b).nbytes == a.nbytes == (c | c).nbytes
    assert measured((a | c).add(range(1800, 9000))) <= 0.01
    assert (a.to_bytes(), c.to_bytes()) == before
    with pytest.warns(UserWarning, match=r"has 1\.\d+% false positives"):
        c | BloomFilter(seed=1).add(range(9000)) | BloomFilter(seed=2).add(range(9000))


@quick
@given(st.lists(st.tuples(st.booleans(), st.lists(st.integers(0, 150), max_size=40))))
def test_removing_keys_never_loses_another(steps):
    sketch, held = CountingBloomFilter(0.5, capacity=1), Counter()
    for adds, keys in steps:
        if adds:
            sketch.add(keys)
            held += Counter(keys)
        else:
            sketch.remove((leaving := Counter(keys) & held).elements())
            held -= leaving
        assert sketch.contains(list(held)).all()
    assert sketch.remove(held.elements()).false_positive_rate == 0


def test_keys_that_come_and_go_do_not_make_it_grow():
    sketch = CountingBloomFilter(capacity=300).add(range(200))
    size = sketch.nbytes
    for start in range(0, 10_000, 50):
        sketch.add(range(start + 200, start + 250)).remove(range(start, start + 50))
    assert (sketch.nbytes, measured(sketch) <= 0.01) == (size, True)


def test_a_removal_that_cannot_be_right_changes_nothing_and_a_full_counter_sticks():
    sketch = CountingBloomFilter().add(["a", "b"] + ["c"] * 256)
    before = sketch.to_bytes()
    for keys in ["a", "x"], ["b", "a", "a"]:
        with pytest.raises(SketchError, match="Nothing was removed"):
            sketch.remove(keys)
    assert sketch.to_bytes() == before
    assert "c" in sketch.remove(["c"] * 255)


@pytest.mark.parametrize(
    ("keys", "forms"),
    [
        (
            [1, 2, 127],
            [
                *(pa.array([1, 2, 127], kind) for kind in (pa.int8(), pa.uint32(), pa.uint64())),
                np.array([1, 0, 2, 0, 127], "i2")[::2],
                np.ma.array([1, 2, 9, 127], mask=[0, 0, 1, 0]),
                pd.Series([1, None, 2, 127], dtype="Int16"),
                pa.array([9, 1, None, 2, 127])[1:],
                {1, 2, 127},
            ],
        ),
        (
            ["é\0", "\0bc", "xyz"],
            [
                ["é\0".encode(), b"\0bc", b"xyz"],
                pa.chunked_array([["é\0"], [], [None], ["\0bc", "xyz"]]),
                pa.array(["no", "é\0", "\0bc", "xyz"], pa.large_string())[1:],
                pa.array(["é\0", "\0bc", "xyz"], pa.string_view()),
                pa.array(["é\0", "\0bc", "xyz"], pa.binary(3)),
                pd.Series(["é\0", "\0bc", "xyz", None], dtype="category"),
            ],
        ),
        (["a\0b", ""], [np.array(["a\0b", ""]), np.array([b"a\0b", b""])]),
    ],
)
def test_every_form_of_a_column_has_the_same_keys(keys, forms):
    singly = BloomFilter()
    for key in keys:
        singly.add(key)
    for form in forms:
        assert BloomFilter().add(form).to_bytes() == singly.to_bytes(), form


def test_nulls_are_skipped_and_answer_null():
    sketch = BloomFilter().add([0, None]).add(pd.NA).add([]).add("")
    assert sketch.count == 2
    assert sketch.contains(pa.array([0, None, 7])).to_pylist() == [True, None, False]
    assert sketch.contains(["", None]).tolist() == [True, False]
    assert (sketch.contains(None), None in sketch, np.int8(0) in sketch) == (None, False, True)


@pytest.mark.parametrize("keys", [1.0, True, [1, "a"], 2**64, np.zeros((2, 2), int), "\ud800"])
def test_other_keys_are_refused(keys):
    with pytest.raises(SketchError, match=r"integers, strings or bytes|one column"):
        BloomFilter().add(keys)


@pytest.mark.parametrize(
    "make",
    [
        lambda: BloomFilter(0),
        lambda: BloomFilter(1000, capacity=1),
        lambda: BloomFilter(capacity=0.5),
        lambda: SerialFilter(0.04),
        lambda: FilterGroup(variants=0),
    ],
)
def test_bad_parameters_are_named(make):
    with pytest.raises(ConfigurationError, match="must be"):
        make()


def test_a_filter_past_the_limit_is_refused():
    with pytest.raises(SketchError, match="the limit is 4"):
        BloomFilter(capacity=10**11).add(1)


def test_executors_answer_as_the_compiled_loop_does():
    sketch = BloomFilter(0.05, capacity=50).add(range(50)).add(range(3000))
    sketch.fold()
    parts, keys = [(part.words, part.shape) for part in sketch._parts], np.arange(9000)
    assert (bits.found_in(parts, hashed(keys).hashes) == sketch.contains(keys)).all()


# The byte format


def samples():
    serial, parallel = SerialFilter(9, 8), ParallelFilter(9, 9)
    for sketch in serial, parallel:
        sketch.add(["a", "b"], [9, 1])
    small = BloomFilter(capacity=1).add("a").add(1), CountingBloomFilter(capacity=1).add("a")
    return [*small, FilterGroup().add("s", "a"), serial, parallel]


def test_each_sketch_comes_back_from_a_file(tmp_path):
    for sketch in samples():
        sketch.save(tmp_path / "sketch")
        assert type(sketch).load(tmp_path / "sketch").to_bytes() == sketch.to_bytes()
    assert [path.name for path in tmp_path.iterdir()] == ["sketch"]


def test_format_1_has_not_changed():
    checksums = [987980725, 348474309, 2109823795, 1548887991, 4291701029]
    assert [zlib.adler32(sketch.to_bytes()) for sketch in samples()] == checksums


def test_every_cut_and_every_changed_byte_is_an_error():
    content = samples()[0].to_bytes()
    for at in range(len(content)):
        with pytest.raises(SketchError, match="cut short"):
            BloomFilter.from_bytes(content[:at])
        with pytest.raises(SketchError):
            BloomFilter.from_bytes(content[:at] + bytes([content[at] ^ 1]) + content[at + 1 :])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b"VAWS", b"PAR1", "not a sketch"),
        (b"SKTCH\1", b"SKTCH\2", "format 2"),
        (b"BloomFilter", b"FilterGroup", "holds a FilterGroup"),
        (b'"size": 1', b'"size": 9', "do not fit"),
        (b"<u8", b"|O8", "header is not valid"),
    ],
)
def test_a_foreign_file_is_named_for_what_it_is(old, new, message):
    body = samples()[0].to_bytes()[:-4].replace(old, new)
    with pytest.raises(SketchError, match=message):
        BloomFilter.from_bytes(body + struct.pack("<I", zlib.crc32(body)))


# Groups


@pytest.mark.parametrize("pairs", [False, True])
def test_a_group_is_unbiased_and_knows_its_error(pairs, monkeypatch):
    monkeypatch.setattr(bloom_notes, "SETS", 100)
    weights = bloom_notes.POPULARITY["heavy tail"]
    one, own = (bloom_notes.group_errors(weights, n, pairs=pairs) for n in (1, 2**32))
    assert abs(own["bias"]) < own["raw bias"] / 10
    assert own["spread"] == pytest.approx(own["stated error"], rel=0.15)
    assert own["spread"] < one["spread"] / 1.5


def test_a_group_counts_chosen_sets_and_a_null_is_not_a_number():
    group = FilterGroup(1e-6).add(1, "a").add(2, ["a", "b"]).add(1, ["b", "a"]).add(3, [])
    assert np.array_equal(group.count(["b", None, "z"]).at_most, [2, np.nan, 0], equal_nan=True)
    assert group.count("a", "b", among=[2, 3]).sets == pytest.approx(1)
    with pytest.raises(SketchError, match="no set named '4'"):
        group.count("a", among=[4])


# Heavy flows

packets = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 100)), min_size=1, max_size=200)


def totals(packets):
    return sum((Counter({flow: size}) for flow, size in packets), Counter())


@quick
@given(
    packets,
    st.integers(1, 300),
    st.integers(0, 200),
    st.sampled_from([SerialFilter, ParallelFilter]),
)
def test_a_heavy_flow_is_always_flagged_however_the_calls_fall(packets, threshold, cut, kind):
    (flows, sizes), whole, split = (
        zip(*packets, strict=True),
        kind(threshold, 16),
        kind(threshold, 16),
    )
    flagged = whole.add(flows, sizes)
    assert flagged == split.add(flows[:cut], sizes[:cut]) + split.add(flows[cut:], sizes[cut:])
    assert whole.is_flagged([f for f, size in totals(packets).items() if size >= threshold]).all()
    assert whole.is_flagged(range(31)).sum() == len(flagged)


@quick
@given(packets, st.floats(0.01, 0.5), st.randoms())
def test_a_heavy_flow_is_a_suspect_however_its_packets_are_spread(packets, share, dice):
    partitions, found, sums = [[], [], []], set(), totals(packets)
    for flow, size in packets:
        dice.choice(partitions).append({"group": dice.randrange(2), "flow": flow, "size": size})
    for rows in filter(None, partitions):
        for batch in stages.suspects([pa.RecordBatch.from_pylist(rows)], share):
            found.update(batch[0].to_pylist())
    assert {flow for flow, size in sums.items() if size >= share * sums.total()} <= found


@pytest.mark.parametrize("traffic", bloom_notes.TRAFFIC)
def test_with_enough_counters_few_small_flows_are_flagged(traffic):
    assert max(bloom_notes.misclassified(traffic, 768, seed=1)) <= 3


def test_null_packets_are_skipped_and_bad_sizes_change_nothing():
    sketch = SerialFilter(10)
    assert sketch.add(["a", None, "b", "a"], pa.array([5, 99, None, 5])) == ["a"]
    before = sketch.to_bytes()
    for sizes in [1, -1], [1.5, 2], [1, 2, 3], 2**62:
        with pytest.raises(SketchError):
            sketch.add(["a", "b"], sizes)
    assert sketch.to_bytes() == before
