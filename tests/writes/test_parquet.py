import os
import struct
from pathlib import Path

import pytest
from helpers import contents, only_verified_jobs, rows
from pyspark.errors import PythonException
from pyspark.sql import functions as F
from typer.testing import CliRunner

import vaws_spark as vaws
from vaws_spark.cli.main import app
from vaws_spark.queries import files


def check(path):
    result = CliRunner().invoke(app, ["check", path])
    return result.exit_code, result.output


def test_each_mode(spark, sc, sales, path):
    verified = vaws.verify(sales)
    with only_verified_jobs(sc):
        verified.write.parquet(path)
    assert rows(spark.read.parquet(path)) == rows(sales)
    with pytest.raises(vaws.WriteError, match="already exists"):
        verified.write.parquet(path)
    verified.limit(1).write.mode("ignore").parquet(path)
    verified.write.mode("append").save(path, compression="zstd", maxRecordsPerFile=15)
    assert rows(spark.read.parquet(path)) == rows(sales.union(sales))
    assert len([*Path(path).glob("*.zstd.parquet")]) == 6
    vaws.verify(spark.read.parquet(path)).where("id = 1").write.parquet(path, "overwrite")
    assert spark.read.parquet(path).count() == 2
    assert os.listdir(Path(path).parent) == [Path(path).name]
    assert check(path)[0] == 0


def test_no_rows_still_leave_the_schema(spark, sales, path):
    for empty in sales.where("id * id < 0"), sales.limit(0), spark.range(0):
        vaws.verify(empty).write.parquet(path, "overwrite")
        assert spark.read.parquet(path).dtypes == empty.dtypes


def test_partitions_are_laid_out_as_spark_does(spark, path, tmp_path):
    odd = spark.range(0, 8, 1, 2).selectExpr(
        "array('a/b', 'x=y', '', null, '50%', 'é ?', '..', 'a:b')[id] `the key`",
        "id",
        "timestamp_seconds(id % 2) At",
    )
    odd.write.partitionBy("the key", "at").parquet(str(tmp_path / "plain"))
    vaws.verify(odd).write.partitionBy("the key", "at").parquet(path)
    ours, theirs = (
        {f.parent.relative_to(root) for f in Path(root).rglob("*.parquet")}
        for root in (path, tmp_path / "plain")
    )
    assert ours == theirs
    assert rows(spark.read.parquet(path)) == rows(spark.read.parquet(str(tmp_path / "plain")))


def test_the_order_within_a_partition_is_kept(spark, sales, path):
    vaws.verify(sales).orderBy(F.desc("id")).write.partitionBy("day").parquet(path)
    assert [row.id for row in spark.read.parquet(f"{path}/day=0").collect()] == [*range(57, -1, -3)]


