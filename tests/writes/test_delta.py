"""Delta writes, which need no jar. They are read here with deltalake."""

from datetime import date, datetime, timezone
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from helpers import contents, only_verified_jobs
from pyspark.errors import StreamingQueryException
from pyspark.sql import functions as F

import vaws_spark as vaws
from vaws_spark.storage import delta
from vaws_spark.storage.manifest import check


def ids(path):
    return sorted(DeltaTable(path).to_pyarrow_dataset().to_table()["id"].to_pylist())


def write(frame, path, mode="error", **options):
    vaws.verify(frame).write.save(path, "delta", mode, **options)


def test_each_mode(sc, sales, path):
    with only_verified_jobs(sc):
        write(sales, path, partitionBy="day")
    with pytest.raises(vaws.WriteError, match="already exists"):
        write(sales, path)
    write(sales, path, "ignore")
    write(sales.select("day", F.col("id").alias("ID")).limit(1), path, "append")
    assert ids(path) == [0, *range(60)]
    write(sales.where("id = 7"), path, "overwrite")
    assert DeltaTable(path).to_pyarrow_dataset().to_table().to_pylist() == [
        {"id": 7, "price": 10.5, "day": 1}
    ]
    assert DeltaTable(path).version() == 2
    findings = check(Path(path))
    assert (len(findings.intact), findings.unrecorded, findings.missing) == (1, [], [])


def test_the_log_has_the_files_true_statistics(spark, path):
    values = spark.range(1, 4, 1, 1).selectExpr(
        "id",
        "cast(id * 1e20 + 0.01 AS decimal(30, 2)) + 0.01 exact",
        "timestamp_micros(id * 1500) at",
        "date_from_unix_date(int(id)) day",
        "nullif(string(id), '2') text",
        "if(id = 2, double('NaN'), id) nan",
    )
    write(values, path)
    (file,) = pa.table(DeltaTable(path).get_add_actions(flatten=True)).to_pylist()
    assert (file["num_records"], file["null_count.text"], file["max.text"]) == (3, 1, "3")
    assert file["min.exact"] == Decimal("100000000000000000000.01")
    assert file["max.at"] == datetime(1970, 1, 1, 0, 0, 0, 5000, timezone.utc)
    assert (file["min.day"], file["max.nan"]) == (date(1970, 1, 2), None)


@pytest.mark.parametrize(
    "key",
    [
        "array('a b', '50%25', 'x/y=é+', null)[id % 4]",
        "timestamp_micros(id % 4 * 1001)",
        "timestampadd(microsecond, id % 4, timestamp_ntz '2024-01-01')",
        "cast(id % 4 / 8 AS decimal(5, 3))",
    ],
)
def test_dynamic_overwrites_and_replace_where_on_any_partition_type(spark, path, set_conf, key):
    set_conf("spark.sql.session.timeZone", "Asia/Kolkata")
    keyed = spark.range(0, 12, 1, 1).selectExpr("id", f"{key} key")
    write(keyed, path, partitionBy="key")
    write(keyed.where("id IN (1, 3)"), path, "overwrite", partitionOverwriteMode="dynamic")
    assert ids(path) == [0, 1, 2, 3, 4, 6, 8, 10]
    write(keyed.where("id = 9"), path, "overwrite", replaceWhere="id > 5")
    stored = DeltaTable(path).to_pyarrow_dataset().to_table().sort_by("id").to_pylist()
    assert stored == keyed.where("id < 5 OR id = 9").toArrow().to_pylist()


def test_replace_where_on_partitions_rewrites_nothing_else(sales, path):
    write(sales, path, partitionBy="day")
    kept = {name for name in DeltaTable(path).file_uris() if "day=0" in name}
    write(sales.where("id = 1"), path, "overwrite", replaceWhere="day >= 1")
    assert ids(path) == sorted([1, *range(0, 60, 3)])
    assert kept < set(DeltaTable(path).file_uris())


