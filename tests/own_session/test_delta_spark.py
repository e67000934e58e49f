"""Delta tables through delta-spark, whose jar Spark fetches from Maven."""

from pathlib import Path

import pyspark
import pytest
from helpers import cluster_with_jar, is_first, rows
from pyspark.errors import StreamingQueryException
from pyspark.sql import functions as F
from traffic import at, expected, totals

import vaws_spark as vaws
from vaws_spark.testing.faults import Faults

JAR = f"io.delta:delta-spark_{pyspark.__version__[:3]}_2.13:4.4.1"


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    conf = {
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.databricks.delta.snapshotPartitions": 2,
    }
    with cluster_with_jar(JAR, 3, tmp_path_factory.mktemp("ivy"), conf) as cluster:
        yield cluster


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "table")


def numbers(spark, start, end):
    return spark.range(start, end, 1, 2).selectExpr("id", "int(id % 2) odd")


def test_deletion_vectors_and_column_mapping_and_time_travel(spark, path):
    features = {"delta.enableDeletionVectors": "true", "delta.columnMapping.mode": "name"}
    numbers(spark, 0, 40).write.save(path, "delta", partitionBy="odd", **features)
    spark.sql(f"DELETE FROM delta.`{path}` WHERE id % 5 = 0")
    spark.sql(f"ALTER TABLE delta.`{path}` RENAME COLUMN id TO `the id`")
    assert any(Path(path).rglob("deletion_vector*"))
    table = spark.read.load(path, "delta")
    assert vaws.verify(table).count() == 32
    for query in table, table.where("odd = 1 AND `the id` > 20").groupBy("odd").sum():
        assert rows(vaws.verify(query)) == rows(query)
    assert vaws.sql(spark, f"FROM delta.`{path}` VERSION AS OF 0").count() == 40
    with pytest.raises(vaws.UnsupportedOperationError, match="columnMapping"):
        vaws.verify(table).write.save(path, "delta", "append")


def test_an_append_between_replicas_is_not_seen(spark, path, tmp_path):
    numbers(spark, 0, 10).write.save(path, "delta")

    def append(number):
        if is_first(tmp_path):
            import pyarrow as pa
            from deltalake import write_deltalake

            more = pa.table({"id": [99], "odd": pa.array([1], pa.int32())})
            write_deltalake(path, more, mode="append")
        return number

    table = vaws.verify(spark.read.load(path, "delta"))
    assert len(table.select(F.udf(append, "long")("id")).union(table.select("id")).collect()) == 20
    assert table.count() == 11
    assert not vaws.controller(spark).report().convictions


def test_the_list_of_files_is_not_one_executors_word(spark, path):
    """The log's replay is verified, so a liar that drops files there is caught."""
    numbers(spark, 0, 400).repartition(30).write.save(path, "delta")
    faults, control = Faults(spark), vaws.controller(spark)
    liars = faults.inject("drop", stages="reduce")
    try:
        assert len(vaws.verify(spark.read.load(path, "delta")).collect()) == 400
        (conviction,) = control.report().convictions
        assert "Delta log" in conviction.stage
    finally:
        faults.clear()
        control.pardon(*liars)


def test_delta_spark_reads_and_prunes_our_tables(spark):
    rich = numbers(spark, 0, 20).selectExpr(
        "*", "timestamp_micros(id * 1500) at", "id / 3 x", "timestamp_seconds(odd) day"
    )
    vaws.verify(rich).write.saveAsTable("ours", "delta", partitionBy="day")
    vaws.sql(spark, "INSERT INTO ours SELECT id + 20, odd, at, x, day FROM ours WHERE id = 0")
    assert spark.catalog.getTable("ours").tableType == "MANAGED"
    assert rows(spark.table("ours").where("id < 20")) == rows(rich)
    for condition in "at >= timestamp_micros(28500)", "x >= 19 / 3", "id = 20":
        assert spark.table("ours").where(condition).count() == 1
    assert tuple(spark.sql("SELECT count(*), min(id), max(id) FROM ours").first()) == (21, 0, 20)


