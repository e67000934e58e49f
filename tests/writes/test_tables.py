"""Tables of the catalog, through the writer and through `vaws.sql`."""

import pytest
from helpers import executions, only_verified_jobs, rows
from pyspark.errors import PythonException
from pyspark.sql import functions as F

import vaws_spark as vaws
from vaws_spark.storage.staging import Staging

pytestmark = pytest.mark.usefixtures("database")


@pytest.fixture
def table(spark, sales):
    sales.createOrReplaceTempView("sales")
    sales.write.partitionBy("day").saveAsTable("t")
    return lambda: rows(spark.table("t"))


def partitions(spark):
    return [row[0] for row in spark.sql("SHOW PARTITIONS t").collect()]


def test_save_as_table_makes_appends_to_and_replaces_a_managed_table(spark, sc, sales):
    verified = vaws.verify(sales)
    with only_verified_jobs(sc):
        verified.where("day < 2").write.partitionBy("day").saveAsTable("t")
        verified.select("DAY", "price", "id").where("day = 2").write.saveAsTable("t", mode="append")
    assert rows(spark.table("t")) == rows(sales)
    assert partitions(spark) == ["day=0", "day=1", "day=2"]
    assert spark.catalog.getTable("t").tableType == "MANAGED"
    with pytest.raises(vaws.WriteError, match="already exists"):
        verified.write.saveAsTable("t")
    vaws.verify(spark.table("t")).select("id").write.saveAsTable("scratch.t", mode="overwrite")
    assert rows(spark.table("t")) == rows(sales.select("id"))


def test_an_external_table_keeps_its_files_when_dropped(spark, sales, path):
    vaws.verify(sales).write.saveAsTable("t", path=path)
    assert rows(spark.table("t")) == rows(sales)
    spark.sql("DROP TABLE t")
    assert rows(spark.read.parquet(path)) == rows(sales)


def test_insert_into_matches_by_position_and_converts(spark, sales, table, set_conf):
    one = vaws.verify(spark.range(1).selectExpr("100 c", "2 b", "cast(null AS int) a"))
    one.write.insertInto("t")
    assert "Row(id=100, price=2.0, day=None)" in table()
    set_conf("spark.sql.sources.partitionOverwriteMode", "dynamic")
    vaws.verify(sales).where("id = 0").write.insertInto("t", overwrite=True)
    assert len(table()) == 42
    set_conf("spark.sql.sources.partitionOverwriteMode", "static")
    vaws.verify(sales).where("id = 1").write.mode("overwrite").insertInto("t")
    assert table() == rows(sales.where("id = 1"))
    assert partitions(spark) == ["day=1"]


