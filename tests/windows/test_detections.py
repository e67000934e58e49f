import gzip
from queue import Queue

import pytest

import vaws_spark as vaws
from vaws_spark import detect

NOON = 1_767_268_800


def flows(*probes):
    lines = (
        f"{NOON + second},{source},198.51.100.{port % 3},{port}\n"
        for second, source, port in probes
    )
    return "".join(lines)


SCAN = [(30 * n, "192.0.2.1", n) for n in range(1, 13)]
NOISE = [(30 * n, "192.0.2.2", 80 + n % 5) for n in range(13)]


def test_a_scan_is_one_incident_and_a_second_run_adds_only_what_is_new(spark, tmp_path):
    (log := tmp_path / "flows.csv").write_text("ts,src,dst,dport\n" + flows(*NOISE, *SCAN[:8]))
    detector = detect.port_scans(5)
    (first,) = detector.find(spark, log, out=tmp_path / "out").incidents
    assert (first.source, first.peak) == ("192.0.2.1", 8)
    rotated = tmp_path / "flows.csv.1.gz"
    rotated.write_bytes(gzip.compress(f"{log.read_text()}{flows(*SCAN[8:])}soon,a,b,1\n".encode()))
    found = detector.find(spark, [rotated], out=tmp_path / "out")
    assert [(each.id, each.peak) for each in found.incidents] == [(first.id, 12)]
    assert (found.events, found.status.rejected) == (25, {"no time": 1})
    assert found.problems[0].startswith("flows.csv.1.gz, line 27")


def test_hosts_can_be_counted_instead(spark, tmp_path):
    (log := tmp_path / "flows.csv").write_text("ts,src,dst,dport\n" + flows(*SCAN, NOISE[0]))
    found = detect.port_scans(2, count="hosts").find(spark, log)
    assert [(each.source, each.peak) for each in found.incidents] == [("192.0.2.1", 3)]


def test_brute_force_counts_repeated_messages(spark, tmp_path):
    failure = "Failed password for root from 192.0.2.7 port 4000 ssh2"
    (log := tmp_path / "auth.log").write_text(
        f"Jan  1 10:00:00 gate sshd[1]: {failure}\n"
        f"Jan  1 10:09:59 gate sshd[1]: message repeated 4 times: [ {failure}]\n"
        f"Jan  1 10:10:00 gate sshd[1]: {failure}\n"
    )
    (incident,) = detect.brute_force(4).find(spark, log, year=2026).incidents
    assert (incident.peak, incident.windows, incident.start.isoformat()[:16]) == (
        5,
        10,
        "2026-01-01T10:00",
    )


def test_an_empty_log_has_no_incidents(spark, tmp_path):
    (log := tmp_path / "auth.log").touch()
    assert detect.brute_force().find(spark, log).incidents == []


def test_a_dataframe_names_its_columns(spark):
    events = spark.createDataFrame(SCAN, "at long, who string, port int")
    with pytest.raises(vaws.ConfigurationError, match="no column time"):
        detect.port_scans(5).find(spark, events)
    found = detect.port_scans(5).find(spark, events, columns={"time": "at", "source": "who"})
    assert [each.peak for each in found.incidents] == [12]


def test_a_stream_that_goes_quiet_still_raises_its_incident(spark, tmp_path):
    (inbox := tmp_path / "inbox").mkdir()
    (inbox / "1.csv").write_text(flows(*((n, "192.0.2.1", n) for n in range(9))))
    stream = spark.readStream.csv(str(inbox), "time long, source string, host string, port int")
    heard = Queue()
    watch = detect.port_scans(5).watch(stream, tmp_path / "out", on_incident=heard.put, quiet="1s")
    try:
        incident = heard.get(timeout=120)
    finally:
        watch.stop()
    assert (incident.peak, incident.windows) == (9, 10)
    assert watch.incidents() == [incident]
