"""The runner, against Spark's batch `window()`."""

import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from queue import Queue

import pytest
from deltalake import DeltaTable
from helpers import me, only_verified_jobs, rows
from pyspark.sql import functions as F
from traffic import TOTALS, at, expected, totals

import vaws_spark as vaws
from vaws_spark import windows
from vaws_spark.windows.layout import EPOCH

both_methods = pytest.mark.parametrize("function", [totals, TOTALS], ids=["reread", "merged"])


@pytest.fixture
def table(spark, path):
    return vaws.WindowTable(spark, path, "4m", "1m", flows=2)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "results"


def minute(number):
    return EPOCH + timedelta(minutes=number)


@pytest.mark.parametrize(
    ("function", "slides", "flows", "offset"),
    [
        (totals, 4, 2, 0),
        (totals, 1, 1, -20),
        (totals, 3, 1, 7),
        (TOTALS, 6, 3, -20),
        (TOTALS, 1, 1, 0),
        (TOTALS, 17, 1, 0),
    ],
)
@pytest.mark.usefixtures("liars")
def test_random_streams_give_what_spark_gives(spark, path, out, function, slides, flows, offset):
    dice, batches = random.Random(slides), []
    table = vaws.WindowTable(spark, path, f"{slides}m", "1m", flows=flows, offset=f"{offset}s")
    for number, present in enumerate([-3, 1, 10**6]):  # across 1970, and then a gap of two years
        minutes = [present + dice.randrange(12) / 3 for _ in range(20)]
        late = [dice.uniform(-5, min(present, 4)) for _ in range(2)]
        batches.append(at(*minutes, *minutes[:5], *late, seed=number))
        table.ingest(batches[-1], f"batch {number}", more=number < 2)
        runner = table.run(function, out)
    truth = expected(spark, batches, f"{slides} minutes", offset=f"{offset} seconds")
    assert rows(runner.results()) == truth
    assert (runner.status.backlog, runner.status.open) == (0, 0)


@both_methods
def test_nothing_runs_unverified(sc, table, out, function):
    with only_verified_jobs(sc):
        table.ingest(at(0, 1, None), "one")
        assert table.run(function, out).status.computed == 5


def test_a_window_reads_exactly_its_own_files_one_for_each_segment(spark, table, out):
    for number in range(2):
        table.ingest(at(*range(8)), str(number))
    metrics = table.run(totals, out).metrics().collect()
    assert {row.time_efficiency for row in metrics} == {1}
    assert all(row.computation_latency > 0 and row.wait_latency >= 0 for row in metrics)
    assert len(metrics) == 11
    window = table.window(minute(3))
    assert sorted(file.split("/")[-3:-1] for file in window._plain.inputFiles()) == [
        ["vaws_flow=1", "vaws_segment=3"],
        ["vaws_flow=1", "vaws_segment=5"],
    ]
    assert (window.count(), table.events().count()) == (8, 16)


def test_a_segment_is_rolled_as_each_slide_ends_though_merging_reads_none(table, out):
    table.ingest(at(0, 1, 2), "one")
    table.run(TOTALS, out)
    files = Path(table.path).glob("segments/*/*/*.parquet")
    assert sorted(file.parent.name for file in files) == [f"vaws_segment={n}" for n in range(-1, 3)]


def test_a_segment_that_would_be_too_big_is_several_files(table, monkeypatch):
    monkeypatch.setattr("vaws_spark.windows.segments._FILE_BYTES", 1000)
    table.ingest(at(*(n / 1000 for n in range(1000))), "one")
    assert len(table.window(minute(0))._plain.inputFiles()) > 2
    assert table.window(minute(0)).count() == 1000


def test_windows_close_as_the_slowest_source_passes_them(table, out):
    closed = []
    runner = table.runner(TOTALS, out, on_result=lambda result: closed.append(result.end))
    assert runner.catch_up().computed == 0
    table.ingest(at(0, 0, 1, 5, 10**6), "1", source="fast", more=True)
    table.ingest(at(0, 1.5, 2), "1", source="slow", more=True)
    runner.catch_up()
    assert closed == [minute(1), minute(2)]
    table.end("slow")
    assert runner.catch_up().open == 4 + 4
    assert closed[2:] == [minute(3), minute(4), minute(5)]
    assert table.run(TOTALS, out, quiet="1ms").status.computed == 8


@both_methods
def test_a_late_event_revises_only_its_own_windows(spark, table, out, function):
    table.ingest(first := at(*range(10)), "first")
    table.run(function, out)
    table.ingest(late := at(5), "late")
    heard = []
    runner = table.run(function, out, on_result=heard.append)
    assert [(r.start, r.events, r.revised) for r in heard] == [
        (minute(n), 5, True) for n in (2, 3, 4, 5)
    ]
    assert sum(row.n for row in heard[0].rows.collect()) == 5
    assert rows(runner.results()) == expected(spark, [first, late])


def test_a_revision_can_leave_a_window_with_no_rows(table, out):
    lonely = windows.Aggregate(n=windows.count(), having="n = 1")
    table.ingest(at(0), "first")
    assert table.run(lonely, out).results().count() == 4
    table.ingest(at(0), "late")
    assert table.run(lonely, out).results().count() == 0


