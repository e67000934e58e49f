import threading
import time

import pytest
from helpers import eventually, executions, note, notes, only_verified_jobs, rows, spark_before
from py4j.protocol import Py4JJavaError
from pyspark.errors import ArithmeticException, PythonException
from pyspark.sql import DataFrame, DataFrameWriter, GroupedData
from pyspark.sql import functions as F

import vaws_spark as vaws
from vaws_spark.queries import surface

EAGER = {
    "approxQuantile": lambda df: df.approxQuantile(["id", "v"], [0.0, 0.5, 1.0], 0),
    "collect": lambda df: df.collect(),
    "corr": lambda df: round(df.stat.corr("id", "v"), 9),
    "count": lambda df: df.count(),
    "cov": lambda df: round(df.cov("id", "v"), 9),
    "first": lambda df: df.first(),
    "foreach": lambda df: df.foreach(len),
    "foreachPartition": lambda df: df.foreachPartition(list),
    "head": lambda df: df.head(13),
    "isEmpty": lambda df: (df.isEmpty(), df.where("id * id < 0").isEmpty()),
    "rdd": lambda df: df.rdd.map(tuple).collect(),
    "show": lambda df: (df.show(3), df.show(30, truncate=False, vertical=True)),
    "tail": lambda df: df.tail(13),
    "take": lambda df: df.take(100),
    "toArrow": lambda df: df.toArrow().to_pylist(),
    "toLocalIterator": lambda df: list(df.toLocalIterator()),
    "toPandas": lambda df: df.toPandas().to_csv(),
}
LAZY = {
    "agg": lambda df: df.agg({"id": "max"}),
    "alias": lambda df: df.alias("a").select("a.id"),
    "cache": lambda df: df.select("k").cache().unpersist().persist(),
    "crosstab": lambda df: df.crosstab("k", "v"),
    "cube": lambda df: df.cube("k").count(),
    "describe": lambda df: df.describe("k"),
    "exists": lambda df: df.where(df.where("id > 3").exists()),
    "freqItems": lambda df: df.freqItems(["k"]).selectExpr("sort_array(k_freqItems)"),
    "groupBy": lambda df: df.groupBy("k").pivot("v").sum("id"),
    "join": lambda df: df.join(df.sparkSession.range(3), on="id"),
    "lateralJoin": lambda df: df.lateralJoin(
        df.sparkSession.range(1).select(F.col("k").outer() + 1)
    ),
    "localCheckpoint": lambda df: df.localCheckpoint(),
    "na": lambda df: df.na.fill(7).na.replace(7, 8).na.drop(),
    "randomSplit": lambda df: df.randomSplit([1.0, 1.0], seed=1)[1],
    "repartitionByRange": lambda df: df.repartitionByRange(3, "v"),
    "sampleBy": lambda df: df.stat.sampleBy("k", {1: 0.5}, seed=1),
    "scalar": lambda df: df.where(df.id > df.select(F.avg("id")).scalar()),
    "summary": lambda df: df.summary("min", "50%"),
    "transform": lambda df: df.transform(lambda each: each[each.id > 4][["k"]]),
}
for cases in EAGER, LAZY:
    for name in cases.keys() - set(dir(DataFrame)):  # in an older PySpark
        del cases[name]
OTHERWISE_TESTED = {"explain", "is_cached", "persist", "stat", "storageLevel", "unpersist", "write"}


@pytest.fixture
def plain(spark):
    return spark.range(0, 20, 1, 3).selectExpr("id", "id % 3 k", "nullif(id * id % 7, 2) v")


def public(cls):
    return {name for name in dir(cls) if not name.startswith("_")}


@pytest.mark.parametrize("name", EAGER)
def test_an_action_gives_what_plain_spark_does(sc, plain, capsys, name):
    expected = EAGER[name](plain), capsys.readouterr().out
    with only_verified_jobs(sc):
        assert (EAGER[name](vaws.verify(plain)), capsys.readouterr().out) == expected


@pytest.mark.parametrize("name", LAZY)
def test_a_transformation_stays_verified(spark, sc, plain, name):
    expected = rows(LAZY[name](plain))
    spark.catalog.clearCache()
    with only_verified_jobs(sc):
        derived = LAZY[name](vaws.verify(plain))
        assert isinstance(derived, vaws.VerifiedDataFrame)
        assert rows(derived) == expected


def test_every_other_public_method_builds_a_plan_or_is_refused_by_name(plain, tmp_path):
    verified = vaws.verify(plain)
    harmless = {*surface.LAZY, *surface.DESCRIPTIONS, *surface.SUBQUERIES}
    writes = {"format", "insertInto", "mode", "option", "options", "parquet", "partitionBy"}
    for value, names in [
        (verified, public(DataFrame) - harmless - OTHERWISE_TESTED - EAGER.keys() - LAZY.keys()),
        (verified.groupBy("k"), public(GroupedData) - {*surface.GROUPED, "pivot"}),
        (verified.write, public(DataFrameWriter) - writes - {"save", "saveAsTable"}),
    ]:
        assert names
        for name in names:
            with pytest.raises(vaws.UnsupportedOperationError, match=f"{name} is refused"):
                getattr(value, name)(str(tmp_path / "out"))
    assert not any(tmp_path.iterdir())


