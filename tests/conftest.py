import pytest
from hypothesis import settings

import vaws_spark as vaws

pytest_plugins = ["pytester"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def sc(vaws_cluster):
    return vaws_cluster.sparkContext


@pytest.fixture
def control(vaws_cluster):
    return vaws.controller(vaws_cluster)