def test_each_mergeable_aggregate_equals_sparks_own(spark, path, out):
    events = spark.range(0, 900, 1, 2).selectExpr(
        "timestamp_seconds(id) time", "id % 2 `k.1`", "nullif(id % 70, 3) v", "id * 0.01 price"
    )
    pairs = {
        "rows": (windows.count(), F.count("*")),
        "values": (windows.count("v"), F.count("v")),
        "total": (windows.sum("price"), F.sum("price")),
        "least": (windows.min("v"), F.min("v")),
        "most": (windows.max(F.col("v") * 2), F.max(F.col("v") * 2)),
        "mean": (windows.mean("v"), F.avg("v")),
        "set": (windows.distinct("v"), F.array_sort(F.collect_set("v"))),
        "exact": (windows.count_distinct("v"), F.count_distinct("v")),
        "sketched": (windows.approx_count_distinct("v"), F.count_distinct("v")),
    }
    aggregate = windows.Aggregate("k.1", where="price > 1", **{k: v[0] for k, v in pairs.items()})
    (table := vaws.WindowTable(spark, path, "20m", "1m")).ingest(events, "all")
    grouped = events.where("price > 1").groupBy(F.window("time", "20 minutes", "1 minute"), "`k.1`")
    truth = grouped.agg(*(v[1].alias(k) for k, v in pairs.items()))
    ours = table.run(aggregate, out).results().drop("window_end")
    assert rows(ours) == rows(truth.selectExpr("window.start window_start", "*").drop("window"))


@pytest.mark.parametrize("monotone", [False, True])
def test_a_large_backlog_gives_what_a_small_one_does(spark, path, tmp_path, monkeypatch, monotone):
    events = spark.range(0, 1800, 1, 2).selectExpr(
        "timestamp_seconds(id) time", "nullif(int(log2(id * 37 % 64 + 1)), 4) k", "id % 99 v"
    )
    (table := vaws.WindowTable(spark, path, "16m", "1m")).ingest(events, "all")
    busy = {"n": windows.count(), "having": "n > 100"}
    truth = rows(table.run(windows.Aggregate("k", **busy), tmp_path / "small").results())
    monkeypatch.setattr("vaws_spark.windows.parquet._SMALL_BYTES", 0)
    runner = table.run(windows.Aggregate("k", monotone=monotone, **busy), tmp_path / "large")
    assert rows(runner.results()) == truth
    assert {row.k for row in runner.results().collect()} == {3, None, 5}


def test_a_slide_is_aggregated_once(sc, table, out):
    seen = sc.accumulator(0)
    port = F.udf(lambda port: seen.add(1) or port, "int")
    aggregate = windows.Aggregate(total=windows.sum(port("port")))
    for number in range(3):
        table.ingest(at(number, number), str(number), more=True)
        table.run(aggregate, out)
    table.end("batches")
    assert table.run(aggregate, out).results().count() == 6
    assert seen.value == 6


def test_changed_parameters_are_refused(spark, table, out, tmp_path):
    def busy(threshold):
        return lambda events: totals(events).where(~F.col("n").isin(*range(99, 199), threshold))

    table.ingest(at(0), "one")
    table.run(busy(0), out)
    table.run(busy(0), out)
    (other := vaws.WindowTable(spark, tmp_path / "other", "5m", "1m")).ingest(at(0), "one")
    for attempt, message in [
        (lambda: table.start(busy(1), out), "another function"),
        (lambda: other.run(busy(0), out), "another events table"),
        (lambda: table.run(lambda e: e.select(F.rand()), out), "another function"),
        (lambda: table.run(busy(0), out / "inner"), "inside the Delta table"),
        (lambda: table.run(busy(0), table.path / "events"), "another role"),
        (lambda: vaws.WindowTable(spark, table.path, "8m", "1m"), "another window: 4m, not 8m"),
        (lambda: vaws.WindowTable(spark, table.path, flows=4), "another flows"),
    ]:
        with pytest.raises(vaws.ConfigurationError, match=message):
            attempt()
    assert vaws.WindowTable(spark, table.path).layout == table.layout


def test_a_function_that_fails_stops_the_runner_and_can_be_mended(table, out):
    table.ingest(at(0), "one")
    runner = table.start(lambda events: events.selectExpr("string(raise_error('oops')) x"), out)
    with pytest.raises(Exception, match="oops"):
        runner.wait()
    assert not runner.status.running
    assert table.run(totals, out).status.computed == 4


def test_a_cell_that_starts_a_runner_can_be_run_again(spark, table, out):
    heard = Queue()
    first = table.start(TOTALS, out, on_result=heard.put)
    with table.start(TOTALS, out, on_result=heard.put) as second:
        assert (first.status.running, second.status.running) == (False, True)
        table.ingest(batch := at(0, 0), "one")
        assert [heard.get(timeout=60).end for _ in range(4)] == [*map(minute, (1, 2, 3, 4))]
    assert heard.empty()
    assert "4 computed" in repr(second)
    assert rows(second.results()) == expected(spark, [batch])


