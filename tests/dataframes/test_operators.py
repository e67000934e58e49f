"""Each way that rows cross tasks gives plain Spark's rows, with no plain job."""

import pandas as pd
import pyarrow as pa
import pytest
from helpers import only_verified_jobs, rows, spark_before
from pyspark.sql import Window
from pyspark.sql import functions as F

import vaws_spark as vaws

ORDERED = {
    "range": "SELECT * FROM facts ORDER BY v DESC NULLS FIRST, id",
    "range by a subquery": "SELECT id FROM facts ORDER BY id % (SELECT max(k) FROM dims), id",
    "top-k": "SELECT id, v FROM facts ORDER BY v, id LIMIT 7 OFFSET 2",
    "top-k inside": "SELECT sum(id) FROM (SELECT id FROM facts ORDER BY k DESC, id LIMIT 9)",
    "offset": "SELECT id FROM facts ORDER BY id OFFSET 990",
    "limit": "SELECT id FROM facts WHERE id > 600 LIMIT 300",
    "limit inside": "SELECT count(*) FROM (SELECT id FROM facts LIMIT 300)",
    "no table": "SELECT 1, 'a'",
    "nothing": "SELECT * FROM facts WHERE id < 0 ORDER BY k",
    "no partitions": "SELECT count(*), max(id) FROM range(0)",
}
UNORDERED = {
    "rollup": "SELECT k, id % 2, sum(v), count(DISTINCT s) FROM facts GROUP BY ROLLUP(k, id % 2)",
    "object aggregate": "SELECT k, sort_array(collect_set(s)), median(v) FROM facts GROUP BY k",
    "merge join": "SELECT /*+ MERGE(d) */ * FROM facts f FULL JOIN dims d ON f.k = d.k",
    "hash join": "SELECT /*+ SHUFFLE_HASH(d) */ * FROM facts f LEFT JOIN dims d ON f.k = d.k",
    "cartesian": "SELECT /*+ SHUFFLE_REPLICATE_NL(a) */ * FROM dims a, dims b WHERE a.k < b.k",
    "not in": "SELECT id FROM facts WHERE k NOT IN (SELECT k FROM dims)",
    "in": "SELECT id, k IN (SELECT k FROM dims) FROM facts",
    "correlated": "SELECT k, (SELECT count(*) FROM facts f WHERE f.k = d.k) FROM dims d",
    "lateral": "SELECT * FROM dims d, LATERAL (SELECT max(v) FROM facts f WHERE f.k = d.k)",
    "merged subqueries": "SELECT (SELECT min(v) FROM facts), (SELECT max(v) FROM facts)",
    "window": "SELECT id, rank() OVER (PARTITION BY k ORDER BY v), sum(v) OVER () FROM facts",
    "window limit": "SELECT * FROM (SELECT id, row_number() OVER (PARTITION BY k ORDER BY id) n "
    "FROM facts) WHERE n < 3",
    "session window": "SELECT k, count(*) FROM facts "
    "GROUP BY k, session_window(timestamp_seconds(id * id), '1 hour')",
    "union of aggregates": "SELECT k, sum(n) FROM (SELECT k, count(*) n FROM facts GROUP BY k "
    "UNION ALL SELECT k, count(*) FROM dims GROUP BY k) GROUP BY k",
    "except": "SELECT k FROM facts EXCEPT ALL SELECT k FROM dims",
    "reused exchange": "WITH t AS (SELECT k, sum(v) s FROM facts GROUP BY k) "
    "SELECT /*+ MERGE(a) */ * FROM t a JOIN t b USING (k)",
    "fixed side": "SELECT /*+ MERGE(d) */ * FROM (SELECT /*+ REPARTITION(200, k) */ * FROM facts) "
    "JOIN dims d USING (k)",
    "round robin": "SELECT /*+ REPARTITION(3) */ * FROM facts",
    "rebalance": "SELECT /*+ REBALANCE(k) */ * FROM facts",
    "coalesce": "SELECT /*+ COALESCE(2) */ explode(array(id, k)) FROM facts",
    **{
        f"loop join {kind}, {small} small": f"SELECT /*+ BROADCAST({small}) */ * FROM dims d "
        f"{kind} JOIN facts f ON f.id * 2 + 3 < d.k + f.k AND d.k < 12"
        for kind, small in [
            ("LEFT", "d"),
            ("LEFT", "f"),
            ("RIGHT", "f"),
            ("FULL", "d"),
            ("FULL", "f"),
            ("LEFT SEMI", "d"),
            ("LEFT ANTI", "d"),
        ]
    },
}


