"""Shared by tests, and imported by their executors."""

import json
import os
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import contextmanager
from operator import add
from pathlib import Path
from urllib.request import ProxyHandler, build_opener
from uuid import uuid4

import pyspark

import vaws_spark as vaws
from vaws_spark.audit import events
from vaws_spark.cluster.runtime import spark_environment

WORDS = [f"w{n * n % 211}" for n in range(4000)]
COUNTS = Counter(WORDS)


def me():
    """The id of the executor that this runs on."""
    return Path.cwd().name


def spark_before(release):
    return pyspark.__version__ < release


def count_words(sc, partitions=20):
    pairs = vaws.verify(sc.parallelize(WORDS, partitions)).map(lambda word: (word, 1))
    return pairs.reduceByKey(add, partitions).collectAsMap()


def executors_used_by_plain_job(sc):
    def where(_):
        time.sleep(0.3)  # long enough for a slot that is still being cleared to get a task too
        return Path.cwd().name

    return set(sc.parallelize(range(18), 18).map(where).collect())


def executions(control):
    return sum(row.executions for row in control.report().executors)


def rows(frame):
    """A DataFrame's rows as a multiset, with NaN equal to itself."""
    return sorted(map(repr, frame.collect()))


@contextmanager
def only_verified_jobs(sc):
    """Fail if the block runs a plain Spark job, or none at all. It then holds the stages' names."""
    group, tracker, names = str(uuid4()), sc.statusTracker(), []
    sc.setJobGroup(group, "")
    try:
        yield names
    finally:
        sc._jsc.clearJobGroup()
    sc._jsc.sc().listenerBus().waitUntilEmpty()
    jobs = map(tracker.getJobInfo, tracker.getJobIdsForGroup(group))
    names += [tracker.getStageInfo(stage).name for job in jobs for stage in job.stageIds]
    assert names
    assert [name for name in names if not name.startswith("verified ")] == []


def is_first(directory, name="first"):
    """True for exactly one caller among all processes."""
    try:
        os.mkdir(Path(directory, name))
    except FileExistsError:
        return False
    return True


def note(directory, text):
    with Path(directory, "notes").open("a") as file:
        file.write(f"{text}\n")


def notes(directory):
    path = Path(directory, "notes")
    return path.read_text().splitlines() if path.exists() else []


def eventually(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def ui(sc, resource):
    """Ask the REST API behind the Spark UI."""
    port = sc.uiWebUrl.rsplit(":", 1)[1]
    url = f"http://127.0.0.1:{port}/api/v1/applications/{sc.applicationId}/{resource}"
    with build_opener(ProxyHandler({})).open(url) as response:
        return json.load(response)


def fetch_jars(coordinates, directory, *options):
    """A class path, from Maven. By default Ivy trusts a local cache that lacks the jars."""
    (settings := directory / "ivy.xml").write_text(
        '<ivysettings><settings defaultResolver="central"/>'
        '<resolvers><ibiblio name="central" m2compatible="true"/></resolvers></ivysettings>'
    )
    listing, (ivy,) = directory / "classpath", Path(pyspark.__file__).parent.glob("jars/ivy-*")
    command = [java(directory), "-jar", ivy, "-settings", settings, "-cachepath", listing]
    command += ["-confs", "default", "-dependency", *coordinates.split(":"), *options]
    if subprocess.run(command, capture_output=True).returncode:
        import pytest  # not at the top, since bare executors import this module

        pytest.skip(f"{coordinates} could not be fetched")
    return listing.read_text().strip()


def java(directory):
    home = spark_environment(Path(tempfile.mkdtemp(dir=directory))).get("JAVA_HOME")
    home = home or os.environ.get("JAVA_HOME")
    return f"{home}/bin/java" if home else "java"


def cluster_with_jar(coordinates, executors, directory, conf):
    fetch_jars(coordinates, directory)
    packages = {"spark.jars.ivySettings": directory / "ivy.xml", "spark.jars.packages": coordinates}
    return vaws.local_cluster(executors, {**packages, **conf})


def contents(directory):
    """Every file below a directory, with its bytes."""
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


HOSTILE = "<img src=x onerror=alert(1)>\x1b[2J"


def history():
    """The events of an application with two collusive groups and a loner."""
    honest = "good-1", "good-2"
    found = [
        events.Settled("stage 1", 7, 2),
        *(events.Executed(name, name, True, 9) for name in (*honest, "b")),
        events.Released("job 1", {"stage 1": {frozenset(["b", "good-1"]): 5, frozenset("b"): 2}}),
    ]
    for partition, liars in enumerate([(HOSTILE, "b"), ("c", "d"), ("e",)]):
        sides = events.Side(honest, False), events.Side(liars, True)
        found.append(events.Disputed("stage 2", partition, sides, frozenset(honest + liars)))
        difference = events.Difference(3, 4, (HOSTILE,))
        for liar in liars:
            found.append(events.Conviction(liar, "stage 2", partition, honest, 24, difference))
    return found
