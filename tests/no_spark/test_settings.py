import subprocess
import sys

import pytest

import vaws_spark as vaws
from vaws_spark.settings import Settings


def test_values_are_read_as_people_write_them():
    conf = {
        "spark.vaws.mode": " Observe ",
        "spark.vaws.trustedHosts": "a, b,",
        "spark.vaws.executorWait": "2 min",
        "spark.vaws.failureDomain": "a=m1, b = m1",
    }
    assert Settings.parse(conf) == Settings(
        mode="observe",
        trusted_hosts=frozenset("ab"),
        executor_wait=120,
        failure_domain="a=m1, b = m1",
    )


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("spark.vaws.replica", "spark.vaws.replicas"),
        ("spark.VAWS.maxfaulty", "spark.vaws.maxFaulty"),
    ],
)
def test_a_misspelt_key_is_named_with_the_nearest_real_one(key, meant):
    with pytest.raises(
        vaws.ConfigurationError, match=f"{key} is not a setting. Did you mean {meant}"
    ):
        Settings.parse({key: "2"})


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("mode", "on"),
        ("replicas", "1"),
        ("replicas", "2.5"),
        ("maxFaulty", "-1"),
        ("failureDomain", "rack"),
        ("executorWait", "soon"),
        ("taskTimeout", "0s"),
    ],
)
def test_a_bad_value_is_named(name, value):
    with pytest.raises(vaws.ConfigurationError, match=f"spark.vaws.{name} is '{value}', but must"):
        Settings.parse({f"spark.vaws.{name}": value})


@pytest.mark.parametrize("executors", [0, 10_000, "3", 2.0])
def test_an_impossible_local_cluster_is_refused_before_it_starts(executors):
    with pytest.raises(vaws.ConfigurationError, match="executors must be"):
        vaws.local_cluster(executors)


def test_only_rdds_and_data_frames_can_be_verified():
    with pytest.raises(vaws.UnsupportedOperationError, match="or a DataFrame, not list"):
        vaws.verify([1, 2])


def test_every_public_name_loads_and_every_error_has_one_root():
    errors = [getattr(vaws, name) for name in vaws.__all__ if name.endswith("Error")]
    assert all(issubclass(error, vaws.VawsError) for error in errors)
    assert all(callable(getattr(vaws, name)) for name in vaws.__all__)


def test_the_package_the_plugin_and_the_command_load_without_pyspark():
    program = "import sys, vaws_spark.testing.plugin, vaws_spark.cli.main; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"pyspark", "networkx"} & set(modules)
