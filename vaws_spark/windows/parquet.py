"""Reading a window table's files as a verified DataFrame, and writing verified files for one."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from posixpath import basename
from typing import cast

import pyarrow.parquet as pq
from deltalake.transaction import AddAction
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from vaws_spark.api import controller
from vaws_spark.cluster.bridge import hadoop_settings
from vaws_spark.errors import WriteError
from vaws_spark.queries.files import write_files
from vaws_spark.queries.frame import VerifiedDataFrame
from vaws_spark.queries.held import Basis
from vaws_spark.queries.requests import Request
from vaws_spark.storage import delta
from vaws_spark.storage.places import Place, Storage
from vaws_spark.storage.staging import StagedFile, Staging
from vaws_spark.windows.store import File, Store

_SMALL_BYTES = 16 << 20


@dataclass(frozen=True)
class Written:
    files: list[StagedFile]
    backers: set[str]  # the domains that vouched for anything behind them
    staging: Staging  # of the table that they are for

    def move(self, partition_by: Sequence[str] = ()) -> list[AddAction]:
        """Put the files in the table, where they mean nothing until a commit names them."""
        placed = []
        for file in self.files:
            values = file.partition[: len(partition_by)]
            parts = [*map("{}={}".format, partition_by, values), basename(file.name)]
            placed.append(replace(file, name="/".join(parts), partition=values))
        return delta.add_files(self.staging, placed, partition_by) if placed else []


def is_small(files: Sequence[File], copies: int = 1) -> bool:
    return copies * sum(file.size for file in files) <= _SMALL_BYTES


def gathered(rows: DataFrame, files: Sequence[File], copies: int = 1) -> DataFrame:
    """Little data goes in one partition, which spares its query all shuffles."""
    return rows.coalesce(1) if is_small(files, copies) else rows


class Parquet:
    def __init__(self, spark: SparkSession) -> None:
        self.spark, self.bench = spark, controller(spark).workbench
        self.storage = Storage(partial(hadoop_settings, spark))

    def verified(self, frame: DataFrame) -> VerifiedDataFrame:
        return VerifiedDataFrame.of(self.bench, frame)

    def read_paths(self, paths: Iterable[object], schema: StructType) -> DataFrame:
        return VerifiedDataFrame(self.bench, self.bench.parquet(self.spark, schema, paths), Basis())

    def read_all(self, store: Store) -> DataFrame:
        if not store.exists:
            raise WriteError(f"Nothing has been written to {store.path} yet.")
        return self.read_named(store, store.names())

    def read(
        self, store: Store, files: Sequence[File], schema: StructType | None = None
    ) -> DataFrame:
        return self.read_named(store, (file.name for file in files), schema)

    def read_named(
        self, store: Store, names: Iterable[str], schema: StructType | None = None
    ) -> DataFrame:
        return self.read_paths(
            (f"{store.path.for_hadoop}/{n}" for n in names), schema or store.schema
        )

    @contextmanager
    def write(
        self,
        rows: DataFrame,
        table: Place,
        action: str,
        split_by: Sequence[str] = (),
        rows_per_file: int = 0,
        *,
        few_splits: bool = False,
    ) -> Iterator[Written]:
        """The files are staged until the block ends. Those to keep must be moved within it."""
        frame, files = cast(VerifiedDataFrame, rows)._settled(), list[StagedFile]()
        delta.require_storable(frame.schema.json())
        options = {"maxrecordsperfile": str(rows_per_file)}
        layout = Request(self.spark, action, "delta", options=options).layout(split_by)
        layout = replace(layout, sorts=not few_splits)
        with self.staging(table) as staging:
            backers = write_files(self.bench, frame._plain, action, layout, staging, files.extend)
            filled = [f for f in files if self._has_rows(f)]
            yield Written(filled, backers | self.bench.engine.stand_ins(), staging)

    def staging(self, table: Place) -> Staging:
        staging = Staging(self.bench.staging(self.spark, table.for_hadoop))
        staging.java.stageInside()
        return staging

    def _has_rows(self, file: StagedFile) -> bool:
        with self.storage.at(file.staged).open() as content:
            return bool(pq.read_metadata(content).num_rows)
