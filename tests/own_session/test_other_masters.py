import random
import subprocess
import sys
from types import SimpleNamespace

import pytest
from examples import ROOT
from helpers import COUNTS, count_words, executions
from pyspark.sql import SparkSession

import vaws_spark as vaws
from vaws_spark.cluster.fleet import Fleet


@pytest.mark.usefixtures("spark_home", "own_jvm")
def test_a_local_master_runs_jobs_twice_as_a_determinism_check():
    spark = SparkSession.builder.master("local[*]").config("spark.ui.enabled", False).getOrCreate()
    sc, control = spark.sparkContext, vaws.controller(spark)
    assert count_words(sc, 4) == COUNTS
    assert executions(control) == 16
    assert "There was one trusted process" in str(control.report())

    numbers = vaws.verify(sc.parallelize(range(50), 1))
    assert numbers.map(lambda _: set(random.sample([0, 8], 2))).collect() == [{0, 8}] * 50
    with pytest.raises(vaws.NondeterministicJobError, match=r"unexpected: 0\."):
        numbers.map(lambda _: random.random()).collect()
    assert control.excluded == set()

    with pytest.raises(vaws.ClusterError, match="already running on local"):
        vaws.local_cluster()
    spark.stop()
    assert "one trusted process" in str(control.report())
    with pytest.raises(vaws.ClusterError, match="has been stopped"):
        numbers.collect()


@pytest.mark.usefixtures("spark_home")
def test_spark_connect_gets_a_clear_error():
    program = """
import vaws_spark as vaws
from pyspark.sql import SparkSession

spark = SparkSession.builder.remote("local[1]").getOrCreate()
for call in (lambda: vaws.controller(spark), lambda: vaws.verify(spark.range(3))):
    try:
        call()
    except vaws.ClusterError as error:
        print(error)
spark.stop()
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.count("Spark Connect gives no access") == 2


@pytest.mark.usefixtures("spark_home")
def test_an_unchanged_script_is_stopped_when_it_opens_a_connect_session(tmp_path):
    (script := tmp_path / "etl.py").write_text(
        "from pyspark.sql import SparkSession\n"
        "SparkSession.builder.remote('local[1]').getOrCreate()\n"
        "print('went on')\n"
    )
    command = [sys.executable, ROOT / "jobs/run.py", script]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (1, "")
    assert "Spark Connect gives no access" in done.stderr


def test_kubernetes_requires_a_mapping():
    bridge = SimpleNamespace(sc=SimpleNamespace(master="k8s://127.0.0.1"))
    with pytest.raises(vaws.ConfigurationError, match="On Kubernetes a host is a pod"):
        Fleet(bridge, None)
