"""Windows in processes of their own: the command, the demo, and real kills."""

import json
import signal
import subprocess
import sys
from pathlib import Path

from deltalake import DeltaTable

VAWS = Path(sys.executable).with_name("vaws")

PROGRAM = """
import os, signal, sys
import pyarrow as pa
import vaws_spark as vaws
from vaws_spark.windows.store import Store

home, victim = sys.argv[1:]
commit = Store._try

def commit_and_die(store, actions, markers):
    won = commit(store, actions, markers)
    if actions and store.path.name == victim:
        os.kill(os.getpid(), signal.SIGKILL)
    return won

Store._try = commit_and_die
with vaws.local_cluster(2) as spark:
    table = vaws.WindowTable(spark, f"{home}/table", "2m", "1m")
    table.ingest(pa.table({"time": [0, 60, None]}), "first")
    table.ingest(pa.table({"time": [61]}), "second")
    table.run(lambda events: events.groupBy().count(), f"{home}/results")
"""


def stored(path):
    return DeltaTable(path).to_pyarrow_dataset().to_table()


def test_sigkill_in_the_ingest_and_in_the_runner_loses_and_repeats_nothing(tmp_path):
    for victim, code in ("events", -signal.SIGKILL), ("results", -signal.SIGKILL), ("nobody", 0):
        program = subprocess.run([sys.executable, "-c", PROGRAM, tmp_path, victim], check=False)
        assert program.returncode == code
    assert stored(tmp_path / "results").sort_by("window_start")["count"].to_pylist() == [1, 3, 2]
    tables = "table/events", "table/rejects", "results/_metrics"
    assert [len(stored(tmp_path / name)) for name in tables] == [3, 1, 3]


def test_the_command_prints_an_object_for_each_incident(tmp_path):
    probes = "".join(f"2026-01-01 12:00:{n:02};192.0.2.1;{n}\n" for n in range(1, 31))
    (log := tmp_path / "flows.csv").write_text(f"When;Source;Port\n{probes}never;192.0.2.1;1\n")
    options = ["--threshold", "20", "--json", "--column", "time=When"]
    done = subprocess.run(
        [VAWS, "detect", "port-scan", log, *options], capture_output=True, text=True, check=True
    )
    (incident,) = map(json.loads, done.stdout.splitlines())
    assert (incident["source"], incident["peak"]) == ("192.0.2.1", 30)
    assert "Rejected: 1" in done.stderr
    assert "flows.csv, line 32" in done.stderr


def test_the_demo_finds_the_scan_and_excludes_whoever_hid_it():
    output = subprocess.check_output([VAWS, "demo", "windows"], text=True)
    assert "203.0.113.66  120 " in output
    assert output.endswith("Excluded: executor 1.\n")