def test_a_write_that_does_not_fit_or_fails_leaves_the_table(sales, table):
    verified, before = vaws.verify(sales), table()
    with pytest.raises(vaws.WriteError, match="has 2 columns"):
        verified.drop("day").write.insertInto("t", True)
    with pytest.raises(vaws.WriteError, match="no column extra"):
        verified.withColumn("extra", F.lit(1)).write.saveAsTable("t", mode="append")
    with pytest.raises(vaws.WriteError, match="no such table"):
        verified.write.insertInto("sales")
    with pytest.raises(PythonException):
        verified.select(F.udf(lambda n: 1 // n)("id").alias("n")).write.saveAsTable(
            "t", mode="overwrite"
        )
    assert table() == before


def test_verify_refuses_a_command_that_spark_has_run(spark, table):
    result = spark.sql("INSERT INTO t SELECT * FROM sales")
    for frame in result, result.limit(1), spark.sql("EXECUTE IMMEDIATE 'SELECT * FROM sales'"):
        with pytest.raises(vaws.UnsupportedOperationError, match=r"vaws\.sql"):
            vaws.verify(frame)


def test_sql_verifies_inserts_and_creations(spark, sc, sales, table):
    with only_verified_jobs(sc):
        vaws.sql(spark, "INSERT OVERWRITE t SELECT * FROM sales WHERE id < 2;")
        vaws.sql(
            spark,
            "WITH w AS (SELECT * FROM sales WHERE id = 2) INSERT INTO t PARTITION (day) FROM w",
        )
        vaws.sql(spark, "INSERT INTO t (day, id) VALUES (0, 3)")
        vaws.sql(
            spark,
            "INSERT INTO t BY NAME SELECT day, id, price FROM {f}",
            f=vaws.once(sales.where("id = 4")),
        )
        vaws.sql(spark, "CREATE TABLE u USING parquet PARTITIONED BY (day) AS FROM t")
        vaws.sql(spark, "CREATE TABLE IF NOT EXISTS u AS SELECT 1 x")
        vaws.sql(spark, "CREATE OR REPLACE TEMPORARY VIEW v AS SELECT id FROM u")
        found = vaws.sql(
            spark, "SELECT sum(id) FROM v WHERE id > :least", args={"least": 1}
        ).first()
    assert found[0] == 9
    assert rows(spark.table("u")) == table() == rows(sales.where("id < 5").replace(4.5, None))


@pytest.mark.parametrize(
    ("statement", "named"),
    [
        ("MERGE INTO t USING sales s ON t.id = s.id WHEN MATCHED THEN DELETE", "MergeIntoTable"),
        ("DELETE FROM t", "DeleteFromTable"),
        ("UPDATE t SET id = 1", "UpdateTable"),
        ("CACHE TABLE t", "CacheTable"),
        ("CACHE TABLE IDENTIFIER('t' || '')", "computed name"),
        ("ANALYZE TABLE t COMPUTE STATISTICS", "AnalyzeTable"),
        ("INSERT OVERWRITE t PARTITION (day = 1) SELECT 1, 2", "static partition"),
        ("INSERT OVERWRITE t PARTITION (day = '') SELECT 1, 2", "static partition"),
        ("INSERT OVERWRITE DIRECTORY 'x' USING parquet SELECT 1", "InsertIntoDir"),
        ("FROM sales INSERT INTO t SELECT * INSERT INTO t SELECT *", "several parts"),
        ("EXECUTE IMMEDIATE 'INSERT INTO t FROM sales'", "ExecuteImmediate"),
        ("BEGIN INSERT INTO t FROM sales; END", "CompoundBody"),
        ("CREATE TABLE u USING parquet TBLPROPERTIES (a = 'b') AS SELECT 1", "properties"),
        ("CREATE TABLE u USING parquet CLUSTERED BY (id) INTO 2 BUCKETS AS FROM t", "bucket"),
        ("CREATE TABLE u USING csv AS SELECT 1", "csv"),
    ],
)
def test_sql_refuses_the_rest_before_anything_runs(spark, control, table, statement, named):
    before = table()
    with pytest.raises(vaws.UnsupportedOperationError, match=named):
        vaws.sql(spark, statement)
    assert executions(control) == 0
    assert table() == before
    assert not spark.catalog.tableExists("u")


def test_a_tables_own_overwrite_mode_is_kept_and_obeyed(spark, sales):
    vaws.verify(sales).write.saveAsTable("t", partitionBy="day", partitionOverwriteMode="dynamic")
    vaws.sql(spark, "INSERT OVERWRITE t VALUES (1, 1.5, 1)")
    assert rows(spark.table("t")) == rows(sales.where("day != 1 OR id = 1"))


def test_a_new_table_over_old_files_keeps_them_in_a_dynamic_overwrite(spark, sales, path, set_conf):
    sales.write.partitionBy("day").parquet(path)
    set_conf("spark.sql.sources.partitionOverwriteMode", "dynamic")
    vaws.verify(sales.where("id = 1")).write.saveAsTable(
        "t", "parquet", "overwrite", "day", path=path
    )
    assert rows(spark.table("t")) == rows(sales.where("day != 1 OR id = 1"))


def test_a_replacement_that_fails_at_the_last_moment_is_undone(sales, table, monkeypatch):
    def fill_the_disk(*_):
        raise OSError("no space left")

    before = table()
    monkeypatch.setattr(Staging, "replace", fill_the_disk)
    with pytest.raises(OSError, match="no space"):
        vaws.verify(sales.select("id")).write.saveAsTable("t", mode="overwrite")
    assert table() == before


def test_frames_made_before_an_insert_see_it(spark):
    spark.sql("CREATE TABLE t (ids array<bigint>, pair struct<a: double>) USING parquet")
    earlier = spark.table("t")
    assert earlier.count() == 0
    vaws.sql(spark, "INSERT INTO t VALUES (array(1), named_struct('a', 2))")
    assert rows(earlier) == rows(vaws.verify(earlier)) == ["Row(ids=[1], pair=Row(a=2.0))"]
    with pytest.raises(vaws.WriteError, match="pair is struct"):
        vaws.sql(spark, "INSERT INTO t VALUES (null, named_struct('a', 2, 'b', 3))")