@pytest.fixture(autouse=True)
def facts(spark):
    columns = "id", "id % 10 k", "nullif(id * 7 % 101, 5) v", "concat('s', id % 13) s"
    spark.range(0, 1000, 1, 4).selectExpr(*columns).createOrReplaceTempView("facts")
    dims = spark.range(5, 15, 1, 2).selectExpr("id k", "concat('d', id) name")
    dims.createOrReplaceTempView("dims")
    return spark.table("facts")


def assert_verifies(frame):
    expected = rows(frame)
    with only_verified_jobs(frame.sparkSession.sparkContext):
        assert rows(vaws.verify(frame)) == expected


def plan_of(frame, capsys):
    vaws.verify(frame).explain()
    return capsys.readouterr().out


@pytest.mark.parametrize("name", ORDERED)
def test_rows_come_in_plain_sparks_order(spark, sc, name):
    expected = spark.sql(ORDERED[name]).collect()
    with only_verified_jobs(sc):
        assert vaws.sql(spark, ORDERED[name]).collect() == expected


@pytest.mark.parametrize("name", UNORDERED)
def test_rows_are_plain_sparks(spark, name):
    assert_verifies(spark.sql(UNORDERED[name]))


def test_an_exchange_that_is_used_twice_is_one_stage(spark, capsys):
    assert plan_of(spark.sql(UNORDERED["reused exchange"]), capsys).count("Exchange") == 1


def test_a_large_sort_is_spread_over_balanced_partitions(spark, set_conf):
    set_conf("spark.sql.adaptive.advisoryPartitionSizeInBytes", "200k")
    numbers = vaws.verify(spark.range(0, 50_000, 1, 3).selectExpr("id * id % 50021 n"))
    parts = numbers.orderBy("n").rdd.map(lambda row: row.n).glom().collect()
    assert [n for part in parts for n in part] == sorted(n * n % 50021 for n in range(50_000))
    assert len(parts) >= 4
    assert max(map(len, parts)) < 2 * 50_000 / len(parts)


def test_small_data_is_read_by_one_task_whatever_the_shuffle_partitions(facts):
    assert vaws.verify(facts.groupBy("k").count()).rdd.getNumPartitions() == 1
    assert vaws.verify(facts.repartition(7, "k")).rdd.getNumPartitions() == 7


def test_partitions_are_pruned_by_a_verified_broadcast(spark, facts, tmp_path, capsys):
    facts.write.partitionBy("k").parquet(str(tmp_path / "facts"))
    stored = spark.read.parquet(str(tmp_path / "facts"))
    dims = spark.range(10).selectExpr("int(id) k", "concat('d', id) name").where("name = 'd7'")
    joined = stored.join(dims.hint("broadcast"), "k")
    assert "dynamicpruning" in plan_of(joined, capsys)
    (pruned,) = (tmp_path / "facts" / "k=3").glob("part-00000*")
    pruned.write_bytes(b"not Parquet")
    assert_verifies(joined)


def test_a_runtime_bloom_filter_is_a_verified_subquery(spark, facts, tmp_path, set_conf, capsys):
    facts.write.parquet(str(tmp_path / "facts"))
    set_conf("spark.sql.autoBroadcastJoinThreshold", -1)
    set_conf("spark.sql.optimizer.runtime.bloomFilter.applicationSideScanSizeThreshold", 1)
    stored = spark.read.parquet(str(tmp_path / "facts"))
    joined = stored.join(stored.where("s = 's3'").selectExpr("v id"), "id")
    assert "might_contain" in plan_of(joined, capsys)
    assert_verifies(joined)


