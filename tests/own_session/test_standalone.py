"""Failure domains, exclusion and allocation on a standalone cluster."""

import os
import shlex
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from helpers import COUNTS, count_words, eventually, executions, executors_used_by_plain_job, ui
from pyspark.sql import SparkSession
from standalone import HOSTS

import vaws_spark as vaws
from vaws_spark.testing.faults import Faults


@pytest.fixture
def connect(standalone, monkeypatch, own_jvm):
    options = ["--properties-file", str(standalone.properties), "pyspark-shell"]
    for name, value in {**standalone.env, "PYSPARK_SUBMIT_ARGS": shlex.join(options)}.items():
        monkeypatch.setenv(name, value)

    def connect(executors=6, **conf):
        settings = {"spark.executor.cores": 1 if executors == 6 else 2, **conf}
        spark = SparkSession.builder.master(standalone.url).config(map=settings).getOrCreate()
        assert eventually(lambda: len(ui(spark.sparkContext, "executors")) > executors, 180)
        return spark

    return connect


def hosts(sc):
    return {
        e["id"]: e["hostPort"].split(":")[0] for e in ui(sc, "executors") if e["id"] != "driver"
    }


def couples(sc):
    """By the UI's own records, the hosts that ran each partition of a fresh job."""
    assert vaws.verify(sc.parallelize(range(30), 30)).sum() == 435
    sc._jsc.sc().listenerBus().waitUntilEmpty()
    stage = max(stage["stageId"] for stage in ui(sc, "stages"))
    ran_on = defaultdict(list)
    for task in ui(sc, f"stages/{stage}/0/taskList?length=1000"):
        if task["status"] == "SUCCESS":
            ran_on[task["index"]].append(task["host"])
    assert len(ran_on) == 30
    return ran_on.values()


def kill(executor):
    ours = psutil.Process().children(recursive=True)
    commands = {}
    for each in ours:
        with suppress(psutil.NoSuchProcess):  # such as an earlier test's, not yet reaped
            commands[each] = " ".join(each.cmdline())
    (victim,) = [each for each, line in commands.items() if f"--executor-id {executor} " in line]
    victim.kill()


def excluded_in_ui(sc):
    sc._jsc.sc().listenerBus().waitUntilEmpty()
    return {executor["id"] for executor in ui(sc, "executors") if executor["isExcluded"]}


def test_no_couple_shares_a_host_and_a_conviction_covers_the_whole_host_until_pardoned(connect):
    spark = connect(**{"spark.excludeOnFailure.enabled": True})
    sc, control, faults = spark.sparkContext, vaws.controller(spark), Faults(spark)
    assert sorted(hosts(sc).values()) == sorted(HOSTS * 2)
    assert all(len(set(couple)) == len(couple) >= 2 for couple in couples(sc))

    def on_bad_host():
        return {executor for executor, host in hosts(sc).items() if host == HOSTS[1]}

    liar, neighbour = sorted(on_bad_host())
    faults.inject("alter", liar)
    assert count_words(sc) == COUNTS
    assert control.excluded == excluded_in_ui(sc) == {liar, neighbour}

    kill(liar)
    # Spark turns away executors that register from an excluded host.
    logs = Path(os.environ["SPARK_HOME"], "work", sc.applicationId)
    assert eventually(lambda: any("is excluded" in p.read_text() for p in logs.glob("*/stderr")))
    assert on_bad_host() == {neighbour}
    assert executors_used_by_plain_job(sc) == set(hosts(sc)) - {neighbour}

    control.pardon(HOSTS[1])
    assert control.excluded == excluded_in_ui(sc) == set()
    assert eventually(lambda: len(on_bad_host()) == 2)
    assert executors_used_by_plain_job(sc) >= on_bad_host()


def machine_of(host):
    return f"machine-{host[-1]}"


def test_under_a_mapping_a_replacement_on_a_convicted_machine_is_excluded_too(connect):
    spark = connect(
        executors=3,
        **{
            "spark.vaws.failureDomain": f"{__name__}:machine_of",
            "spark.excludeOnFailure.enabled": True,
        },
    )
    sc, control = spark.sparkContext, vaws.controller(spark)
    (liar,) = Faults(spark).inject("alter")
    bad_host = hosts(sc)[liar]
    assert count_words(sc, 6) == COUNTS
    assert control.graph.nodes[machine_of(bad_host)]["verdict"] == "excluded"

    kill(liar)
    assert eventually(lambda: excluded_in_ui(sc) - {liar})
    assert excluded_in_ui(sc) == {e for e, host in hosts(sc).items() if host == bad_host}
    assert not executors_used_by_plain_job(sc) & excluded_in_ui(sc)


def test_a_mapping_joins_hosts_into_one_machine_and_one_machine_is_not_enough(connect):
    spark = connect(
        executors=3,
        **{
            "spark.vaws.failureDomain": f"{HOSTS[0]}=a,{HOSTS[1]}=a",
            "spark.vaws.executorWait": "2s",
        },
    )
    with pytest.raises(vaws.TooFewDomainsError, match=r"needs 2 failure .* cluster has 1 \(a\)"):
        vaws.verify(spark.sparkContext.parallelize([1], 1)).collect()


def test_without_the_exclude_list_verified_jobs_avoid_the_liar_and_one_line_says_so(
    connect, caplog
):
    spark = connect(executors=3, **{"spark.excludeOnFailure.enabled": False})
    sc = spark.sparkContext
    (liar,) = Faults(spark).inject("drop")
    assert count_words(sc, 6) == COUNTS
    assert vaws.controller(spark).excluded == {liar}
    assert all(hosts(sc)[liar] not in couple for couple in couples(sc))
    assert caplog.text.count("spark.excludeOnFailure.enabled=true") == 1


def test_dynamic_allocation_adds_a_witness_and_keeps_only_executors_with_blocks(connect):
    prefix = "spark.dynamicAllocation."
    spark = connect(0, **{f"{prefix}enabled": True, f"{prefix}executorIdleTimeout": "4s"})
    sc, control = spark.sparkContext, vaws.controller(spark)
    numbers = vaws.verify(sc.parallelize(range(10), 1)).cache()
    assert numbers.sum() == 45  # one task, for which Spark would start one executor
    assert eventually(lambda: len(hosts(sc)) == 1)
    time.sleep(6)
    assert (len(hosts(sc)), before := executions(control)) == (1, 4)
    assert numbers.max() == 9
    assert executions(control) == before + 2  # the cache was not computed again
    numbers.unpersist()
    assert eventually(lambda: not hosts(sc))


def test_speculation_adds_no_replica_and_the_ui_says_what_each_job_is(connect):
    prefix = "spark.speculation"
    eager = {prefix: True, f"{prefix}.quantile": 0.1, f"{prefix}.efficiency.enabled": False}
    spark = connect(executors=3, **eager)
    sc = spark.sparkContext
    pauses = sc.parallelize([0] * 5 + [3], 6).map(time.sleep)
    sc.setJobDescription("nightly")
    assert vaws.verify(pauses).count() == 6
    assert executions(vaws.controller(spark)) == 12
    sc.setJobDescription(None)
    pauses.count()
    sc._jsc.sc().listenerBus().waitUntilEmpty()
    speculated = [
        any(task["speculative"] for task in ui(sc, f"stages/{stage}/0/taskList"))
        for stage in (0, 1)
    ]
    assert speculated == [False, True]
    described = ui(sc, "jobs/0")["description"]
    assert described.startswith("nightly | verified stage 1 (count at test_standalone.py")
    assert "attempt 0 is the primary replica" in described
