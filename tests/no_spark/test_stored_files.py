import hashlib
import json
import math
import struct

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from vaws_spark.errors import ConfigurationError
from vaws_spark.storage.delta_stats import statistics
from vaws_spark.storage.manifest import check


def record(table, content):
    (table / "_vaws").mkdir()
    (table / "_vaws" / "one.json").write_text(content)


def test_a_manifest_of_format_1_is_read(tmp_path):
    (tmp_path / "a.parquet").write_bytes(b"a")
    digests = {"a.parquet": hashlib.sha256(b"a").hexdigest(), "gone.parquet": "00"}
    record(tmp_path, json.dumps({"format": 1, "sha256": digests, "replaced": ["gone.parquet"]}))
    assert vars(check(tmp_path)) == {
        "intact": ["a.parquet"],
        "changed": [],
        "missing": [],
        "unrecorded": [],
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no verified write"),
        ('{"format": 2}', "Upgrade"),
        ('{"form', "damaged"),
        ("[]", "damaged"),
    ],
)
def test_a_table_that_cannot_be_checked_is_an_error(tmp_path, content, message):
    if content:
        record(tmp_path, content)
    with pytest.raises(ConfigurationError, match=message):
        check(tmp_path)


def test_a_nan_in_any_row_group_leaves_a_column_without_bounds(tmp_path):
    path = tmp_path / "a.parquet"
    pq.write_table(pa.table({"x": [1.0, 2.0, 50.0, 77.0]}), path, row_group_size=2)
    assert json.loads(statistics(pq.read_metadata(path)))["maxValues"] == {"x": 77}
    path.write_bytes(path.read_bytes().replace(struct.pack("<d", 77), struct.pack("<d", math.nan)))
    assert json.loads(statistics(pq.read_metadata(path)))["maxValues"] == {}
