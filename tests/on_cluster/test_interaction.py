"""What somebody sees who watches a job, and what Ctrl-C does to it."""

import io
import os
import signal
import sys
import threading
import time

import pytest
from helpers import eventually, note, notes
from pyspark.sql import functions as F

import vaws_spark as vaws


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_the_doctor_tries_pinning_and_exclusion_and_leaves_no_trace(spark, control):
    diagnosis = vaws.doctor(spark)
    levels = {finding.topic: finding.level for finding in diagnosis.findings}
    assert [topic for topic in levels if levels[topic] != "ok"] == ["security"], diagnosis
    assert {"pinning", "exclusion", "libraries", "time zone"} <= levels.keys()
    assert len(control.graph) >= len(control.engine.roster.slots) == 5


def test_the_doctor_notices_an_exclusion_that_does_not_work(spark, control, monkeypatch):
    class Deaf:
        def setExecutor(self, *_):
            pass

    monkeypatch.setattr(control.engine.fleet, "_exclusions", Deaf())
    assert [finding.topic for finding in vaws.doctor(spark).problems] == ["exclusion"]


def test_a_long_stage_shows_its_progress_in_a_terminal(sc, monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    vaws.verify(sc.parallelize([0, 1.3], 2)).map(time.sleep).collect()
    assert "(collect at test_interaction.py" in terminal.getvalue()
    assert "1/2" in terminal.getvalue()


@pytest.mark.parametrize("kind", ["rdd", "join"])
def test_ctrl_c_ends_the_tasks_and_leaves_no_files_and_a_session_that_works(
    spark, sc, tmp_path, caplog, kind
):
    def slow(number):
        note(tmp_path, "started")
        time.sleep(600)

    def interrupt():
        eventually(lambda: notes(tmp_path))
        os.kill(os.getpid(), signal.SIGINT)

    def write(path):
        if kind == "rdd":
            return vaws.verify(sc.parallelize([1], 1)).map(slow).saveAsTextFile(path)
        sides = [spark.range(0, n, 1, 1).select(F.udf(slow)("id").alias("k")) for n in (1, 2)]
        return vaws.verify(sides[0].join(sides[1].hint("merge"), "k")).write.parquet(path)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        write(str(tmp_path / "out"))
    assert eventually(lambda: not sc.statusTracker().getActiveJobsIds())
    assert [path.name for path in tmp_path.iterdir()] == ["notes"]
    assert caplog.text == ""
    assert vaws.verify(sc.parallelize(range(10), 10)).sum() == 45
    assert not any(vaws.controller(spark).engine.roster.running.values())
