"""Programs that are written for plain PySpark, under `vaws.protect`."""

import runpy
import sys
from operator import add
from pathlib import Path

import pyarrow.parquet as pq
import pyspark
import pytest
from helpers import COUNTS, WORDS, executions, me, only_verified_jobs
from pyspark.ml.clustering import KMeans
from pyspark.ml.feature import Tokenizer, VectorAssembler
from pyspark.sql import Row
from pyspark.sql import functions as F

import vaws_spark as vaws
from vaws_spark.protection.frames import frame_class
from vaws_spark.queries import surface

EXAMPLES = Path(pyspark.__file__).parent / "examples/src/main/python"


@pytest.fixture(autouse=True)
def protected(spark):
    assert vaws.protect(spark) is vaws.protect(spark) is spark


def test_an_unchanged_program_is_right_despite_a_liar(spark, sc, control, vaws_faults, path):
    liar = vaws_faults.executors[0]
    price = F.udf(lambda number: number + (me() == liar), "long")
    with only_verified_jobs(sc):
        spark.range(0, 100, 1, 20).select(price("id").alias("price")).createTempView("prices")
        spark.sql("SELECT sum(price) total FROM prices").write.parquet(path)
        pairs = sc.parallelize(WORDS, 3).map(lambda word: (word, 1))
        assert pairs.reduceByKey(add).collectAsMap() == COUNTS
    spark.catalog.dropTempView("prices")
    assert pq.read_table(path).to_pylist() == [{"total": 4950}]
    assert (control.excluded, control.report().ran_outside) == ({liar}, ())


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        (lambda sc, r: sc.union([r, r.distinct(), r]).count(), 12),
        (lambda sc, r: sorted(r.join(r.reduceByKey(add)).values().collect())[0], (0, 0)),
        (lambda sc, r: r.sortBy(lambda pair: -pair[0]).first(), (3, 3)),
        (lambda sc, r: sc.runJob(r, lambda part: [len([*part])], [1]), [2]),
        (lambda sc, r: r.toDF().count(), 4),
        (lambda sc, r: r.reduceByKey(add).toDF(["k"]).where("k = 3").collect(), [Row(k=3, _2=3)]),
        (lambda sc, r: r.distinct().map(lambda p: {"a": p[0]}).toDF("a int").count(), 4),
        (lambda sc, r: r.toDF().rdd.map(sum).max(), 6),
        (lambda sc, r: [*r.toDF().toLocalIterator()][-1], (3, 3)),
        (lambda sc, r: r.toDF().toPandas().shape, (4, 2)),
        (lambda sc, r: r.toDF().groupBy().pivot("_1").count().first(), (1, 1, 1, 1)),
        (lambda sc, r: r.toDF().stat.corr("_1", "_2"), pytest.approx(1)),
        (lambda sc, r: r.toDF().join(F.broadcast(r.toDF().checkpoint()), "_1").count(), 4),
        (lambda sc, r: r.toDF().sparkSession.sql("SHOW DATABASES").head(), ("default",)),
    ],
)
def test_each_way_to_a_result_is_verified(sc, program, expected):
    with only_verified_jobs(sc):
        pairs = sc.parallelize([(n, n) for n in range(4)], 2)
        assert program(sc, pairs) == expected
        pairs.first()


def test_every_method_of_a_dataframe_is_accounted_for():
    """One that a new PySpark adds, and that runs a job, would be listed and not verified."""
    harmless = """cache persist unpersist is_cached storageLevel explain transform na stat
        inputFiles pandas_api plot writeStream executionInfo sql_ctx to_koalas to_pandas_on_spark
        dropDuplicatesWithinWatermark"""
    known = {*surface.LAZY, *surface.DESCRIPTIONS, *surface.SUBQUERIES, *harmless.split()}
    for name in dir(frame_class()):
        if name[0] != "_" and name not in known and "Temp" not in name:
            method = getattr(frame_class(), name)
            assert "diversion" in getattr(method, "fget", method).__code__.co_filename, name


def test_a_cached_rdd_is_computed_once(sc):
    seen = sc.accumulator(0)
    numbers = sc.parallelize(range(4), 2).map(lambda n: seen.add(1) or n)
    numbers.cache()
    numbers.checkpoint()
    assert (numbers.sum(), numbers.map(str).count(), seen.value) == (6, 4, 4)


def test_a_cached_dataframe_is_computed_once_until_its_files_are_written(spark, sc, path):
    seen = sc.accumulator(0)
    spark.range(0, 4, 1, 1).write.parquet(path)
    counted = F.udf(lambda number: seen.add(1) or number, "long")
    table = spark.read.parquet(path).select(counted("id").alias("n")).cache()
    with only_verified_jobs(sc):
        assert table.groupBy().sum().first() == (6,)
        assert (table.join(table.where("n > 1"), "n").count(), seen.value) == (2, 4)
        spark.range(10, 11, 1, 1).write.parquet(path, "append")
        assert (table.groupBy().sum().first(), seen.value) == ((16,), 9)
        table.unpersist().collect()
    assert seen.value == 14


