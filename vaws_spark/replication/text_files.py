"""`saveAsTextFile`: primaries write to a staging directory, and only files that match go live."""

import os
from dataclasses import replace

from vaws_spark.replication.engine import Engine
from vaws_spark.replication.job import Job
from vaws_spark.replication.plan import Plan
from vaws_spark.replication.read_back import publish_when_matched
from vaws_spark.replication.sinks import Sink
from vaws_spark.replication.stage import Stage
from vaws_spark.replication.tolerance import EXACT
from vaws_spark.worker.codec import decode
from vaws_spark.worker.outputs import TextLines, digest_file


def save_text(plan: Plan, name: str, path: "str | os.PathLike[str]", codec: str | None) -> None:
    engine = plan.engine
    if plan.tolerance:  # files are matched exactly, so the floats are settled first
        plan = replace(plan.sealed(name), tolerance=EXACT)
    job = Job(engine, name)
    folder = engine.bridge.scheduler.folder(os.fspath(path), codec or None)
    try:
        write = plan.stage(name, TextLines(), Sink(folder))
        publish_when_matched(engine, job, write, lambda: _TextCheck(engine, write, name), path)
    finally:
        folder.discard()


class _TextCheck:
    def __init__(self, engine: Engine, write: Stage, name: str) -> None:
        self._write, self._tasks = write, write.tasks_of(write.all)
        contents = engine.bridge.bytes_rdd(write.sink.destination.readBack(self._tasks))
        reading = Plan(engine, contents, (digest_file,), {write: True})
        self.stage = reading.to_driver(f"read-back of {name}")

    def mismatches(self) -> dict[int, str]:
        return {
            partition: "other text"
            for partition in self._write.all
            if decode(*self.stage.handle(partition)) != [self._write.outcome(partition).root]
        }

    def publish(self) -> None:
        self._write.sink.destination.publish(self._tasks)
