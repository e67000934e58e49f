import pytest
from hypothesis import settings

import vaws_spark as vaws
from vaws_spark.audit.events import Conviction

pytest_plugins = ["pytester"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def spark(vaws_cluster):
    vaws_cluster.conf.set("spark.sql.shuffle.partitions", 16)
    return vaws_cluster


@pytest.fixture
def set_conf(vaws_cluster):
    """Change the session's settings until the test ends."""
    keys = []

    def set_conf(key, value):
        keys.append(key)
        vaws_cluster.conf.set(key, value)

    yield set_conf
    for key in keys:
        vaws_cluster.conf.unset(key)


@pytest.fixture
def sc(vaws_cluster):
    return vaws_cluster.sparkContext


@pytest.fixture
def control(vaws_cluster):
    return vaws.controller(vaws_cluster)


@pytest.fixture
def liars(control, vaws_faults):
    """Two executors lie, never alike, until one is caught, as one must be."""
    first, second = vaws_faults.executors[:2]
    ids = vaws_faults.inject("drop", first) | vaws_faults.inject("duplicate", second)
    control.on_event(lambda event: isinstance(event, Conviction) and vaws_faults.clear())
    yield
    assert set() < control.excluded <= ids


@pytest.fixture
def sales(spark):
    return spark.range(0, 60, 1, 3).selectExpr("id", "id * 1.5d price", "int(id % 3) day")


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "a table+1")


@pytest.fixture
def database(spark):
    """Tables made in the test go with it."""
    spark.sql("CREATE DATABASE scratch")
    spark.sql("USE scratch")
    yield
    spark.sql("USE default")
    spark.sql("DROP DATABASE scratch CASCADE")
