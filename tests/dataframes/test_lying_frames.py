import pytest
from helpers import is_first, me, rows
from pyspark.sql import functions as F

import vaws_spark as vaws

PLACES = {
    "below a shuffle": lambda df, f: df.groupBy(f("id") % 3).count(),
    "after a shuffle": lambda df, f: df.repartition(15).select(f("id")),
    "on a broadcast side": lambda df, f: df.join(
        df.select(f("id").alias("id")).hint("broadcast"), "id"
    ),
    "in a subquery": lambda df, f: df.sparkSession.sql(
        "SELECT * FROM {a} WHERE id * 50 > (SELECT * FROM {b})", a=df, b=df.select(F.sum(f("id")))
    ),
    "in a join condition": lambda df, f: df.join(
        df.toDF("b").where("b < 2"), f(df.id + F.col("b")) % 2 == 0
    ),
    "before a limit": lambda df, f: df.select(f("id")).limit(95),
    "before a top-k": lambda df, f: df.select(f("id").alias("n")).orderBy("n").limit(5),
    "in a sort key": lambda df, f: df.orderBy(f("id")),
}


def lying_udf(liars):
    return F.udf(lambda n: n + 1001 * (me() in liars), "long")


@pytest.fixture
def numbers(spark):
    return spark.range(0, 100, 1, 15)


@pytest.mark.parametrize("place", PLACES)
def test_a_udf_that_lies_on_one_executor_is_caught(numbers, control, vaws_faults, place):
    liars = set(vaws_faults.executors[:1])
    expected = rows(PLACES[place](numbers, lying_udf(set())))
    assert rows(vaws.verify(PLACES[place](numbers, lying_udf(liars)))) == expected
    assert control.excluded == liars


def test_a_udf_that_lies_in_a_write_is_caught(spark, numbers, control, vaws_faults, tmp_path):
    liars = set(vaws_faults.executors[:1])
    vaws.verify(numbers.select(lying_udf(liars)("id").alias("id"))).write.parquet(tmp_path / "out")
    assert rows(spark.read.parquet(str(tmp_path / "out"))) == rows(numbers)
    assert control.excluded == liars


def test_the_report_shows_the_rows_that_differed(numbers, control, vaws_faults):
    lie = lying_udf(set(vaws_faults.executors[:1]))
    vaws.verify(numbers.select(F.lit("row"), lie("id"))).collect()
    (conviction,) = control.report().convictions
    missing, unexpected = conviction.difference.missing[0], conviction.difference.unexpected[0]
    assert missing in [f"{{row, {n}}}" for n in range(100)]
    assert unexpected in [f"{{row, {n + 1001}}}" for n in range(100)]


def test_a_lie_told_once_in_an_aggregate_is_blamed(numbers, control, tmp_path):
    lie = F.udf(lambda n: n + (n == 50 and is_first(tmp_path)), "long")
    assert vaws.verify(numbers.select(lie("id")).distinct()).count() == 100
    assert len(control.excluded) == 1


@pytest.mark.parametrize("kind", ["corrupt_block", "withhold_block", "repeat_block", "crash"])
def test_damaged_blocks_and_crashes_cost_time_only(numbers, control, vaws_faults, kind):
    joined = numbers.repartition(6).join(numbers.selectExpr("id", "-id b").hint("broadcast"), "id")
    vaws_faults.inject(kind)
    assert rows(vaws.verify(joined)) == rows(joined)
    assert not control.excluded


def test_a_broadcast_that_colluders_agreed_on_is_made_again_once_they_are_caught(
    spark, control, vaws_faults, tmp_path
):
    """The others fail on the small side until the colluders have both answered it."""
    liars = set(vaws_faults.executors[:2])
    spark.conf.set("spark.vaws.maxFaulty", "2")
    lie = lying_udf(liars)
    for honest in vaws_faults.executors[2:]:
        control.engine.banned.add(honest)
    control.engine.survey()
    try:
        small = vaws.verify(spark.range(0, 3, 1, 1).select(lie("id").alias("id"))).localCheckpoint()
        assert small.first().id == 1001
    finally:
        control.engine.banned.clear()
    large = vaws.verify(spark.range(0, 40, 1, 20)).withColumn("n", lie("id"))
    joined = large.join(small.hint("broadcast"), "id", "left_anti")
    assert sorted(row.n for row in joined.collect()) == list(range(3, 40))
    assert control.excluded == liars
