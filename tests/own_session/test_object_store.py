"""Against a local S3 server, which only the session's own settings lead to."""

import sys
from pathlib import Path
from uuid import uuid4

import boto3
import pyspark
import pytest
from examples import PROBES, SCANNER
from helpers import COUNTS, WORDS, count_words, eventually, fetch_jars, rows
from standalone import free_port, running
from traffic import TOTALS, at, expected, totals

import vaws_spark as vaws
from vaws_spark import detect
from vaws_spark.testing.faults import Faults

(HADOOP,) = (
    jar.stem.split("-")[-1]
    for jar in Path(pyspark.__file__).parent.glob("jars/hadoop-client-api-*")
)
KEY, SECRET, REGION = "test-key", "test-secret", "us-east-1"


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    port, log = free_port(), tmp_path_factory.mktemp("s3") / "log"
    with running([sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)], log):
        assert eventually(lambda: "Running on" in log.read_text())
        yield boto3.client("s3", REGION, None, False, None, f"http://127.0.0.1:{port}", KEY, SECRET)


@pytest.fixture(scope="module")
def spark(s3, tmp_path_factory):
    jars = fetch_jars(f"org.apache.hadoop:hadoop-aws:{HADOOP}", tmp_path_factory.mktemp("ivy"))
    settings = {
        "endpoint": s3.meta.endpoint_url,
        "endpoint.region": REGION,
        "path.style.access": True,
        "access.key": KEY,
        "secret.key": SECRET,
        "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
    }
    conf = {f"spark.hadoop.fs.s3a.{key}": value for key, value in settings.items()}
    conf |= {f"spark.{role}.extraClassPath": jars for role in ("driver", "executor")}
    with pytest.MonkeyPatch.context() as patch:
        # Were a setting not passed on, deltalake would ask here, and not the outside world.
        for name in "AWS_ENDPOINT_URL", "AWS_METADATA_ENDPOINT":
            patch.setenv(name, f"http://127.0.0.1:{free_port()}")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        with vaws.local_cluster(3, {**conf, "spark.sql.shuffle.partitions": 3}) as cluster:
            yield cluster


@pytest.fixture
def bucket(s3):
    s3.create_bucket(Bucket=(name := uuid4().hex))
    yield name
    assert [key for key in keys(s3, name) if "_vaws-" in key] == []


def keys(s3, bucket):
    return [each["Key"] for each in s3.list_objects_v2(Bucket=bucket).get("Contents", [])]


def numbers(spark, start, end):
    return vaws.verify(spark.range(start, end, 1, 2).selectExpr("id", "int(id % 2) odd"))


def test_parquet_is_written_and_appended_to_but_never_overwritten(spark, s3, bucket):
    path = f"s3a://{bucket}/a table+1"
    numbers(spark, 0, 4).write.parquet(path, "overwrite", "odd")
    numbers(spark, 4, 8).write.parquet(path, "append", "odd")
    before = keys(s3, bucket)
    for kind in "static", "dynamic":
        with pytest.raises(vaws.WriteError, match="cannot be atomic"):
            numbers(spark, 0, 1).write.save(
                path, "parquet", "overwrite", "odd", partitionOverwriteMode=kind
            )
    assert keys(s3, bucket) == before
    assert "a table+1/_SUCCESS" in before
    assert vaws.verify(spark.read.parquet(path)).groupBy().sum("id").first() == (28,)


def test_text_is_written_and_a_rewritten_source_is_noticed(spark, s3, bucket):
    sc = spark.sparkContext
    vaws.verify(sc.parallelize(WORDS, 9)).saveAsTextFile(path := f"s3a://{bucket}/words")
    words = vaws.verify(sc.textFile(path))
    assert words.countByValue() == COUNTS
    part = {"Bucket": bucket, "Key": "words/part-00003"}
    s3.put_object(Body=s3.get_object(**part)["Body"].read().upper(), **part)
    with pytest.raises(vaws.SourceChangedError, match="part-00003"):
        words.count()


def test_delta_is_overwritten_in_one_commit(spark, bucket):
    path = f"s3a://{bucket}/a table+1"
    numbers(spark, 0, 4).write.save(path, "delta", partitionBy="odd")
    numbers(spark, 10, 14).write.save(path, "delta", "overwrite")
    numbers(spark, 10, 11).write.save(path, "delta", "overwrite", replaceWhere="id < 12")
    copy = vaws.WindowTable(spark, f"s3a://{bucket}/copy", "1m", time="id")
    assert copy.ingest_delta(path).events == 3
    assert sorted(row.odd for row in copy.events().collect()) == [0, 0, 1]


@pytest.mark.parametrize("function", [totals, TOTALS], ids=["reread", "merged"])
def test_windows(spark, bucket, function, monkeypatch):
    monkeypatch.setattr("vaws_spark.windows.store._GRACE_HOURS", 0)  # so that it tidies
    table, out = vaws.WindowTable(spark, f"s3a://{bucket}/flows", "4m", "1m"), f"s3a://{bucket}/out"
    for number, batch in enumerate(batches := [at(0, 1), at(1, None)]):
        table.ingest(batch, str(number))
        runner = table.run(function, out)
    assert rows(runner.results()) == expected(spark, batches)
    assert (table.rejects().count(), runner.metrics().count()) == (1, 5 + 4)


def test_a_detection(spark, bucket):
    found = detect.port_scans().find(spark, spark.createDataFrame(PROBES), out=f"s3a://{bucket}/")
    assert [(each.source, each.peak) for each in found.incidents] == [(SCANNER, 120)]


def test_the_ledger(spark, s3, bucket):
    spark.conf.set("spark.vaws.ledger", path := f"s3a://{bucket}/ledger")
    liars = Faults(spark).inject("alter")
    assert count_words(spark.sparkContext, 6) == COUNTS
    assert vaws.controller(spark).report().ledger_problem is None
    options = {"endpoint": s3.meta.endpoint_url, "allow_http": "true", "region": REGION}
    options |= {"access_key_id": KEY, "secret_access_key": SECRET}
    assert vaws.Ledger(path, {f"aws_{k}": v for k, v in options.items()}).convicted() == liars
