"""DataFrames on executors with a heap of 512 MB."""

import gc

import pytest
from helpers import only_verified_jobs
from pyspark.sql import functions as F

import vaws_spark as vaws


@pytest.fixture(scope="module")
def spark():
    conf = {
        "spark.executor.memory": "512m",
        "spark.executor.extraJavaOptions": "",
        "spark.memory.storageFraction": 0.9,
        "spark.sql.inMemoryColumnarStorage.compressed": False,
    }
    with vaws.local_cluster(3, conf) as cluster:
        yield cluster


@pytest.fixture
def one_executor_is_short_of_memory(spark):
    hog = spark.range(0, 9_000_000, 1, 1).cache()
    hog.count()
    yield
    hog.unpersist(blocking=True)


@pytest.mark.usefixtures("one_executor_is_short_of_memory")
@pytest.mark.parametrize(
    "spilling",
    [
        lambda numbers: numbers.groupBy("k").agg(F.sum("x").alias("x")),
        lambda numbers: numbers.sortWithinPartitions(F.col("k") % 5),
    ],
    ids=["aggregate", "sort with ties"],
)
def test_only_one_replica_spills(spark, spilling):
    numbers = spark.range(0, 9_600_000, 1, 8).selectExpr("id * 7919 % 600000 k", "1 / (id + 1) x")
    # Each row is weighted by its position, which keeps the order from being optimised away.
    ordered = spilling(numbers).select("x", F.monotonically_increasing_id().alias("position"))
    query = ordered.agg(F.sum("x"), F.sum(F.col("x") * F.col("position")))
    with only_verified_jobs(spark.sparkContext) as stages:
        total, _ = vaws.verify(query).first()
    assert len({name for name in stages if "step 1 " in name}) == 2  # it was planned again
    assert total == pytest.approx(numbers.agg(F.sum("x")).first()[0])
    assert not vaws.controller(spark).report().convictions


def test_a_join_with_half_the_rows_on_one_key_finishes(spark):
    """The one key's rows come to more than an executor's heap."""
    wide = spark.range(0, 1_200_000, 1, 4).selectExpr(
        "if(id % 2 = 0, 0, id) k", "concat(id, repeat('x', if(id % 2 = 0, 1000, 1))) padding"
    )
    keys = spark.range(10).toDF("k").hint("merge")
    joined = vaws.verify(keys.join(wide, "k").agg(F.count("*"), F.max(F.length("padding"))))
    assert tuple(joined.first()) == (600_005, 1007)
    assert not any(row.failures for row in vaws.controller(spark).report().executors)


def test_the_driver_lets_go_of_finished_queries_broadcasts(spark):
    """Its heap of 1 GB holds about six of them."""
    keys = spark.range(0, 1_500_000, 1, 2).selectExpr("id * 1000 id").hint("broadcast")
    gc.disable()
    try:
        for _ in range(12):
            assert vaws.verify(spark.range(2000)).join(keys, "id").count() == 2
    finally:
        gc.enable()
