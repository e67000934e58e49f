import pytest
import standalone as standalone_cluster
from pyspark import SparkContext
from pyspark.sql import SparkSession

from vaws_spark.cluster import ambient
from vaws_spark.cluster.runtime import spark_environment


@pytest.fixture(scope="module", autouse=True)
def one_cluster_at_a_time(_vaws_shared_cluster):
    _vaws_shared_cluster.stop()


@pytest.fixture(scope="module")
def standalone(tmp_path_factory):
    with standalone_cluster.start(tmp_path_factory.mktemp("standalone")) as cluster:
        yield cluster


@pytest.fixture
def spark_home(tmp_path_factory, monkeypatch):
    """Lets PySpark, here and in subprocesses, find a Java even where the machine has none."""
    for name, value in spark_environment(tmp_path_factory.mktemp("home")).items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def own_jvm():
    """Whatever session the test starts gets a new JVM, which ends with the test."""
    outer = ambient.swap(ambient.NOTHING)
    yield
    if session := SparkSession.getActiveSession():
        session.stop()
    if gateway := SparkContext._gateway:
        gateway.shutdown()
        gateway.proc.communicate()
    ambient.swap(outer)
