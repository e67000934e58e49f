import json
import random
from collections import Counter
from contextlib import nullcontext

import numpy as np
import pyarrow as pa
import pytest
from helpers import only_verified_jobs, rows
from pyspark.sql import functions as F
from traffic import at, expected, totals
from typer.testing import CliRunner

import vaws_spark as vaws
from vaws_spark import detect, windows
from vaws_spark.cli.main import app
from vaws_spark.sketches import BloomFilter, CountingBloomFilter, FilterGroup, heavy_flows

NOON = 1_767_268_800
KEYS = "int(nullif(id % 700, 5)) number", "repeat('é', int(id % 40)) || id text", "id % 3 day"


@pytest.fixture
def command(spark, monkeypatch):
    monkeypatch.setattr("vaws_spark.cli.sessions.session", lambda _: nullcontext(spark))

    def command(*words):
        done = CliRunner().invoke(app, ["detect", *map(str, words), "--json"])
        assert done.exit_code == 0, done.output
        return [json.loads(line) for line in done.stdout.splitlines()]

    return command


def log(path, *events):
    lines = (",".join(map(str, [NOON + second, *rest])) + "\n" for second, *rest in events)
    path.write_text(
        ",".join(["ts", "src", "dst", "bytes"][: len(events[0])]) + "\n" + "".join(lines)
    )
    return path


@pytest.mark.usefixtures("liars")
def test_sketches_built_beside_liars_have_the_bytes_of_local_ones(spark):
    plain = spark.range(0, 3000, 1, 8).selectExpr(*KEYS)
    frame, local = vaws.verify(plain), plain.toArrow()
    for kind, name in (BloomFilter, "text"), (CountingBloomFilter, "number"):
        with only_verified_jobs(spark.sparkContext):
            built = kind(capacity=9).add(local[name][:9]).add(frame.select(name))
        assert built.to_bytes() == kind(capacity=9).add(local[name][:9]).add(local[name]).to_bytes()
    group = FilterGroup()
    for day in range(3):
        group.add(day, local.filter(pa.compute.equal(local["day"], day))["number"])
    assert FilterGroup().add_all(frame, "day", "number").to_bytes() == group.to_bytes()


def test_a_dataframe_is_filtered_as_a_column_is_and_nulls_go_nowhere(spark):
    plain = spark.range(0, 2000, 1, 2).selectExpr(*KEYS)
    # Over a megabyte, so that Spark broadcasts it, and folded until it errs.
    sketch = BloomFilter(0.1).add(range(0, 700, 2)).add(np.arange(10**3, 4 * 10**6))
    sketch.fold()
    numbers = plain.toArrow()["number"]
    found = sketch.contains(numbers)
    assert 1000 < found.true_count < 1990
    for frame, invert in (vaws.verify(plain), False), (plain, True):
        wanted = numbers.filter(pa.compute.invert(found) if invert else found)
        assert sketch.filter(frame, "number", invert=invert).toArrow()["number"] == wanted


def test_a_column_that_cannot_match_is_refused(spark):
    frame, sketch = (
        spark.range(3).selectExpr("string(id) text", "id / 2 half"),
        BloomFilter().add(1),
    )
    for name, message in ("text", "only integers"), ("half", "is double"), ("x", "no column"):
        with pytest.raises(vaws.SketchError, match=message):
            sketch.filter(frame, name)
    with pytest.raises(vaws.SketchError, match="Select one column"):
        sketch.add(frame)


def test_heavy_flows_are_exact_though_spread_over_partitions(spark):
    flow = "CASE WHEN id % 20 < 2 THEN id % 20 WHEN id % 20 < 4 THEN NULL ELSE id END flow"
    packets = spark.range(0, 4000, 1, 7).selectExpr(
        flow, "10 + int(id = 0) size", "id div 2000 day"
    )
    found = heavy_flows(vaws.verify(packets), "flow", "size", 0.05, per="day").collect()
    assert Counter(row[:3] for row in found) == Counter(
        [(0, 0, 1001), (0, None, 2000), (1, None, 2000)]
    )