def test_replace_where_keeps_rows_for_which_it_is_null(spark, path):
    write(spark.range(4).selectExpr("id", "nullif(id, 2) n"), path)
    write(spark.range(9, 10).selectExpr("id", "id n"), path, "overwrite", replaceWhere="n > 0")
    assert ids(path) == [0, 2, 9]


def test_what_would_break_the_table_is_refused(spark, sales, path):
    schema = pa.schema(
        [pa.field("id", pa.int64(), False), ("price", pa.float64()), ("day", pa.int32())]
    )
    write_deltalake(path, sales.toArrow().cast(schema), partition_by="day")
    DeltaTable(path).alter.add_constraint({"cheap": "price < 100"})
    before = contents(path)
    for frame, options, message in [
        (sales.withColumn("price", F.lit(100.0)), {}, "constraint cheap"),
        (sales.selectExpr("nullif(id, 3) id", "price", "day"), {}, "NOT NULL on id"),
        (sales, {"replaceWhere": "day = 1"}, "violates replaceWhere"),
        (sales.withColumn("extra", F.lit(1)), {}, "no column extra"),
        (sales.withColumn("id", F.lit("x")), {}, "id is string, but bigint"),
        (sales, {"partitionBy": "id"}, "partitioned by"),
        (sales, {"overwriteSchema": True}, "overwriteschema is refused"),
        (sales.withColumn("id", F.udf(lambda n: 1 // n, "long")("id")), {}, "ZeroDivision"),
    ]:
        with pytest.raises(Exception, match=message):
            write(frame, path, "overwrite", **options)
    with pytest.raises(vaws.WriteError, match="is a Delta table"):
        vaws.verify(sales).write.parquet(path, "overwrite")
    assert contents(path) == before


def test_of_two_overwrites_of_a_new_partition_one_fails(sales, path, monkeypatch):
    write(sales.where("day = 0"), path, partitionBy="day")
    stale = delta.DeltaLog(path)
    write(sales.where("id = 1"), path, "overwrite", replaceWhere="day = 1")
    monkeypatch.setattr(delta, "DeltaLog", lambda _: stale)
    with pytest.raises(vaws.WriteError, match="commit"):
        write(sales.where("id = 1"), path, "overwrite", replaceWhere="day = 1")
    assert ids(path).count(1) == 1


def test_a_directory_of_other_files_is_not_made_a_table(sales, path):
    vaws.verify(sales).write.parquet(path)
    with pytest.raises(vaws.WriteError, match="no Delta log"):
        write(sales, path, "overwrite")


@pytest.fixture
def stream(spark, tmp_path):
    (tmp_path / "in").mkdir()

    def run(sink, before_sink=lambda frame: frame):
        source = spark.readStream.schema("id long").option("maxFilesPerTrigger", 1)
        writer = before_sink(source.json(str(tmp_path / "in"))).writeStream.foreachBatch(sink)
        writer = writer.option("checkpointLocation", str(tmp_path / "checkpoint"))
        writer.trigger(availableNow=True).start().awaitTermination()

    for number in range(3):
        (tmp_path / "in" / f"{number}.json").write_text(f'{{"id": {number}}}\n' * 2)
    return run


def test_a_stream_is_verified_and_appended_exactly_once(spark, stream, path, vaws_faults):
    vaws_faults.inject("duplicate")
    sink = vaws.delta_sink(spark, path, transform=lambda batch: batch.distinct())

    def crash_after_the_commit(batch, number):
        sink(batch, number)
        if number == 1:
            raise RuntimeError("before the checkpoint")

    with pytest.raises(StreamingQueryException, match="before the checkpoint"):
        stream(crash_after_the_commit, lambda frame: frame.where("id >= 0"))
    stream(sink, lambda frame: frame.where("id >= 0"))
    assert ids(path) == [0, 1, 2]


def test_a_stream_that_crosses_tasks_before_its_sink_is_refused(spark, stream, path):
    with pytest.raises(StreamingQueryException, match="transform"):
        stream(vaws.delta_sink(spark, path), lambda frame: frame.join(spark.range(2), "id"))
    assert not Path(path).exists()