def test_plain_spark_cannot_be_handed_one(spark, plain):
    verified = vaws.verify(plain)
    for attempt in [
        lambda: plain.union(verified),
        lambda: F.broadcast(verified),
        lambda: plain.id.isin(verified.select("k")),
        lambda: spark.sql("SELECT * FROM {t}", t=verified),
        lambda: (
            plain.groupBy("k")
            .cogroup(verified.groupBy("k"))
            .applyInPandas(lambda a, b: a, "k long")
        ),
    ]:
        with pytest.raises(vaws.UnsupportedOperationError):
            attempt()
    with pytest.raises(Exception, match="plain query cannot read a verified"):
        plain.union(vaws.once(plain)._plain).collect()


def test_explain_shows_the_stages_and_runs_nothing(plain, control, capsys):
    vaws.verify(plain).groupBy("k").count().orderBy("k").explain()
    shown = capsys.readouterr().out
    assert "Step 1: shuffled" in shown
    assert "Step 2: split into ranges" in shown
    assert "Input from step 2" in shown
    assert executions(control) == 0


def test_a_notebook_shows_rows_when_spark_is_set_to(plain, set_conf):
    marked = plain.withColumn("tag", F.lit("<b>"))
    assert repr(vaws.verify(plain)) == "VerifiedDataFrame[id: bigint, k: bigint, v: bigint]"
    assert vaws.verify(marked)._repr_html_() is None
    set_conf("spark.sql.repl.eagerEval.enabled", "true")
    set_conf("spark.sql.repl.eagerEval.maxNumRows", 5)
    assert vaws.verify(marked)._repr_html_() == marked._repr_html_()


def test_take_scans_only_the_partitions_it_needs(spark, control):
    assert len(vaws.verify(spark.range(0, 1000, 1, 50)).take(3)) == 3
    assert executions(control) == 2


def test_a_cache_is_computed_once_by_each_replica(spark, tmp_path):
    traced = F.udf(lambda n: note(tmp_path, n) or n, "long")
    cached = vaws.verify(spark.range(0, 4, 1, 2)).select(traced("id").alias("n")).cache()
    assert cached.is_cached
    assert cached.alias("a").join(cached.alias("b"), "n").count() == cached.count() == 4
    assert len(notes(tmp_path)) == 8
    derived = cached.where("n > 1")
    assert cached.unpersist(blocking=True).storageLevel.useDisk is False
    assert derived.count() == 2
    assert len(notes(tmp_path)) == 16


def test_once_fixes_an_impure_step(spark, control):
    clock = F.udf(lambda _: time.time(), "double")
    for source in spark.range(0, 6, 1, 2), vaws.verify(spark.range(6)).repartition(2):
        stamped = vaws.once(source.select("id", clock("id").alias("at")))
        assert stamped.join(stamped, ["id", "at"]).count() == 6
        assert rows(stamped) == rows(stamped)
    assert len(control.report().ran_once) == 2


def test_accumulators_in_a_udf_count_once(spark, sc):
    seen = sc.accumulator(0)
    counted = F.udf(lambda n: seen.add(1) or n, "long")
    vaws.verify(spark.range(0, 10, 1, 3)).select(counted("id").alias("n")).orderBy("n").collect()
    assert seen.value == 10


def test_an_error_in_the_query_surfaces_as_in_plain_spark(spark, control, set_conf):
    set_conf("spark.sql.ansi.enabled", "true")
    numbers = vaws.verify(spark.range(0, 4, 1, 2))
    wrapped = spark_before("4.0")
    with pytest.raises(Py4JJavaError if wrapped else ArithmeticException, match="DIVIDE_BY_ZERO"):
        numbers.selectExpr("1 / id").join(numbers.distinct()).collect()
    with pytest.raises(PythonException, match="ZeroDivisionError"):
        numbers.select(F.udf(lambda n: 1 // n)("id")).collect()
    assert not control.excluded


def test_cancelling_the_job_group_stops_all_of_a_querys_stages(spark, sc, tmp_path):
    slow = F.udf(lambda n: note(tmp_path, n) or time.sleep(600), "long")
    left, right = (spark.range(n, n + 1, 1, 1).select(slow("id").alias("n")) for n in (1, 2))

    def cancel():
        eventually(lambda: len(notes(tmp_path)) >= 2)
        sc.cancelJobGroup("doomed")

    threading.Thread(target=cancel).start()
    sc.setJobGroup("doomed", "")
    try:
        with pytest.raises(Py4JJavaError, match="cancelled"):
            vaws.verify(left.join(right.hint("merge"), "n")).collect()
    finally:
        sc._jsc.clearJobGroup()


def test_the_session_is_left_as_it_was(spark, plain):
    before = spark.sql("SET").collect()
    vaws.verify(plain).distinct().count()
    assert spark.sql("SET").collect() == before
    assert plain.distinct().count() == 20


def test_mode_off_returns_the_plain_frame(spark, plain):
    spark.conf.set("spark.vaws.mode", "off")
    assert vaws.verify(plain) is vaws.once(plain) is plain
    assert not isinstance(vaws.sql(spark, "SELECT 1"), vaws.VerifiedDataFrame)