def test_windows_computed_together_equal_sparks_own(spark, tmp_path):
    table, batches = vaws.WindowTable(spark, tmp_path / "t", "4m", "1m"), [at(-1, 0, 2, 30), at(1)]
    for number, batch in enumerate(batches):
        table.ingest(batch, str(number))
        runner = table.run(windows.Together(totals), tmp_path / "results", roll=False)
    assert runner.status.revised == 4
    assert rows(runner.results()) == expected(spark, batches)
    with pytest.raises(vaws.ConfigurationError, match="Group by that column"):
        table.run(windows.Together(lambda events, _: totals(events)), tmp_path / "mixed")


@pytest.mark.usefixtures("liars")
def test_heavy_flows_in_a_log_equal_a_plain_count(command, tmp_path):
    dice = random.Random(7)
    hosts = [f"10.0.0.{n}" for n in range(60)]
    events = [
        (dice.randrange(900), *dice.choices(hosts, [0.6**n for n in range(60)], k=2), size)
        for size in dice.choices(range(1500), k=3000)
    ]
    heavy = {}
    for start in range(-240, 900, 60):
        sums = Counter()
        for second, *flow, size in events:
            sums[tuple(flow)] += size * (start <= second < start + 300)
        for flow, size in sums.items():
            if size > 0.04 * sums.total():
                heavy.setdefault(flow, []).append(size)
    found = command("heavy-flows", log(tmp_path / "flows.csv", *events), "--window", "5m")
    assert len(heavy) > 5
    for flow, sizes in heavy.items():
        own = [each for each in found if (each["source"], each["destination"]) == flow]
        assert max(each["peak"] for each in own) == max(sizes)
        assert sum(each["windows"] for each in own) == len(sizes)
    assert {(each["source"], each["destination"]) for each in found} == heavy.keys()


def test_new_sources_are_reported_once_across_runs(command, tmp_path):
    monday = log(tmp_path / "1.csv", (700, "b"), (5, "a"), (1, "a"), (800, "a"))
    tuesday, history = log(tmp_path / "2.csv", (9000, "a"), (9001, "c")), tmp_path / "seen"
    found = command("new-sources", monday, "--history", history)
    assert [(f["source"], f["first_seen"][11:19], f["end"][11:16], f["events"]) for f in found] == [
        ("a", "12:00:01", "12:10", 2),
        ("b", "12:11:40", "12:20", 1),
    ]
    assert [f["source"] for f in command("new-sources", tuesday, "--history", history)] == ["c"]
    assert BloomFilter.load(history).count == 3


def test_common_sources_count_a_window_once_though_two_runs_share_it(command, tmp_path):
    first = log(tmp_path / "1.csv", (0, "a"), (1, "b"), (600, "a"), (601, "a"))
    second = log(tmp_path / "2.csv", (602, "a"), (603, "b"), (1200, "a"), (1201, "c"))

    def counts(*words):
        return [(f["source"], f["count"], f["out_of"]) for f in command("common-sources", *words)]

    assert counts(first, "--history", tmp_path / "sets") == [("a", 2, 2)]
    assert counts(second, "--history", tmp_path / "sets") == [("a", 3, 3), ("b", 2, 3)]
    assert counts(first, second, "--per", "log") == [("a", 2, 2), ("b", 2, 2)]
    with pytest.raises(vaws.ConfigurationError, match="cannot be counted with a log"):
        detect.common_sources(per="log").find(None, [], history=FilterGroup.load(tmp_path / "sets"))


def test_a_negative_size_in_a_dataframe_is_rejected(spark):
    events = spark.createDataFrame([(1, "a", 5.0), (2, "b", -1.0)], ["time", "source", "bytes"])
    found = detect.heavy_flows(by="source").find(spark, events)
    assert [(each.source, each.peak, each.share) for each in found.incidents] == [("a", 5, 1)]
    assert found.problems == ["the count of bytes -1.0 at 2"]


def test_no_events_give_no_findings(spark):
    events = spark.range(0).select(F.col("id").alias("time"), F.lit("a").alias("source"))
    for detector in detect.new_sources(), detect.common_sources():
        assert detector.find(spark, events).incidents == []
