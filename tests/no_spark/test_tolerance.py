"""Comparing floats on a mismatch: the measure, the blocks and the protocol."""

import array
import math
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyspark.ml.linalg import Vectors
from world import World

from vaws_spark import ConfigurationError
from vaws_spark.replication.outcome import Outcome
from vaws_spark.replication.tolerance import Floats, Tolerance, comparable
from vaws_spark.trust.case import Answer
from vaws_spark.trust.dispute import Nondeterminism
from vaws_spark.worker import floats
from vaws_spark.worker.blocks import is_receipt
from vaws_spark.worker.codec import Encoder, decode
from vaws_spark.worker.outputs import Buckets, Summary

TOLERANCE = Tolerance(1e-3)
HOLDERS = {
    "float": lambda x: x,
    "nested": lambda x: ("key", {"a": [x, None, 2]}, math.nan, -math.inf),
    "float32": np.float32,
    "matrix": lambda x: np.asfortranarray([[x, 2], [3, math.nan]]),
    "big-endian": lambda x: np.array([x], ">f4"),
    "complex": lambda x: (np.array([x + 2j], "F"), complex(1, x)),
    "no dimensions": np.array,
    "array": lambda x: array.array("d", [x]),
    "pandas": lambda x: pd.DataFrame({"x": [x], "n": [1]}),
    "vectors": lambda x: (Vectors.dense(x, 1), Vectors.sparse(5, [3], [x]), Vectors.dense([])),
}


def run(records):
    """What a task reports, and the frames that it shows."""
    summary, encoder = Summary(), Encoder(canonical=True, lifts_floats=True)
    frames = list(Buckets(3).frames(0, records, encoder, summary))
    answer = Answer(summary.root, True, encoder.exact)
    outcome = Outcome("0", answer, summary.root, summary.records, (), (), (), None, b"", 0)
    return outcome, [floats.shown(frame) for frame in frames if not is_receipt(frame)]


def answer(records):
    return comparable(*run(records), TOLERANCE, 0, 3)


@given(st.floats(), st.floats(0.9, 1.1), st.floats(0, 0.1), st.sampled_from([0, 1e-9, 1]))
def test_within_one_tolerance_is_what_isclose_says(x, factor, rel_tol, abs_tol):
    distance = Tolerance(rel_tol, abs_tol).distance(np.array([x, 1]), np.array([x * factor, 1]))
    close = math.isclose(x, x * factor, rel_tol=rel_tol, abs_tol=abs_tol) or math.isnan(x)
    assert (distance <= 1) == close or distance == pytest.approx(1)


@pytest.mark.parametrize("odd", [math.nan, math.inf, -math.inf, -1.0, 0.0])
def test_no_special_value_is_close_to_a_number(odd):
    assert TOLERANCE.distance(np.array([1.0]), np.array([odd])) > 2


@pytest.mark.parametrize("bad", [-1, 0.5, math.nan, "1e-9", True, None])
def test_a_bad_tolerance_is_refused_by_name(bad):
    with pytest.raises(ConfigurationError, match="rel_tol must be"):
        Tolerance(bad)


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
def test_floats_are_found_wherever_they_are_and_come_back_unchanged(hold):
    records = [hold(1.25), hold(2.5)]
    assert repr(decode(Encoder(canonical=True, lifts_floats=True).encode(records))) == repr(records)
    near, far = (answer([hold(1.25), hold(2.5 * factor)]) for factor in (1.0005, 1.003))
    assert answer(records).distance(near) == pytest.approx(0.5, abs=0.01)
    assert answer(records).distance(far) == pytest.approx(3, abs=0.02)


@pytest.mark.parametrize(
    "other",
    [[(10_001, 1.0)], [(10_000.0, 1.0)], [(10_000, 1.0)] * 2, [(Decimal(10_000), 1.0)], []],
)
def test_all_but_floats_must_be_equal(other):
    assert answer([(10_000, 1.0)]).distance(answer(other)) == math.inf


def test_an_output_without_floats_is_compared_as_ever():
    assert answer(["a", 1]) == Answer(run(["a", 1])[0].root, canonical=True, exact=True)


def test_floats_that_are_not_those_of_the_sealed_blocks_do_not_count():
    (lie, _), (truth, shown) = run([99.0]), run([1.0])
    assert comparable(lie, shown, TOLERANCE, 0, 3) is None
    assert comparable(replace(truth, own_updates=(b"more",)), shown, TOLERANCE, 0, 3) is None


@given(st.data())
def test_a_damaged_showing_is_no_answer_or_a_distant_one(data):
    outcome, (frame,) = run([(1.0, 2.0)])
    at = data.draw(st.integers(1, len(frame) - 1))
    damaged = frame[:at] + data.draw(st.binary(max_size=3)) + frame[at + 1 :]
    found = comparable(outcome, [damaged], TOLERANCE, 0, 3)
    assert damaged == frame or not found or found.distance(answer([(1.0, 2.0)])) > 2


def computing(offset_of):
    """Workers whose one float is so many tolerances from 0."""

    def behave(work, world):
        value = float(offset_of(work.domain, world))
        values = Floats(Tolerance(abs_tol=1), b"", np.array([value])) if work.canonical else None
        return Answer(f"{value} {work.canonical}".encode(), work.canonical, values=values)

    return behave


def value_of(digest):
    return float(digest.split()[0])


@settings(max_examples=200)
@given(
    st.lists(st.floats(0, 1), min_size=5, max_size=5),
    st.lists(st.floats(-3, 4), min_size=3, max_size=3, unique=True),
    st.sampled_from([(), ("0",)]),
    st.integers(),
)
def test_wherever_liars_aim_no_honest_domain_is_blamed(honest, lies, trusted, seed):
    offsets = honest + lies
    world = World(
        8, computing(lambda d, _: offsets[int(d)]), seed=seed, trusted=trusted, replicas=4
    )
    for digest in world.run(6):
        assert min(abs(value_of(digest) - each) for each in honest) <= 1
    assert world.roster.convicted <= {"5", "6", "7"}


@pytest.mark.parametrize(("offset", "convicted"), [(0.9, set()), (1.9, set()), (2.1, {"0"})])
def test_blame_begins_beyond_twice_the_tolerance(offset, convicted):
    world = World(5, computing(lambda domain, _: offset * (domain == "0")))
    values = set(map(value_of, world.run(40)))
    assert world.roster.convicted == convicted
    assert values <= {0, 0.9}


def test_noise_within_the_tolerance_costs_little_and_keeps_no_floats():
    world = World(5, computing(lambda _, world: world.dice.random()))
    assert len(world.run(200)) == 200
    assert len(world.log) < 2.2 * 200
    assert not any(vote.answer.values for case in world.cases for vote in case.votes)


def test_machines_that_are_all_too_far_apart_end_the_job_with_nobody_blamed():
    world = World(3, computing(lambda domain, _: 1.5 * int(domain)))
    assert world.run(5) is Nondeterminism
    assert not world.roster.convicted
