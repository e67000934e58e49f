"""Publishing files only once other domains have read them back as what was computed."""

from collections.abc import Callable
from typing import Protocol

from vaws_spark.errors import UnverifiedOutputError
from vaws_spark.replication.engine import Engine
from vaws_spark.replication.job import Job
from vaws_spark.replication.stage import Stage

_WRITES_PER_DOMAIN = 2


class Check(Protocol):
    """A read-back of the files of certain tasks."""

    stage: Stage

    def mismatches(self) -> dict[int, str]:
        """What is wrong with each bad partition, by what the writing stage now says of it."""

    def publish(self) -> None: ...


def publish_when_matched(
    engine: Engine, job: Job, write: Stage, check_files: Callable[[], Check], path: object
) -> None:
    """A partition that does not match is written again, elsewhere."""
    problem = ""
    while write.bad_holders.total() <= _WRITES_PER_DOMAIN * len(engine.fleet.known):
        with job.settled(write, write.all):
            check = check_files()
        check.stage.is_read_back, check.stage.allows_spot_checks = True, False
        with job.settled(check.stage, check.stage.all):
            if not (bad := check.mismatches()):
                check.publish()
                job.release(check.stage, check.stage.all)
                return
            write.distrust_holders(bad)
            problem = bad[min(bad)]
    raise UnverifiedOutputError(
        f"The files for {path} did not read back as written, whichever executor wrote them "
        f"({problem}), so nothing was published. Check that all executors and the driver share "
        "that storage."
    )