def test_a_bucketed_table_joins_a_shuffle(spark, facts, set_conf):
    set_conf("spark.sql.autoBroadcastJoinThreshold", -1)
    facts.coalesce(1).write.bucketBy(3, "k").saveAsTable("bucketed", mode="overwrite")
    assert_verifies(spark.table("bucketed").join(spark.table("dims"), "k"))


def test_python_pandas_and_arrow_functions(facts):
    @F.pandas_udf("double")
    def mean(values: pd.Series) -> float:
        return values.mean()

    @F.udtf(returnType="digit string")
    class Digits:
        def eval(self, number):
            yield from ((digit,) for digit in str(number))

    def pair(left, right):
        return pd.DataFrame({"n": [len(left) * len(right)]})

    facts.sparkSession.udtf.register("digits", Digits)
    groups = facts.groupBy("k")
    for frame in [
        facts.select(
            F.udf(lambda s: s * 2, useArrow=False)("s"), F.udf(len, "int", useArrow=True)("s")
        ),
        facts.select(F.pandas_udf(lambda v: v + 1, "long")("id")),
        groups.agg(mean("v")),
        facts.select("id", mean("v").over(Window.partitionBy("k"))),
        groups.applyInPandas(lambda group: group.nsmallest(2, "id"), facts.schema),
        groups.cogroup(facts.limit(5).alias("few").groupBy("k")).applyInPandas(pair, "n long"),
        facts.mapInPandas(lambda batches: (b[b.id < 9] for b in batches), facts.schema),
        facts.mapInArrow(lambda batches: batches, facts.schema),
        facts.sparkSession.sql("SELECT id, digit FROM facts, LATERAL digits(id)"),
    ]:
        assert_verifies(frame)
    if not spark_before("4.0"):
        assert_verifies(groups.applyInArrow(lambda g: pa.table({"n": [g.num_rows]}), "n long"))


def test_a_cached_parent_is_computed_again_from_its_source(spark, control, vaws_faults, tmp_path):
    (liar,) = vaws_faults.executors[:1]

    def lie(number):
        from helpers import me

        return number + (me() == liar)

    cached = spark.range(0, 100, 1, 20).select(F.udf(lie, "long")("id").alias("n")).cache()
    try:
        assert cached.agg(F.sum("n")).first()[0] > sum(range(100))
        assert vaws.verify(cached.agg(F.sum("n"))).first()[0] == sum(range(100))
        assert control.excluded == {liar}
    finally:
        cached.unpersist()


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("CollectMetrics", lambda df: df.observe("seen", F.count("*"))),
        (
            "ScriptTransformation",
            lambda df: df.sparkSession.sql("SELECT TRANSFORM(k) USING 'cat' FROM facts"),
        ),
        (
            "UnionLoop",
            lambda df: df.sparkSession.sql(
                "WITH RECURSIVE t(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM t WHERE n < 3) FROM t"
            ),
        ),
    ],
)
def test_an_operator_that_is_not_known_to_be_safe_is_refused_by_name(facts, name, make):
    if name == "UnionLoop" and spark_before("4.1"):
        pytest.skip("recursive queries came with Spark 4.1")
    with pytest.raises(vaws.UnsupportedOperationError, match=name):
        vaws.verify(make(facts)).collect()


def test_rows_that_one_executor_made_are_refused_and_once_admits_them(facts, control):
    for unchecked in facts.localCheckpoint(), facts.distinct().rdd.toDF():
        with pytest.raises(vaws.UnverifiableInputError, match=r"vaws\.once"):
            vaws.verify(unchecked).count()
        assert vaws.once(unchecked).groupBy("k").count().count() == 10
    assert len(control.report().ran_once) == 2
