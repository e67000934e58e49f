"""The docs' spark-submit commands, against a hardened cluster whose workers lack our package."""

import json
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pyspark
import pytest
from examples import GUESSER, PROBES, ROOT, SCANNER, commands, fill
from helpers import COUNTS, WORDS, eventually, fetch_jars, java
from standalone import free_port, running

SUBMITS = {
    next(w for w in words if w.startswith("jobs/")): words for words in commands("spark-submit")
}


@pytest.fixture
def prepare(standalone, tmp_path):
    """A command's words, and the options to run them with."""
    fill(tmp_path)
    swaps = {
        "spark://HOST:7077": standalone.url,
        "conf/standalone.properties": str(standalone.properties),
        "spark-submit": f"{standalone.env['SPARK_HOME']}/bin/spark-submit",
        "vaws": str(Path(sys.executable).with_name("vaws")),
    }

    def prepare(words, **more):
        command = [{**swaps, **more}.get(w, w.replace("/data/", f"{tmp_path}/")) for w in words]
        return command, {"cwd": tmp_path, "env": standalone.env, "text": True}

    return prepare


@pytest.fixture
def submit(prepare):
    def submit(words, code=0, **swaps):
        command, options = prepare(words, **swaps)
        done = subprocess.run(command, capture_output=True, **options)
        assert done.returncode == code, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    return submit


def test_the_docs_submit_every_job_and_the_workers_lack_the_package(standalone):
    assert SUBMITS.keys() == {f"jobs/{path.name}" for path in ROOT.glob("jobs/*.py")}
    command = [standalone.env["PYSPARK_PYTHON"], "-I", "-c", "import vaws_spark"]
    assert b"No module" in subprocess.run(command, capture_output=True).stderr


def test_word_count(submit, tmp_path):
    assert "vaws-spark (enforce)" in submit(SUBMITS["jobs/wordcount.py"])
    text = "".join(part.read_text() for part in tmp_path.glob("counts/part-*"))
    assert sorted(text.splitlines()) == sorted(f"{word}\t{n}" for word, n in COUNTS.items())


def test_sql(submit, tmp_path):
    assert f"|{len(WORDS)};|" in submit(SUBMITS["jobs/sql.py"])
    columns = pq.read_table(tmp_path / "report").to_pydict().values()
    assert dict(zip(*columns, strict=True)) == COUNTS


def test_an_unchanged_script(submit, tmp_path):
    output = submit(SUBMITS["jobs/run.py"])
    assert f"kept {len(WORDS)}\n" in output
    assert "executions on 3 executors (2." in output
    assert "(parquet at etl.py:6, to infer a schema" in output
    assert len(pq.read_table(tmp_path / "totals")) == len(COUNTS)


def test_the_local_properties_need_no_cluster(submit):
    words = ["spark-submit", "--properties-file", "conf/local.properties", "jobs/wordcount.py"]
    assert "on 3 executors" in submit([*words, "/data/books"])


@pytest.mark.parametrize(
    ("job", "found"),
    [
        ("port_scan", [SCANNER, "120"]),
        ("brute_force", [GUESSER, "21"]),
        ("detect", [SCANNER, "2026-01-01"]),
    ],
)
def test_detections(submit, job, found):
    assert submit(SUBMITS[f"jobs/{job}.py"]).splitlines()[1].split()[:2] == found


@pytest.mark.parametrize(
    "words",
    [SUBMITS["jobs/doctor.py"], *(words for words in commands("vaws") if "--master" in words)],
    ids=["job", "command"],
)
def test_the_doctor_finds_the_host_in_another_time_zone(submit, words):
    findings = json.loads(submit([*words, "--json"], code=1))
    levels = {each["topic"]: each["level"] for each in findings}
    assert {topic: levels[topic] for topic in levels if levels[topic] != "ok"} == {
        "time zone": "problem"
    }
    assert {"pinning", "exclusion", "security"} <= levels.keys()


def test_a_client_without_the_secret_is_turned_away(standalone, tmp_path):
    log = Path(standalone.env["SPARK_HOME"], "127.0.0.1.log")
    seen = len(log.read_text())
    command = [Path(sys.executable).with_name("vaws"), "doctor", "--master", standalone.url]
    with running(command, tmp_path / "log", env=standalone.env):
        assert eventually(lambda: "got disassociated" in log.read_text()[seen:])
    assert "Registered app" not in log.read_text()[seen:]


@pytest.fixture
def broker(tmp_path):
    """The address of a Kafka broker whose topic `flows` has a scan, and then later events."""
    kafka = [java(tmp_path), "-cp", fetch_jars("org.apache.kafka:kafka_2.13:3.9.1", tmp_path)]
    address, controller = (f"127.0.0.1:{free_port()}" for _ in range(2))
    (settings := tmp_path / "kafka.properties").write_text(
        f"process.roles=broker,controller\nnode.id=1\ncontroller.quorum.voters=1@{controller}\n"
        f"listeners=PLAINTEXT://{address},CONTROLLER://{controller}\nlog.dirs={tmp_path}/kafka\n"
        "controller.listener.names=CONTROLLER\noffsets.topic.replication.factor=1\n"
    )
    storage = ["kafka.tools.StorageTool", "format", "-t", "A" * 21 + "g", "-c", settings]
    subprocess.run([*kafka, *storage], check=True, capture_output=True)
    with running([*kafka, "kafka.Kafka", settings], tmp_path / "kafka.log"):
        events = [
            {**each, "time": f"2026-01-01T12:{n // 60:02}:{n % 60:02}Z"}
            for n, each in enumerate(PROBES * 2)
        ]
        producer = [
            "kafka.tools.ConsoleProducer",
            "--bootstrap-server",
            address,
            "--topic",
            "flows",
        ]
        lines = "\n".join(map(json.dumps, events)).encode()
        subprocess.run([*kafka, *producer], input=lines, check=True, capture_output=True)
        yield address


def test_scans_from_kafka(prepare, broker, tmp_path):
    words = SUBMITS["jobs/kafka_scans.py"]
    package = f"org.apache.spark:spark-sql-kafka-0-10_2.13:{pyspark.__version__}"
    ivy = ["--conf", f"spark.jars.ivySettings={tmp_path}/ivy.xml"]
    swaps = {"BROKER:9092": broker, words[words.index("--packages") + 1]: package}
    command, options = prepare([words[0], *ivy, *words[1:]], **swaps)
    with running(command, log := tmp_path / "job.log", **options) as job:
        eventually(lambda: "peak=120" in log.read_text() or job.poll() is not None, 300)
    assert f"source='{SCANNER}', peak=120" in log.read_text(), log.read_text()[-3000:]
