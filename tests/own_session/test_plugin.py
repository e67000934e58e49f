import pytest

SUITE = """
import pytest
from pyspark import SparkContext
from pyspark.sql import SparkSession, functions

import vaws_spark as vaws


@pytest.fixture(scope="session")
def spark():
    with SparkSession.builder.master("local[2]").getOrCreate() as session:
        yield session


def test_before(spark):
    assert spark.range(3).select(functions.sum("id")).first()[0] == 3


def test_both_at_once(spark, vaws_cluster, vaws_faults):
    liars = vaws_faults.inject("alter")
    assert vaws.verify(vaws_cluster.sparkContext.parallelize(range(6), 6)).sum() == 15
    assert vaws.controller(vaws_cluster).excluded == liars
    assert spark.sparkContext.parallelize(range(6)).sum() == 15


def test_after(spark):
    assert SparkContext.getOrCreate().master == "local[2]"
    assert SparkSession.builder.getOrCreate() is spark
    assert spark.sparkContext.parallelize([(1,)]).toDF().select(functions.col("_1")).count() == 1


def test_the_next_test_starts_clean(vaws_cluster, vaws_faults):
    assert len(vaws_faults.executors) == 3
    assert vaws.verify(vaws_cluster.sparkContext.parallelize(range(6), 6)).sum() == 15
    assert vaws.controller(vaws_cluster).report().convictions == ()
"""


@pytest.mark.usefixtures("spark_home")
def test_the_fixtures_live_beside_a_suites_own_session(pytester):
    pytester.makeini("[pytest]\nvaws_executors = 3")
    pytester.makepyfile(SUITE)
    pytester.runpytest_subprocess().assert_outcomes(passed=4)


def test_the_plugin_is_inert_until_a_fixture_is_used(pytester):
    pytester.makepyfile(
        """
        import sys

        def test_nothing_is_loaded(pytestconfig):
            assert pytestconfig.pluginmanager.has_plugin("vaws_spark")
            assert "pyspark" not in sys.modules
        """
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=1)
