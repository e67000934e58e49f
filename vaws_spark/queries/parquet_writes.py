"""Verified writes to a directory of Parquet files."""

from collections.abc import Callable

from vaws_spark.errors import WriteError
from vaws_spark.queries import columns
from vaws_spark.queries.files import write_files
from vaws_spark.queries.frame import VerifiedDataFrame
from vaws_spark.queries.requests import Request
from vaws_spark.storage.staging import StagedFile, Staging, directories

Prepare = Callable[[Staging], None]


def write_parquet(
    frame: VerifiedDataFrame, request: Request, path: str, prepare: Prepare | None = None
) -> list[StagedFile]:
    """`prepare` runs once the files are verified, just before they are moved."""
    columns.require_distinct(frame)
    key = "spark.sql.parquet.outputTimestampType"
    if (
        str(frame.sparkSession.conf.get(key)).upper() == "TIMESTAMP_MILLIS"
        and '"timestamp"' in frame.schema.json()
    ):
        raise WriteError(f"{key} is TIMESTAMP_MILLIS, which would not read back as computed.")
    partition_by = request.partition_by  # directories are spelt as asked, as in Spark
    columns.partition_columns(frame.schema, partition_by)
    dynamic = request.is_dynamic and bool(partition_by)
    adds = dynamic or request.mode == "append"
    published: list[StagedFile] = []
    with Staging(frame._bench.staging(frame.sparkSession, path)) as staging:
        if not _may_publish(staging, request):
            return []
        if adds and staging.has():
            staging.java.stageInside()

        def publish(files: list[StagedFile]) -> None:
            if not _may_publish(staging, request):
                return  # a rival has made it in the meantime
            if prepare:
                prepare(staging)
            if adds and staging.has():
                staging.add(files, directories(files) if dynamic else ())
            else:
                staging.replace(files)
            published.extend(files)

        layout = request.layout(partition_by)
        write_files(frame._bench, frame._plain, request.action, layout, staging, publish)
    frame.sparkSession.catalog.refreshByPath(path)
    return published


def _may_publish(staging: Staging, request: Request) -> bool:
    if not may_write(exists := staging.has(), request, staging.target):
        return False
    if exists and staging.has("_delta_log"):
        raise WriteError(f"{staging.target} is a Delta table. Write it with format('delta').")
    if exists and request.mode == "overwrite" and not staging.can_swap and staging.names():
        raise WriteError(
            f"Overwriting {staging.target} cannot be atomic, since that store renames file by "
            "file, and a failure would lose data. Write to a new path, or use format('delta')."
        )
    return True


def may_write(exists: bool, request: Request, name: str) -> bool:
    if exists and request.mode == "error":
        raise WriteError(f"{name} already exists. Set the mode to append, overwrite or ignore.")
    return not (exists and request.mode == "ignore")
