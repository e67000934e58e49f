import os
import subprocess
import sys
from pathlib import Path

import psutil
import pyspark
import pytest
from helpers import eventually

PROGRAM = """
import os, sys
import vaws_spark as vaws
from pyspark.sql import SparkSession

environment = dict(os.environ)
spark = vaws.local_cluster(executors=2)
assert len(spark.sparkContext._jsc.sc().statusTracker().getExecutorInfos()) == 3
assert spark is vaws.local_cluster(executors=2) is SparkSession.builder.getOrCreate()
assert vaws.verify(spark.sparkContext.parallelize(range(4), 2)).distinct().sum() == 6
assert "SPARK_HOME" in environment or "SPARK_HOME" not in os.environ
print("ready", flush=True)
if sys.stdin.readline() == "stop\\n":
    spark.stop()
    print("stopped", flush=True)
    sys.stdin.readline()
"""


def alive(processes):
    return [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.parametrize("ending", ["stop", "exit", "killed"])
def test_a_local_cluster_is_quiet_ready_and_leaves_nothing_behind(tmp_path, ending):
    installed = set(Path(pyspark.__file__).parent.iterdir())
    with subprocess.Popen(
        [sys.executable, "-c", PROGRAM],
        cwd=tmp_path,
        env={**os.environ, "TMPDIR": str(tmp_path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        bufsize=1,
    ) as program:
        assert program.stdout.readline() == "ready\n"
        processes = psutil.Process(program.pid).children(recursive=True)
        assert sum(process.name() == "java" for process in processes) == 3
        if ending == "killed":
            program.kill()
            eventually(lambda: not alive(processes) and not any(tmp_path.iterdir()))
        elif ending == "stop":
            program.stdin.write("stop\n")
            assert program.stdout.readline() == "stopped\n"
        else:
            assert program.communicate("exit\n") == ("", None)
        assert alive(processes) == []
        assert list(tmp_path.iterdir()) == []
    assert set(Path(pyspark.__file__).parent.iterdir()) == installed