def test_overwrites_of_a_table_with_deletion_vectors(spark, path):
    numbers(spark, 0, 20).write.save(
        path, "delta", partitionBy="odd", **{"delta.enableDeletionVectors": "true"}
    )
    spark.sql(f"DELETE FROM delta.`{path}` WHERE id = 1")
    writer = vaws.verify(numbers(spark, 101, 102)).write.format("delta").mode("overwrite")
    for condition in "odd = 1", "id % 2 = 1":
        with pytest.raises(vaws.UnsupportedOperationError, match="deletion vectors"):
            writer.save(path, replaceWhere=condition)
    vaws.verify(numbers(spark, 101, 102)).write.save(path, "delta", "overwrite")
    assert rows(spark.read.load(path, "delta")) == rows(numbers(spark, 101, 102))


def test_what_deltalake_cannot_do_as_delta_spark_would_is_refused(spark):
    spark.sql("CREATE TABLE cities USING delta PARTITIONED BY (city) AS SELECT 1 n, 'Zürich' city")
    for statement, reason in [
        ("INSERT OVERWRITE cities VALUES (2, 'Bern')", "cannot remove"),
        ("CREATE OR REPLACE TABLE cities USING delta AS SELECT 1.9d n", "columns or partitioning"),
        ("RESTORE TABLE cities TO VERSION AS OF 0", "RestoreTable"),
        ("CREATE TABLE copy SHALLOW CLONE cities", "CloneTable"),
    ]:
        with pytest.raises(vaws.UnsupportedOperationError, match=reason):
            vaws.sql(spark, statement)
    assert spark.sql("DESCRIBE HISTORY cities").count() == 1


def test_under_protect_delta_sparks_own_writes_are_refused(spark, path):
    from delta.tables import DeltaTable  # it comes with the jar

    numbers(spark, 0, 4).write.save(path, "delta")
    table = DeltaTable.forPath(spark, path)
    merge = table.merge(spark.range(1).toDF("n"), "id = n").whenMatchedDelete()
    vaws.protect(spark)
    try:
        for write in table.delete, merge.execute, lambda: table.update(set={"id": "9"}):
            with pytest.raises(vaws.UnsupportedOperationError, match="would run it unverified"):
                write()
    finally:
        vaws.controller(spark).guard.lift()
    assert rows(spark.read.load(path, "delta")) == rows(numbers(spark, 0, 4))


def test_a_stream_from_delta_needs_a_starting_version(spark, path, tmp_path):
    numbers(spark, 0, 10).write.save(path, "delta")

    def copy(name, **options):
        writer = spark.readStream.load(path, "delta", **options).writeStream
        writer = writer.foreachBatch(
            vaws.delta_sink(spark, tmp_path / "copy", partition_by=["odd"])
        )
        writer.start(checkpointLocation=str(tmp_path / name)).processAllAvailable()

    try:
        with pytest.raises(StreamingQueryException, match="startingVersion"):
            copy("snapshot")
        copy("commits", startingVersion=0)
    finally:
        for query in spark.streams.active:
            query.stop()
    assert rows(spark.read.load(str(tmp_path / "copy"), "delta")) == rows(numbers(spark, 0, 10))


def test_window_tables_are_read_and_compacted_by_delta_spark(spark, tmp_path):
    table = vaws.WindowTable(spark, tmp_path / "table", "4m", "1m", flows=2)
    batches = [at(0, 1), at(2, 3), at(1)]
    table.ingest(at(None), "no time")
    for number, batch in enumerate(batches):
        table.ingest(batch, str(number))
        if number == 2:
            for name in "table/events", "results":
                spark.sql(f"OPTIMIZE delta.`{tmp_path / name}`")
        table.run(totals, tmp_path / "results")

    def read(name):
        return spark.read.load(str(tmp_path / name), "delta")

    assert rows(read("results")) == expected(spark, batches)
    assert read("table/events").where("time >= timestamp_seconds(60)").count() == 4
    assert [read(f"table/{name}").count() for name in ("rejects", "segments")] == [1, 10]
    assert read("results/_metrics").count() > 7