@both_methods
@pytest.mark.usefixtures("liars")
def test_two_runners_and_two_sources_double_nothing(spark, table, out, function):
    batches = [at(*range(n, n + 3), seed=n) for n in range(4)]

    def work(source):
        for number in source, source + 2:
            table.ingest(batches[number], str(number), source=str(source))
            table.run(function, out)

    with ThreadPoolExecutor() as threads:
        list(threads.map(work, [0, 1]))
    assert rows(table.run(function, out).results()) == expected(spark, batches)


@both_methods
@pytest.mark.usefixtures("liars")
def test_compaction_changes_no_answer(spark, table, out, tmp_path, function):
    batches = [at(0, 1), at(3, 4), at(1, 5)]
    for number, batch in enumerate(batches):
        table.ingest(batch, str(number))
        table.run(function, out)
        for log in [*tmp_path.rglob("_delta_log")]:
            DeltaTable(log.parent).optimize.compact()
    assert len(DeltaTable(table.path / "events").file_uris()) == 1
    assert table.ingest(batches[0], "0").repeated
    runner = table.run(function, out)
    assert runner.status.computed == 0
    assert rows(runner.results()) == expected(spark, batches)


def test_rows_deleted_behind_our_back_are_noticed(table, out):
    table.ingest(at(0, 1), "one")
    DeltaTable(table.path / "events").delete("time < '1970-01-01T00:00:30Z'")
    with pytest.raises(vaws.WriteError, match="Only compaction is safe"):
        table.run(totals, out)


def test_retention_waits_for_every_runner_and_then_removes_old_files(
    spark, path, tmp_path, monkeypatch
):
    table = vaws.WindowTable(spark, path, "4m", "1m", flows=2, retention="10m")
    batches = [at(0, 0), at(100, 100)]
    table.ingest(batches[0], "old")
    table.run(TOTALS, tmp_path / "slow")
    table.ingest(batches[1], "new")
    table.ingest(late := at(1), "late, but in time")
    table.run(totals, tmp_path / "fast")
    assert table.events().count() == 5
    slow = table.run(TOTALS, tmp_path / "slow")
    assert table.events().count() == 2
    assert table.ingest(at(89, 90), "too late").rejected == {"older than retention": 1}
    assert rows(slow.results()) == expected(spark, [*batches, late])
    assert slow.catch_up().rejected == {"older than retention": 1}
    monkeypatch.setattr("vaws_spark.windows.store._GRACE_HOURS", 0)
    time.sleep(0.01)
    table.run(totals, tmp_path / "fast")
    kept = {
        os.path.basename(file.parent) for file in Path(table.path).glob("segments/*/*/*.parquet")
    }
    assert kept == {f"vaws_segment={n}" for n in (89, 90, 99, 100)}


def test_events_from_the_future_expire_nothing(spark, path, out):
    table = vaws.WindowTable(spark, path, "4m", "1m", retention="10m")
    table.ingest(at(0, 1, 10**8, 10**8), "one")
    table.run(TOTALS, out)
    assert table.ingest(at(0), "late").events == 1


@both_methods
def test_a_liar_changes_nothing(spark, control, vaws_faults, table, out, function):
    liars = vaws_faults.inject("drop", vaws_faults.executors[0])
    batch = at(*(n / 10 for n in range(60)))
    table.ingest(spark.createDataFrame(batch).repartition(10), "one")
    assert rows(table.run(function, out).results()) == expected(spark, [batch])
    assert control.excluded == liars


@pytest.mark.parametrize("merges", [False, True])
def test_windows_that_rested_on_a_later_convict_are_recomputed(
    spark, sc, control, vaws_faults, table, out, merges
):
    liar = vaws_faults.executors[0]
    port = F.udf(lambda port: 0 if me() == liar else port, "int")
    function = windows.Aggregate(least=windows.min(port("port")))
    function = function if merges else function.__call__
    table.ingest(at(0, 1), "one")
    spark.conf.set("spark.vaws.trustedHosts", liar)  # so that its word alone is taken
    control.engine.survey()
    others = vaws_faults.executors[1:]
    control.engine.roster.convict(others)
    runner = table.run(function, out)
    assert {row.least for row in runner.results().collect()} == {0}
    control.pardon(*others)
    spark.conf.unset("spark.vaws.trustedHosts")
    vaws.verify(sc.parallelize(range(20), 20)).map(lambda _: me() == liar).collect()
    assert control.excluded == {liar}
    assert runner.catch_up().revised == 5
    assert 0 not in {row.least for row in runner.results().collect()}


@both_methods
def test_what_ran_once_with_verification_off_is_recomputed_when_it_is_on(
    spark, table, out, function
):
    spark.conf.set("spark.vaws.mode", "off")
    table.ingest(batch := at(0, 1), "one")
    runner = table.run(function, out)
    assert set(vaws.controller(spark).engine.roster.graph.agreements.edges) == set()
    assert runner.catch_up().revised == 0
    spark.conf.unset("spark.vaws.mode")
    assert runner.catch_up().revised == 5
    assert rows(runner.results()) == expected(spark, [batch])
