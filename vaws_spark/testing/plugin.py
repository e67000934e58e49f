"""The pytest plugin. It imports and starts nothing until a test asks for one of its fixtures."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from vaws_spark.testing.faults import Faults
    from vaws_spark.testing.shared import SharedCluster


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("vaws_executors", "executors in the vaws_cluster fixture", default="5")


@pytest.fixture(scope="session")
def _vaws_shared_cluster(pytestconfig: pytest.Config) -> Iterator["SharedCluster"]:
    from vaws_spark.testing.shared import SharedCluster

    executors = pytestconfig.getini("vaws_executors")
    if not executors.isdecimal():
        raise pytest.UsageError(f"vaws_executors is {executors!r}, but must be a whole number.")
    shared = SharedCluster(int(executors))
    yield shared
    shared.stop()


@pytest.fixture
def vaws_cluster(_vaws_shared_cluster: "SharedCluster") -> Iterator["SparkSession"]:
    """A SparkSession on real executors, with no convictions, faults or spark.vaws.* settings."""
    with _vaws_shared_cluster.lend() as spark:
        yield spark


@pytest.fixture
def vaws_faults(vaws_cluster: "SparkSession") -> "Faults":
    """Makes executors of `vaws_cluster` lie, crash or hang until the test ends."""
    from vaws_spark.testing.faults import Faults

    return Faults(vaws_cluster)
