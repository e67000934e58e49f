import gzip

import pytest
from helpers import me
from py4j.protocol import Py4JJavaError

import vaws_spark as vaws

GZIP = "org.apache.hadoop.io.compress.GzipCodec"


def contents(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.name[0] != "."}


def test_the_files_are_those_that_plain_spark_writes(sc, tmp_path):
    records = sc.parallelize(["é", b"bytes", "", 1.5, None, (1, "a")], 8)
    records.saveAsTextFile(str(tmp_path / "plain"))
    vaws.verify(records).saveAsTextFile(tmp_path / "verified")
    assert contents(tmp_path / "verified") == contents(tmp_path / "plain")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["plain", "verified"]


@pytest.mark.parametrize("kind", ["alter", "corrupt_block", "withhold_block", "repeat_block"])
def test_only_files_that_read_back_right_are_published(sc, vaws_faults, tmp_path, kind):
    vaws_faults.inject(kind, *vaws_faults.executors[:2])
    vaws.verify(sc.parallelize(range(60), 6)).saveAsTextFile(str(tmp_path / "out"), GZIP)
    parts = sorted((tmp_path / "out").glob("part-*.gz"))
    assert b"".join(gzip.decompress(part.read_bytes()) for part in parts).split() == [
        b"%d" % number for number in range(60)
    ]


def test_nothing_is_published_if_no_file_reads_back(sc, tmp_path):
    def delete_staged_files(number):
        for staged in tmp_path.glob("_vaws-*/task-*"):
            staged.unlink(missing_ok=True)
        return number

    with pytest.raises(vaws.UnverifiedOutputError, match="nothing was published"):
        vaws.verify(sc.parallelize([1], 1)).map(delete_staged_files).saveAsTextFile(
            tmp_path / "out"
        )
    assert list(tmp_path.iterdir()) == []


def test_a_failed_job_publishes_nothing(sc, tmp_path):
    with pytest.raises(vaws.NondeterministicJobError):
        vaws.verify(sc.parallelize([1], 1)).map(lambda _: me()).saveAsTextFile(tmp_path / "out")
    assert list(tmp_path.iterdir()) == []


def test_an_existing_directory_is_left_alone(sc, tmp_path):
    (tmp_path / "precious").write_text("data")
    with pytest.raises(Py4JJavaError, match="already exists"):
        vaws.verify(sc.parallelize([1], 1)).saveAsTextFile(str(tmp_path))
    assert contents(tmp_path) == {"precious": b"data"}
