"""`saveAsTextFile`: primaries write to a staging directory, and only files that match go live."""

import os

from vaws_spark.errors import UnverifiedOutputError
from vaws_spark.replication.job import Job
from vaws_spark.replication.plan import Plan
from vaws_spark.replication.sinks import Sink
from vaws_spark.worker.codec import decode
from vaws_spark.worker.outputs import TextLines, digest_file

_WRITES_PER_DOMAIN = 2


def save_text(plan: Plan, name: str, path: "str | os.PathLike[str]", codec: str | None) -> None:
    engine = plan.engine
    job = Job(engine, name)
    folder = engine.bridge.scheduler.folder(os.fspath(path), codec or None)
    try:
        write = plan.stage(name, TextLines(), Sink(folder))
        while write.bad_holders.total() <= _WRITES_PER_DOMAIN * len(engine.fleet.known):
            with job.settled(write, write.all):
                tasks = " ".join(str(write.handle(partition)) for partition in write.all)
            contents = engine.bridge.bytes_rdd(folder.readBack(tasks))
            reading = Plan(engine, contents, (digest_file,), {write: True})
            read = reading.to_driver(f"read-back of {name}")
            with job.settled(read, read.all):
                # A conviction in the meantime may have changed what a file should hold.
                expected = [[write.outcome(partition).root] for partition in write.all]
                if bad := [p for p in write.all if decode(*read.handle(p)) != expected[p]]:
                    write.distrust_holders(bad)
                    continue
                folder.publish(tasks)
                job.release(read, read.all)
                return
        raise UnverifiedOutputError(
            f"The files for {path} did not read back as written, whichever executor wrote them, so "
            "nothing was published. Check that all executors and the driver share that storage."
        )
    finally:
        folder.discard()