def test_jobs_that_ran_outside_are_listed_with_their_line(spark, control, tmp_path, set_conf):
    set_conf("spark.vaws.ledger", str(tmp_path / "ledger"))
    spark.range(0, 1, 1, 1).count()
    (tmp_path / "a.json").write_text('{"a": 1}')
    assert spark.read.json(str(tmp_path / "a.json")).collect() == [Row(a=1)]
    assert spark.sparkContext._jsc.parallelize([1], 1).count() == 1
    report = control.report()
    inference, raw = report.ran_outside
    assert "(json at test_protect.py:" in inference
    assert raw in str(report)
    assert "Ran outside our control" in report.to_html()
    control.engine.courier.deliver()
    assert len(vaws.Ledger(tmp_path / "ledger").report().ran_outside) == 2


def test_what_has_no_verified_form_is_refused(spark, sc, sales, control, path, tmp_path):
    rate = spark.readStream.load(format="rate")
    points = VectorAssembler(inputCols=["price"], outputCol="features").transform(sales)
    for attempt in [
        lambda: sales.write.csv(path),
        lambda: sales.writeTo("table").create(),
        lambda: spark.sql(f"INSERT OVERWRITE DIRECTORY '{path}' USING parquet SELECT 1"),
        lambda: sc.parallelize([1]).saveAsPickleFile(path),
        lambda: KMeans().fit(points),
        lambda: KMeans().write().overwrite().save(str(tmp_path)),
        lambda: rate.writeStream.foreachBatch(print).format("noop").start(),
        lambda: rate.writeStream.start(format="console"),
    ]:
        with pytest.raises(vaws.UnsupportedOperationError):
            attempt()
    assert list(tmp_path.iterdir()) == []
    assert control.report().ran_outside == ()
    words = Tokenizer(inputCol="a", outputCol="b").transform(spark.sql("SELECT 'x y' a"))
    assert words.first().b == ["x", "y"]


def test_the_batches_of_a_stream_are_verified(spark, control, tmp_path):
    spark.range(0, 5, 1, 1).write.parquet(inbox := str(tmp_path / "in"))
    counts, stream = [], spark.readStream.schema("id long").parquet(inbox).writeStream
    before = executions(control)
    stream.foreachBatch(lambda batch, _: counts.append(batch.count()))
    stream.trigger(availableNow=True).start().awaitTermination()
    assert (counts, control.report().ran_outside) == ([5], ())
    assert executions(control) > before


def test_with_the_mode_off_a_step_runs_plainly_and_is_listed(spark, sc, control):
    verified = sc.parallelize([1], 1).coalesce(1)
    spark.conf.set("spark.vaws.mode", "off")
    assert sc.parallelize([1], 1).count() == verified.count() == 1
    spark.conf.unset("spark.vaws.mode")
    report = control.report()
    assert (executions(control), len(report.ran_outside), len(report.ran_once)) == (1, 1, 1)


def test_a_cached_query_with_a_cte_keeps_its_clock(spark):
    now = spark.sql("WITH t AS (SELECT current_timestamp() ts) FROM t SELECT ts").cache()
    assert now.collect() == now.collect()
    now.unpersist()


def test_a_pivot_keeps_the_type_of_its_values(spark):
    assert spark.sql("SELECT 0.1f x").groupBy().pivot("x").count().first().asDict() == {"0.1": 1}


@pytest.fixture
def example(spark, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(type(spark), "stop", lambda _: None)  # they end by stopping the session

    def run(name, text, *arguments):
        (tmp_path / "input").write_text(text)
        monkeypatch.setattr(
            sys, "argv", [name, *[str(tmp_path / "input")] * bool(text), *arguments]
        )
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


@pytest.mark.parametrize(
    ("name", "text", "arguments", "line"),
    [
        ("wordcount.py", "a b a", [], "a: 2"),
        ("pi.py", "", ["1"], "Pi is roughly 3.1"),
        ("sort.py", "3 1\n2", [], "1\n2\n3"),
        ("pagerank.py", "a b\nb a", ["2"], "a has rank: 1.0"),
        ("kmeans.py", "0 0\n0 2", ["1", "0.1"], "[array([0., 1.])]"),
    ],
)
def test_pysparks_own_examples_run_verified(sc, example, name, text, arguments, line):
    with only_verified_jobs(sc):
        assert line in example(name, text, *arguments)
