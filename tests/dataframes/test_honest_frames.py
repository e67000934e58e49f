"""Jobs whose bytes could differ between honest executors."""

import math
import os
import random
import struct
import time

import pytest
from helpers import executions, is_first, me, rows
from pyspark.sql import functions as F

import vaws_spark as vaws


@pytest.fixture(autouse=True)
def nobody_is_blamed(control):
    yield
    assert not control.report().convictions


@pytest.fixture
def shuffled(spark):
    return vaws.verify(spark.range(0, 3000, 1, 8)).repartition(4, F.col("id") % 11)


def test_a_sum_of_doubles_is_bit_identical_from_run_to_run(shuffled):
    sums = {shuffled.selectExpr("sum(1 / (id + 1))").first()[0].hex() for _ in range(4)}
    assert len(sums) == 1
    assert float.fromhex(sums.pop()) == pytest.approx(sum(1 / n for n in range(1, 3001)))


@pytest.mark.parametrize(
    "make",
    [
        lambda df: df.groupBy(df.id % 3).agg(F.collect_list("id"), F.first("id")),
        lambda df: df.limit(10).distinct(),
        lambda df: df.sample(False, 0.1, 1).select(
            "id", F.rand(2), F.monotonically_increasing_id()
        ),
        lambda df: df.repartition(3).select("id", F.spark_partition_id()),
        lambda df: df.repartitionByRange(3, "id").select("id", F.spark_partition_id()),
        lambda df: df.select(F.pandas_udf(lambda x: x - x.mean(), "double")("id")),
        lambda df: df.select(F.pandas_udf(lambda x: x.where(x % 2 == 0), "double")("id")),
        lambda df: df.select(F.udf(lambda n: list({"a", "b", str(n)}), "array<string>")("id")),
    ],
)
def test_what_follows_the_order_of_a_shuffle_repeats(shuffled, make):
    assert make(shuffled).collect() == make(shuffled).collect()


def test_seeds_and_clocks_are_fixed_once_for_all_replicas(shuffled):
    impure = shuffled.selectExpr(
        "rand() r", "uuid() u", "current_timestamp() t", "shuffle(array(1, 2))"
    )
    found = impure.orderBy("r").collect()
    assert len({row.u for row in found}) == 3000
    assert len({row.t for row in found}) == 1
    assert [row.r for row in found] == sorted(row.r for row in found)


def test_nans_with_other_bits_on_each_executor_are_one_value(spark):
    def nan(_):
        (value,) = struct.unpack(">d", struct.pack(">Q", 0x7FF8 << 48 | int(me())))
        return value

    raw = spark.range(0, 10, 1, 5).mapInArrow(
        lambda batches: (
            type(b).from_pydict({"x": [nan(n) for n in range(len(b))]}) for b in batches
        ),
        "x double",
    )
    found = vaws.verify(raw.selectExpr("x", "array(x) xs")).repartition(2).collect()
    assert all(math.isnan(row.x) and math.isnan(row.xs[0]) for row in found)
    assert executions(vaws.controller(spark)) > 2 * (5 + 2)  # their bytes did differ


def test_a_file_added_between_replicas_is_not_read(spark, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "a.txt").write_text("a\nb\n")

    def add_file(text):
        (tmp_path / "data" / "b.txt").write_text("c\n")
        return text

    lines = spark.read.text(str(tmp_path / "data")).select(F.udf(add_file)("value"))
    assert [row[0] for row in vaws.verify(lines).collect()] == ["a", "b"]
    assert vaws.verify(lines).count() == 2


def test_a_file_rewritten_between_replicas_is_an_error(spark, tmp_path):
    (path := tmp_path / "a.txt").write_text("a\nb\n")

    def rewrite(text):
        if is_first(tmp_path):
            path.write_text("x\ny\n")
        return text

    with pytest.raises(vaws.SourceChangedError, match=r"a\.txt"):
        vaws.verify(spark.read.text(str(path)).select(F.udf(rewrite)("value"))).collect()


def test_a_listing_that_executors_made_is_not_believed(spark, tmp_path):
    """A file that is hidden while they list stands for one that a liar left out."""
    for number in range(40):
        (directory := tmp_path / f"k={number}").mkdir()
        (directory / ("_hidden" if number == 7 else "a.txt")).write_text("a\n")
    lines = spark.read.text(str(tmp_path))
    os.rename(tmp_path / "k=7" / "_hidden", tmp_path / "k=7" / "a.txt")
    assert lines.count() == 39
    assert rows(vaws.verify(lines).select("k")) == rows(spark.range(40).toDF("k"))


@pytest.mark.parametrize("impure", [lambda _: time.time(), lambda _: float(random.random() < 0.5)])
def test_a_clock_or_unseeded_numbers_in_a_udf_are_an_error(spark, impure):
    numbers = spark.range(0, 60, 1, 2).select("id", F.udf(impure, "double")("id").alias("x"))
    with pytest.raises(vaws.NondeterministicJobError, match=r"(?s)step 1 of count.*missing: +\{"):
        vaws.verify(numbers).distinct().count()
