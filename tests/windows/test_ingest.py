import shutil
from contextlib import suppress
from datetime import datetime
from itertools import count

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, write_deltalake
from helpers import rows
from traffic import SCHEMA, TOTALS, at, expected, totals

import vaws_spark as vaws
from vaws_spark.windows.parquet import Written
from vaws_spark.windows.store import Store


@pytest.fixture
def table(spark, path):
    return vaws.WindowTable(spark, path, "4m", "1m", flows=2)


def stored(table, name="events"):
    return DeltaTable(table.path / name).to_pyarrow_dataset().to_table()


def test_events_land_once_in_an_ordinary_table(table):
    assert table.ingest(batch := at(0, 1, 1), "monday").events == 3
    assert table.ingest(batch, "monday").repeated
    assert table.ingest(at(), "nothing").events == 0
    with pytest.raises(vaws.WriteError, match="has been ingested, with other events"):
        table.ingest(at(2), "monday")
    assert stored(table).sort_by("time").to_pylist() == batch.to_pylist()


def test_an_event_with_no_usable_time_is_rejected_with_the_reason(spark, table):
    times = ["1969-12-31T23:59:59Z", "2027-01-04 10:00:00+01:00", None, "soon", "0001-01-01"]
    outcome = table.ingest(
        spark.createDataFrame([*zip(times, range(5), strict=True)], "TIME string, n int"), "1"
    )
    reasons = ["no time", "unreadable time", "time out of range"]
    assert (outcome.events, outcome.rejected) == (2, dict.fromkeys(reasons, 1))
    rejects = table.rejects().orderBy("n").select("reject_reason", "given_time").collect()
    assert rejects == [*zip(reasons, times[2:], strict=True)]


def test_arrow_types_that_spark_lacks_are_widened(spark, path):
    table = vaws.WindowTable(spark, path, "1m", time="id.ts")
    columns = {
        "id.ts": pa.array([1_500_000_999], pa.timestamp("ns", "UTC")),
        "port": pa.array([65535], pa.uint16()),
        "kind": pa.array(["tcp"]).dictionary_encode(),
    }
    table.ingest(pa.table(columns).to_reader(), "one")
    (row,) = table.window(datetime.fromtimestamp(0)).collect()
    assert tuple(row) == (datetime.fromtimestamp(1.5), 65535, "tcp")


@pytest.mark.parametrize(
    ("events", "message"),
    [
        (at(0).rename_columns(["ts", "source", "port"]), "no column time"),
        (at(0).append_column("extra", [[1]]), "no column extra"),
        (at(0).set_column(2, "port", [["80"]]), "port is string, but int"),
        (at(0).set_column(0, "time", [[True]]), "must hold timestamps"),
        (at(0).append_column("given_time", [[1]]), "reserved"),
        ([(1, 2)], "not list"),
    ],
    ids=str,
)
def test_a_batch_that_does_not_fit_is_refused_whole(table, events, message):
    table.ingest(at(0), "first")
    with pytest.raises(vaws.VawsError, match=message):
        table.ingest(events, "second")
    assert len(stored(table)) == 1


@pytest.mark.parametrize("partition_by", [None, "source"])
def test_a_delta_table_is_ingested_from_where_it_left_off(table, tmp_path, partition_by):
    batches, source = [at(*range(n, n + 4), seed=n) for n in range(3)], tmp_path / "source"
    write_deltalake(source, batches[0], partition_by=partition_by)
    assert table.ingest_delta(source).events == 4
    assert table.ingest_delta(source).repeated
    for batch in batches[1:]:
        write_deltalake(source, batch, mode="append")
        DeltaTable(source).optimize.compact()
    assert table.ingest_delta(source).events == 8
    landed = stored(table).select(SCHEMA.names).to_pylist()
    assert sorted(map(str, landed)) == sorted(map(str, pa.concat_tables(batches).to_pylist()))
    DeltaTable(source).delete("port = 80")
    with pytest.raises(vaws.SourceChangedError, match="deleted or changed rows"):
        table.ingest_delta(source)


def test_a_log_that_has_grown_adds_only_its_new_rows(table):
    log = at(*range(9))
    half_written = pa.concat_tables([log[:4], at(None)])
    assert table.ingest_log(half_written.to_reader(3)).events == 4
    assert table.ingest_log(half_written.to_reader()).repeated
    assert table.ingest_log(log.to_reader(2)).events == 5
    for other in log[:5], pa.concat_tables([log[:1], at(*range(20, 30))]):
        with pytest.raises(vaws.SourceChangedError, match="same first row"):
            table.ingest_log(other.to_reader())
    assert len(stored(table)) == 9


def test_bad_rows_at_the_ends_of_a_log_are_rejected_once_under_any_name(table):
    def log(name, *minutes):
        notes = [name if minute is None else None for minute in minutes]
        return (
            at(*minutes)
            .select(["time"])
            .append_column("note", [pa.array(notes, pa.string())])
            .to_reader(2)
        )

    table.ingest_log(log("a", None, None, 1, None))
    assert table.ingest_log(log("a.1", None, None, 1, None, None)).rejected == {"no time": 1}
    assert (len(stored(table)), len(stored(table, "rejects"))) == (1, 4)


def test_a_far_date_in_another_column_is_stored(table):
    events = at(0).append_column("expires", [pa.array([10**18], pa.timestamp("us", "UTC"))])
    assert table.ingest(events, "one").events == 1


def test_streams_are_followed_from_where_they_left_off(spark, table, tmp_path):
    batches = [at(n, n + 1, n + 2, seed=n) for n in range(4)]
    for number, batch in enumerate(batches):
        (inbox := tmp_path / str(number % 2)).mkdir(exist_ok=True)
        pq.write_table(batch, inbox / f"{number}.parquet")
        stream = spark.readStream.schema("time timestamp, source string, port int")
        table.follow(stream.parquet(str(inbox)), inbox.name, availableNow=True)
    runner = table.run(TOTALS, tmp_path / "results")
    assert rows(runner.results()) == expected(spark, batches)


@pytest.mark.parametrize("function", [totals, TOTALS], ids=["reread", "merged"])
@pytest.mark.usefixtures("liars")
def test_a_kill_at_any_step_loses_and_repeats_nothing(spark, tmp_path, monkeypatch, function):
    """What a kill would leave is the directory as it is, with no clean-up."""
    home, batches, remains = tmp_path / "home", [at(0, 1, 2), at(1, 3, None)], []

    def program(count=2):
        table = vaws.WindowTable(spark, home / "table", "2m", "1m", flows=2)
        for number, batch in enumerate(batches[:count]):
            table.ingest(batch, str(number))
        runner = table.run(function, home / "results")
        return table, runner

    def copying_first(step):
        def copying(*arguments):
            with suppress(shutil.Error):  # rolling goes on beside this
                remains.append(shutil.copytree(home, tmp_path / str(next(numbers))))
            return step(*arguments)

        return copying

    numbers = count()
    program(count=1)
    with monkeypatch.context() as patch:
        patch.setattr(Store, "_try", copying_first(Store._try))
        patch.setattr(Written, "move", copying_first(Written.move))
        program()
    assert len(remains) >= 8
    truth = expected(spark, batches, "2 minutes")
    for copy in remains:
        shutil.rmtree(home)
        copy.rename(home)
        table, runner = program()
        assert rows(runner.results()) == truth
        assert (len(stored(table)), len(stored(table, "rejects"))) == (5, 1)
        assert len(DeltaTable(home / "results/_metrics").to_pyarrow_dataset().to_table()) == 4 + 4