def test_a_dynamic_overwrite_replaces_only_its_partitions(spark, sales, path):
    vaws.verify(sales).write.partitionBy("day").parquet(path)
    writer = vaws.verify(sales).where("id = 1").write.partitionBy("day").mode("overwrite")
    writer.option("partitionOverwriteMode", "dynamic").parquet(path)
    assert rows(spark.read.parquet(path)) == rows(sales.where("day != 1 OR id = 1"))
    assert check(path) == (0, "Files: 7 intact.\n")


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda w: w.option("replaceWhere", "day = 1"), "option replacewhere is refused"),
        (lambda w: w.option("mergeSchema", True), "option mergeschema is refused"),
        (lambda w: w.option("partitionOverwriteMode", "dynamc"), "static or dynamic"),
        (lambda w: w.format("csv"), "format csv is refused"),
        (lambda w: w.mode("upsert"), "upsert"),
        (lambda w: w.partitionBy("dya"), "Cannot partition by dya"),
        (lambda w: w.partitionBy("id", "price", "day"), "leave one column"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(sales, path, attempt, message):
    sales.write.parquet(path)
    before = contents(path)
    with pytest.raises(vaws.VawsError, match=message):
        attempt(vaws.verify(sales).write.mode("overwrite")).save(path)
    assert contents(path) == before


@pytest.mark.parametrize("mode", ["overwrite", "append"])
def test_a_failed_write_leaves_the_old_table(sales, path, tmp_path, mode):
    sales.write.parquet(path)
    before = contents(tmp_path)
    failing = sales.withColumn("id", F.udf(lambda n: n // (n - 59), "long")("id"))
    with pytest.raises(PythonException):
        vaws.verify(failing).write.parquet(path, mode)
    assert contents(tmp_path) == before


def test_a_publication_that_fails_halfway_is_undone(sales, path, tmp_path):
    sales.where("day < 2").write.partitionBy("day").parquet(path)
    Path(path, "day=2").write_text("a file where a directory is needed")
    before = contents(tmp_path)
    with pytest.raises(Exception, match="day=2"):
        vaws.verify(sales).write.partitionBy("day").parquet(path, "append")
    assert contents(tmp_path) == before


@pytest.mark.parametrize("kind", ["corrupt_block", "withhold_block", "repeat_block"])
def test_a_writer_that_reports_the_right_rows_and_writes_others_is_passed_over(
    spark, control, vaws_faults, path, kind
):
    numbers = spark.range(0, 100, 1, 10)
    vaws_faults.inject(kind)
    vaws.verify(numbers).write.parquet(path)
    assert rows(spark.read.parquet(path)) == rows(numbers)
    assert not control.excluded


@pytest.mark.parametrize("where", ["footer", "page index"])
def test_false_statistics_are_found(spark, path, tmp_path, monkeypatch, where):
    """The first file is changed between the write and the read-back. Its rows stay right."""
    largest, forged = struct.pack("<q", 1_000_000_099), struct.pack("<q", 1_000_000_050)
    publish_when_matched, tampered = files.publish_when_matched, []

    def tamper_first(engine, job, write, check_files, target):
        def check():
            if not tampered:
                (file,) = tmp_path.glob(f"_vaws-*/{write.handle(0)}/0")
                data = file.read_bytes()
                footer = len(data) - 8 - struct.unpack("<i", data[-8:-4])[0]
                if where == "footer":
                    data = data[:footer] + data[footer:].replace(largest, forged)
                else:
                    data = forged.join(data[:footer].rsplit(largest, 1)) + data[footer:]
                file.write_bytes(data)
                file.with_name(".0.crc").unlink()
                tampered.append(data)
            return check_files()

        publish_when_matched(engine, job, write, check, target)

    monkeypatch.setattr(files, "publish_when_matched", tamper_first)
    vaws.verify(spark.range(1_000_000_000, 1_000_000_100, 1, 1)).write.parquet(path)
    assert tampered[0] not in contents(path).values()
    assert spark.read.parquet(path).where("id > 1000000050").count() == 49


def test_large_files_with_every_kind_of_page_read_back(spark, path):
    wide = spark.range(0, 90_000, 1, 1).selectExpr(
        "id",
        "if(id < 45000, null, id % 7) sparse",
        "if(id = 70000, double('NaN'), -id * 0d) zeros",
        "concat(repeat('x', int(id % 90)), id) text",
        "if(id = 5, repeat('y', 5000), 'z') outlier",
        "sequence(1, int(id % 4) + 1) list",
        "timestamp_seconds(id) at",
    )
    vaws.verify(wide).write.parquet(path)
    assert spark.read.parquet(path).exceptAll(wide).isEmpty()


def test_check_names_the_files_that_changed(sales, path):
    vaws.verify(sales).write.parquet(path)
    assert check(path) == (0, "Files: 3 intact.\n")
    first, second, _ = sorted(Path(path).glob("*.parquet"))
    first.write_bytes(first.read_bytes()[::-1])
    second.rename(second.with_name("other.parquet"))
    assert check(path) == (
        1,
        f"changed:    {first.name}\nmissing:    {second.name}\nunrecorded: other.parquet\n"
        "Files: 1 intact, 1 changed, 1 missing, 1 unrecorded.\n",
    )


def test_timestamps_that_the_file_would_cut_short_are_refused(spark, path, set_conf):
    set_conf("spark.sql.parquet.outputTimestampType", "timestamp_millis")
    with pytest.raises(vaws.WriteError, match="TIMESTAMP_MILLIS"):
        vaws.verify(spark.range(3).selectExpr("timestamp_micros(id) at")).write.parquet(path)
