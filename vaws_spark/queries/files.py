"""Writing a DataFrame to staged Parquet files, and having other domains read them back."""

import json
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import cast

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import TimestampType

from vaws_spark.queries.columns import column
from vaws_spark.queries.jvm import Workbench
from vaws_spark.queries.query import Query, replanning
from vaws_spark.replication.job import Job
from vaws_spark.replication.read_back import publish_when_matched
from vaws_spark.replication.sinks import ToInbox
from vaws_spark.replication.stage import Stage
from vaws_spark.storage.staging import StagedFile, Staging
from vaws_spark.trust.case import Case

Publish = Callable[[list[StagedFile]], None]


@dataclass(frozen=True)
class Layout:
    partition_by: Sequence[str]
    settings: Mapping[str, str]
    rows_per_file: int  # no limit unless positive
    for_delta: bool
    sorts: bool = True  # or else each task keeps a file open for every partition


def write_files(
    bench: Workbench,
    frame: DataFrame,
    name: str,
    layout: Layout,
    staging: Staging,
    publish: Publish,
) -> set[str]:
    """Call `publish` at a moment when all behind the files has enough backers. Return those."""
    job = Job(bench.engine, name)
    query = Query(bench, _arranged(frame, layout), name, "written", layout.settings)
    limit = layout.rows_per_file if layout.rows_per_file > 0 else -1
    filing = bench.java.filing(
        query.java, staging.java.staging(), len(layout.partition_by), limit, layout.sorts
    )
    directory = cache(bench.partition_directory)
    suffix = f"{uuid.uuid4()}{filing.extension()}"

    class Check:
        def __init__(self, write: Stage) -> None:
            self._write, self._tasks = write, [write.handle(p) for p in write.all]
            counts = " ".join(str(len(self._listed(p))) for p in write.all)
            rows = filing.readBack(write.tasks_of(write.all), counts)
            self.stage = query.new_stage("read-back", rows, {write: True})
            for partition in write.all:
                _count_the_writers_word(write, self.stage, partition)

        def mismatches(self) -> dict[int, str]:
            bad = {}
            for partition in self._write.all:
                read = _texts(self.stage, partition, 2)
                found = [rows if digest else None for rows, digest in read]
                if found != [entry[-1] for entry in self._listed(partition)]:
                    bad[partition] = next((why for why, digest in read if not digest), "other rows")
            return bad

        def publish(self) -> None:
            files = []
            for partition, task in enumerate(self._tasks):
                both = zip(self._listed(partition), _texts(self.stage, partition, 2), strict=True)
                for number, ((*values, _), (_, digest)) in enumerate(both):
                    parts = map(directory, layout.partition_by, values)
                    path = "/".join([*parts, f"part-{partition:05}-{number:03}-{suffix}"])
                    staged = f"{staging.java.staging()}/{task}/{number}"
                    files.append(StagedFile(staged, path, tuple(values), digest))
            publish(files)

        def _listed(self, partition: int) -> list[list[str]]:
            return _texts(self._write, partition, len(layout.partition_by) + 1)

    def attempt() -> None:
        write = query.last_stage(job, filing=filing)
        publish_when_matched(bench.engine, job, write, lambda: Check(write), staging.target)

    replanning(attempt)
    return job.backers


def _count_the_writers_word(write: Stage, read: Stage, partition: int) -> None:
    """The writer is the read-back's primary, so one reading, in another domain, can confirm it."""
    case = write.cases[partition]
    (copy,) = case.copies.values()
    promise = cast(ToInbox, write.sink).promises.get(copy.handle)
    vote = next((vote for vote in case.votes if vote.domain == copy.domain), None)
    if promise and vote:
        read.cases[partition] = Case(
            partition, [vote._replace(answer=promise.answer, detail=promise)]
        )


def _texts(stage: Stage, partition: int, fields: int) -> list[list[str]]:
    texts: list[list[str]] = json.loads(
        stage.sink.destination.texts(stage.tasks_of([partition]), fields)
    )
    return texts


def _arranged(frame: DataFrame, layout: Layout) -> DataFrame:
    """The partition values as text and then the data, in runs of one partition, as they came."""
    if not layout.partition_by:
        return frame
    keys = [f"key{uuid.uuid4().hex}" for _ in range(len(layout.partition_by) + 1)]
    values = [_text(frame, name, layout) for name in layout.partition_by]
    in_directories = [name.lower() for name in layout.partition_by]
    data = [column(name) for name in frame.columns if name.lower() not in in_directories]
    if not layout.sorts:
        return frame.select(*(v.alias(key) for v, key in zip(values, keys, strict=False)), *data)
    leading = zip([*values, F.monotonically_increasing_id()], keys, strict=True)
    keyed = frame.select(*(value.alias(key) for value, key in leading), *data)
    return keyed.sortWithinPartitions(*keys).drop(keys[-1])


def _text(frame: DataFrame, name: str, layout: Layout) -> Column:
    """Spark reads an empty partition value as null. Delta's timestamps are in UTC."""
    if layout.for_delta and frame.schema[name].dataType == TimestampType():
        # Of Spark's formatters, only this one takes a time zone.
        pattern = {"timeZone": "UTC", "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSX"}
        return F.get_json_object(F.to_json(F.struct(column(name).alias("t")), pattern), "$.t")
    text = column(name).cast("string")
    return F.when(text != "", text)
