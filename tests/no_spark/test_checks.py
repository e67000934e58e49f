import subprocess
import sys
from pathlib import Path

import pytest
from examples import ROOT

from vaws_spark.checkup import checks
from vaws_spark.checkup.findings import Diagnosis
from vaws_spark.cluster.runtime import require_supported
from vaws_spark.errors import ClusterError, ConfigurationError
from vaws_spark.paths import delta_location, storage_options
from vaws_spark.settings import Settings
from vaws_spark.worker.profile import profile

HERE = {**profile(), "Spark": "4.0.0", "Java": "17"}


def complaints(findings):
    return {(each.level, each.topic) for each in findings if each.level != "ok"}


def properties(name):
    lines = (ROOT / "conf" / name).read_text().splitlines()
    return dict(line.split(" ", 1) for line in lines if line and line[0] != "#")


@pytest.mark.parametrize(
    ("trait", "value", "level"),
    [
        ("Spark", "4.0.1", "problem"),
        ("Java", "21", "warning"),
        ("Python", "3.99.0", "warning"),
        ("time zone", "+1234", "problem"),
        ("hash seed", "0", "problem"),
        ("libraries", {**HERE["libraries"], "numpy": "0.1\x1b[2J"}, "warning"),
    ],
)
def test_an_executor_that_differs_is_named_with_a_fix(trait, value, level):
    findings = [*checks.sameness(HERE, {"0": HERE, "1": HERE, "odd": {**HERE, trait: value}})]
    assert complaints(findings) == {(level, trait)}
    assert all("on odd" in each.text and each.fix for each in findings if each.level != "ok")
    assert "\x1b" not in str(Diagnosis(tuple(findings)))


def test_the_drivers_time_zone_matters_and_its_hash_seed_does_not():
    driver = {**HERE, "time zone": "+1234", "hash seed": "0"}
    assert complaints(checks.sameness(driver, {"0": HERE})) == {("warning", "time zone")}


@pytest.mark.parametrize(
    ("names", "kind", "level"),
    [("a", "host", "problem"), ("ab", "host", "warning"), ("abc", "executor", "warning")],
)
def test_too_few_real_machines_are_noticed(names, kind, level):
    assert complaints(checks.domains(set(names), set(), kind, "yarn")) == {
        (level, "failure domains")
    }


def test_the_hardened_settings_are_the_ones_that_the_doctor_asks_for():
    hardened = properties("hardened.properties")
    assert not complaints(checks.security(hardened))
    for key in hardened:
        if key.startswith(("spark.auth", "spark.network", "spark.io")):
            (finding,) = checks.security({**hardened, key: ""})
            assert key in finding.fix


@pytest.mark.parametrize("path", sorted(ROOT.glob("conf/*")), ids=lambda path: path.name)
def test_the_shipped_properties_are_valid(path):
    conf = {**properties(path.name), "spark.dynamicAllocation.enabled": "true"}
    assert Settings.parse(conf).mode == "enforce"
    assert bool([*checks.allocation(conf)]) == (path.stem not in ("yarn", "kubernetes"))


@pytest.mark.parametrize("version", ["3.4.4", "3.50.0", "5.0.0"])
def test_an_unsupported_spark_is_named(version):
    with pytest.raises(ClusterError, match=f"needs Spark 3.5 or 4.x, and this is {version}"):
        require_supported(version)


class Hadoop(dict):
    def getPassword(self, key):
        return self.get(f"{key}".removeprefix("fs.s3a."))


def test_a_buckets_own_settings_come_first_under_either_name():
    conf = Hadoop({"endpoint": "a:1", "bucket.b.endpoint": "http://b:2", "access.key": "k"})
    conf |= {"encryption.algorithm": "AES256", "bucket.b.server-side-encryption-algorithm": "SSE-C"}
    assert storage_options("s3a://a/t", lambda: conf) == {
        "aws_access_key_id": "k",
        "aws_endpoint_url": "https://a:1",
        "aws_server_side_encryption": "AES256",
    }
    with pytest.raises(ConfigurationError, match="is SSE-C"):
        storage_options("s3a://b/t", lambda: conf)


def test_a_url_that_pathlib_has_shortened_is_not_taken_for_a_directory():
    with pytest.raises(ConfigurationError, match="pathlib drops"):
        delta_location(Path("s3a://bucket/ledger"))


def test_help_loads_nothing_heavy():
    program = "import sys, vaws_spark.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"pyspark", "numpy", "networkx", "pyarrow"} & set(loaded)
