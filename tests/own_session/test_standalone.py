"""Three hosts on the loopback range, with two executors each. Only the driver has the package."""

import os
import socket
import subprocess
import sys
import sysconfig
import venv
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import COUNTS, WORDS, count_words, eventually, executors_used_by_plain_job, ui
from pyspark.sql import SparkSession

import vaws_spark as vaws
from vaws_spark.cluster.runtime import spark_environment
from vaws_spark.testing.faults import Faults

ROOT = Path(__file__).parents[2]
HOSTS = ["127.0.0.2", "127.0.0.3", "127.0.0.4"]
QUICK = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def end(process):
    for each in [*psutil.Process(process.pid).children(recursive=True), process]:
        each.kill()
    process.wait()


@pytest.fixture(scope="module")
def standalone(tmp_path_factory):
    """The master's URL, and the environment of a client."""
    home = tmp_path_factory.mktemp("standalone")
    (home / "python").symlink_to(Path(sysconfig.get_path("purelib"), "pyspark", "python"))
    venv.create(home / "bare", symlinks=True)
    env = {**os.environ, **spark_environment(home), "PYSPARK_PYTHON": str(home / "bare/bin/python")}
    env["SPARK_DAEMON_JAVA_OPTS"] = QUICK
    port = free_port()
    url = f"spark://127.0.0.1:{port}"
    with ExitStack() as stack:

        def start(role, host, *arguments):
            command = [home / "bin/spark-class", f"org.apache.spark.deploy.{role}", "--host", host]
            log = stack.enter_context((home / f"{host}.log").open("w"))
            process = subprocess.Popen(
                [*command, "--webui-port", "0", *arguments],
                env={**env, "SPARK_LOCAL_IP": host, "SPARK_LOCAL_HOSTNAME": host},
                stdout=log,
                stderr=log,
            )
            stack.callback(end, process)

        start("master.Master", "127.0.0.1", "--port", str(port))
        assert eventually(lambda: "ALIVE" in (home / "127.0.0.1.log").read_text())
        for host in HOSTS:
            start("worker.Worker", host, "--cores", "2", "--memory", "4g", url)
        assert eventually(
            lambda: (home / "127.0.0.1.log").read_text().count("Registering worker") == 3
        )
        yield url, env


@pytest.fixture
def connect(standalone, monkeypatch, own_jvm):
    url, env = standalone
    for name, value in env.items():
        monkeypatch.setenv(name, value)

    def connect(executors=6, **conf):
        builder = SparkSession.builder.master(url).config(
            map={
                "spark.executor.cores": 6 // executors,
                "spark.executor.extraJavaOptions": QUICK,
                "spark.driver.extraJavaOptions": QUICK,
                "spark.ui.port": 0,
                "spark.ui.showConsoleProgress": False,
                **conf,
            }
        )
        spark = builder.getOrCreate()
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
    spark = connect(executors=3)
    sc = spark.sparkContext
    (liar,) = Faults(spark).inject("drop")
    assert count_words(sc, 6) == COUNTS
    assert vaws.controller(spark).excluded == {liar}
    assert all(hosts(sc)[liar] not in couple for couple in couples(sc))
    assert caplog.text.count("spark.excludeOnFailure.enabled=true") == 1


def test_the_word_count_job_runs_under_spark_submit(standalone, tmp_path):
    url, env = standalone
    (tmp_path / "words.txt").write_text(" \n".join(WORDS))
    submit = [Path(env["SPARK_HOME"], "bin/spark-submit"), "--master", url]
    options = ["--properties-file", ROOT / "conf/vaws.properties", "--total-executor-cores", "2"]
    job = [ROOT / "jobs/wordcount.py", tmp_path / "words.txt", tmp_path / "counts", "--top", "1"]
    done = subprocess.run([*submit, *options, *job], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    word, count = min(COUNTS.items(), key=lambda pair: (-pair[1], pair[0]))
    assert done.stdout.startswith(f"{word}\t{count}\n\nvaws-spark (enforce)")
    lines = [
        line for part in tmp_path.glob("counts/part-*") for line in part.read_text().splitlines()
    ]
    assert sorted(lines) == sorted(f"{word}\t{count}" for word, count in COUNTS.items())
    bare = subprocess.run(
        [env["PYSPARK_PYTHON"], "-I", "-c", "import vaws_spark"], capture_output=True
    )
    assert bare.returncode != 0
    assert env["PYSPARK_DRIVER_PYTHON"] == sys.executable


def test_the_sql_job_runs_under_spark_submit(standalone, tmp_path):
    url, env = standalone
    pq.write_table(pa.table({"word": WORDS}), tmp_path / "words.parquet")
    (tmp_path / "query.sql").write_text(
        "-- it's a script; with two queries\n"
        "CREATE TEMPORARY VIEW counts AS SELECT word, count(*) n FROM words GROUP BY word;\n"
        "SELECT concat(sum(n), ';') total FROM counts;\nFROM counts; /* the end; */"
    )
    submit = [Path(env["SPARK_HOME"], "bin/spark-submit"), "--master", url]
    options = ["--properties-file", ROOT / "conf/vaws.properties", "--total-executor-cores", "2"]
    job = [ROOT / "jobs/sql.py", tmp_path / "query.sql", f"words={tmp_path}/words.parquet"]
    command = [*submit, *options, *job, "--output", tmp_path / "counts"]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert f"|{len(WORDS)};|" in done.stdout
    assert (
        dict(zip(*pq.read_table(tmp_path / "counts").to_pydict().values(), strict=True)) == COUNTS
    )


def test_the_brute_force_job_runs_under_spark_submit(standalone, tmp_path):
    url, env = standalone
    failure = "Jan  1 10:00:00 gate sshd[1]: Failed password for root from 192.0.2.7 port 40 ssh2\n"
    (tmp_path / "auth.log").write_text(failure * 21)
    submit = [Path(env["SPARK_HOME"], "bin/spark-submit"), "--master", url]
    options = ["--properties-file", ROOT / "conf/vaws.properties", "--total-executor-cores", "2"]
    job = [ROOT / "jobs/brute_force.py", tmp_path / "auth.log", "--out", tmp_path / "out"]
    done = subprocess.run([*submit, *options, *job], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    assert done.stdout.splitlines()[1].split()[:2] == ["192.0.2.7", "21"]
