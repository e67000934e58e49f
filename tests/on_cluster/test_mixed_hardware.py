"""`verify(x, rel_tol=...)`, on executors whose floats each differ a little."""

import math
from operator import add

import numpy as np
import pytest
from helpers import me
from pyspark.ml.linalg import Vectors, VectorUDT
from pyspark.sql import functions as F

import vaws_spark as vaws


def root(n):
    """Its values lie about a boundary of any rounding, so rounding would not hide the drift."""
    return math.sqrt(n + 0.25) * (1 + (int(me()) - 2) * 1e-12)


def test_without_a_tolerance_the_job_is_nondeterministic(sc, control):
    with pytest.raises(vaws.NondeterministicJobError):
        vaws.verify(sc.parallelize(range(40), 4)).map(root).collect()
    assert not control.excluded


def test_an_rdd_job_verifies_and_the_report_says_how(sc, control):
    total = sc.accumulator(0.0)

    def features(n):
        total.add(root(n))
        return n % 3, np.array([root(n), 1])

    numbers = vaws.verify(sc.parallelize(range(90), 9), rel_tol=1e-9)
    sums = numbers.map(features).reduceByKey(add, 2).mapValues(lambda v: v[0] * root(0.75))
    expected = {key: sum(math.sqrt(n + 0.25) for n in range(key, 90, 3)) for key in range(3)}
    assert sums.collectAsMap() == pytest.approx(expected, rel=1e-9)
    assert total.value == pytest.approx(sum(expected.values()), rel=1e-9)
    assert not control.excluded
    assert "11 of 11 partitions agreed only within the float tolerance" in str(control.report())


@pytest.mark.parametrize("lie", [lambda n: (n, root(n) * (1 + 1e-8)), lambda n: (n + 1, root(n))])
def test_a_liar_among_them_is_caught_and_its_cached_work_redone(sc, control, vaws_faults, lie):
    liar = vaws_faults.executors[0]
    numbers = vaws.verify(sc.parallelize(range(10**10, 10**10 + 20), 20), rel_tol=1e-9)
    cached = numbers.map(root).cache()
    expected = cached.collect()
    pairs = numbers.map(lambda n: lie(n) if me() == liar else (n, root(n))).collect()
    assert [n - 10**10 for n, _ in pairs] == [*range(20)]
    assert [value for _, value in pairs] == pytest.approx(expected, rel=1e-9)
    assert control.excluded == {liar}
    assert cached.collect() == pytest.approx(expected, rel=1e-9)
    assert control.excluded == {liar}


def test_text_is_written_from_settled_floats(sc, path):
    vaws.verify(sc.parallelize(range(6), 2), rel_tol=1e-9).map(root).saveAsTextFile(path)
    written = sorted(map(float, sc.textFile(path).collect()))
    assert written == pytest.approx([math.sqrt(n + 0.25) for n in range(6)], rel=1e-9)


def test_floats_anywhere_in_a_row_are_compared(spark, control):
    def nested(n):
        single = n + 1 + int(me()) % 5 * 1e-6
        return single, [None, single, single], {"k": [(root(n), "s")]}, Vectors.dense(root(n), 1)

    schema = spark.createDataFrame(
        [], "f float, a array<float>, m map<string, array<struct<d double, s string>>>"
    ).schema
    frame = spark.range(0, 8, 1, 2).select(
        F.udf(nested, schema.add("v", VectorUDT()))("id").alias("x")
    )
    rows = vaws.verify(frame, rel_tol=1e-4).orderBy(F.col("x.f").cast("int")).collect()
    assert [row.x.m["k"][0].d for row in rows] == pytest.approx(
        [(n + 0.25) ** 0.5 for n in range(8)]
    )
    assert control.report().inexact
    assert not control.excluded


def test_a_table_is_written_while_a_liar_is_caught(spark, control, vaws_faults, path):
    liars = vaws_faults.inject("alter")
    numbers = vaws.verify(spark.range(0, 40, 1, 10), rel_tol=1e-9)
    numbers.select("id", F.udf(root, "double")("id").alias("root")).write.parquet(path)
    written = [row.root for row in spark.read.parquet(path).orderBy("id").collect()]
    assert written == pytest.approx([math.sqrt(n + 0.25) for n in range(40)], rel=1e-9)
    assert control.excluded == liars


def test_the_tolerance_follows_a_frame_into_joins_sql_and_rdds(spark):
    loose = vaws.verify(spark.range(0, 4, 1, 2), rel_tol=1e-9)
    joined = vaws.verify(spark.range(4)).join(loose, "id")
    queried = vaws.sql(spark, "SELECT id FROM {joined}", joined=joined)
    total = queried.rdd.map(lambda row: root(row.id)).sum()
    assert total == pytest.approx(sum(math.sqrt(n + 0.25) for n in range(4)))
