"""A Delta table's log, read and written on the driver with deltalake."""

import time
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any
from urllib.parse import quote, unquote

from vaws_spark.errors import ConfigurationError, UnsupportedOperationError, WriteError
from vaws_spark.storage.staging import Partition, StagedFile, Staging

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
    from deltalake import CommitProperties, DeltaTable, Schema, Transaction
    from deltalake.exceptions import DeltaError
    from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions

    from vaws_spark.storage.delta_stats import statistics
    from vaws_spark.storage.places import Location, Place, Storage
except ImportError as error:
    raise ConfigurationError(
        "Delta tables need the package's `delta` extra: pip install '.[delta]'"
    ) from error

# Our files satisfy these, given the checks that queries/delta_writes.py puts in the query.
_FEATURES = {"appendOnly", "changeDataFeed", "checkConstraints", "deletionVectors", "invariants"}
_FEATURES |= {"timestampNtz", "variantType", "generatedColumns", "columnMapping"}


class DeltaLog:
    """One version. A commit through it fails if a rival has changed what it removes."""

    def __init__(self, path: Location, version: int | None = None) -> None:
        self._path = Place.of(path)
        try:
            self._table = self._path.delta_table(version)
        except (DeltaError, OSError) as error:
            raise WriteError(f"The Delta log in {self._path} cannot be read: {error}") from error
        self.id, self.version = self._table.metadata().id, self._table.version()
        self.schema_json: str = self._table.schema().to_json()
        self.partition_by: list[str] = self._table.metadata().partition_columns
        self.properties: dict[str, str] = self._table.metadata().configuration

    def files(self) -> dict[str, tuple[Any, ...]]:
        """The partition values of each live file, by its path within the table."""
        count = self._actions.num_rows
        values = self._actions["partition"].to_pylist() if self.partition_by and count else None
        paths = map(unquote, self._actions["path"].to_pylist())
        rows = (
            (tuple(map(row.get, self.partition_by)) for row in values) if values else [()] * count
        )
        return dict(zip(paths, rows, strict=True))

    def files_in(self, partitions: Collection[Partition]) -> list[str]:
        types = pa.schema(self._table.schema().to_arrow())
        columns = [
            pa.array(texts, pa.string()).cast(types.field(name).type).to_pylist()
            for name, texts in zip(self.partition_by, zip(*partitions, strict=True), strict=False)
        ]
        wanted = {*map(repr, zip(*columns, strict=True))}  # as text, so that NaN equals itself
        return [path for path, values in self.files().items() if repr(values) in wanted]

    def has_committed(self, transaction: tuple[str, int]) -> bool:
        latest = self._table.transaction_version(transaction[0])
        return latest is not None and latest >= transaction[1]

    def require_writable(self) -> None:
        features = set(self._table.protocol().writer_features or ()) - _FEATURES
        if self.properties.get("delta.columnMapping.mode", "none") != "none":
            features.add("columnMapping")
        if features:
            raise UnsupportedOperationError(
                f"Verified writes do not support the Delta feature {', '.join(sorted(features))}, "
                f"which {self._path} uses."
            )

    def require_plain_files(self) -> None:
        """Refuse a table whose rows are not simply those of its files."""
        if not has_plain_files(self._table):
            raise UnsupportedOperationError(
                f"{self._path} has column mapping or deletion vectors, which only delta-spark can "
                "read. Read it with that, as a DataFrame or a stream."
            )

    def require_removable(self, paths: Collection[str] | None) -> None:
        """Refuse a removal that deltalake would log in a form that matches no file."""
        actions = self._actions
        logged = dict(zip(self.files(), actions["path"].to_pylist(), strict=True))
        for path in logged if paths is None else paths:
            if logged[path] != quote(path, "/!$&'()+,:;=@"):
                raise UnsupportedOperationError(
                    f"The log of {self._path} spells {logged[path]} in a way that deltalake cannot "
                    "remove. Write to a new table."
                )
        if not paths:
            return
        if self.properties.get("delta.enableChangeDataFeed", "").lower() == "true":
            raise UnsupportedOperationError(
                f"{self._path} has a change data feed, which a partial overwrite would not feed."
            )
        if "deletion_vector" in actions.column_names:
            vectors = dict(zip(logged, actions["deletion_vector"].to_pylist(), strict=True))
            if any(map(vectors.get, paths)):
                raise UnsupportedOperationError(
                    f"Some of the files to replace in {self._path} have deletion vectors. "
                    "Run REORG TABLE ... APPLY (PURGE) first, or overwrite the whole table."
                )

    def commit(
        self,
        staging: Staging,
        files: Sequence[StagedFile],
        removing: Collection[str] | None,
        transaction: tuple[str, int] | None,
        *,
        overwrites: bool,
    ) -> None:
        """With `removing` None, the files replace all that the table has."""
        # Two overwrites with nothing to remove would both pass as appends. One marker stops that.
        marker = ("vaws-overwrite", self.version + 1) if overwrites else None
        if overwrites:
            self.require_removable(removing)
        now = int(time.time() * 1000)
        removals = [RemoveAction(path, True, now) for path in removing or ()]
        actions: list[Any] = [*add_files(staging, files, self.partition_by), *removals]
        try:
            self._table.create_write_transaction(
                actions,
                "overwrite" if removing is None else "append",
                self._table.schema(),
                self.partition_by,
                commit_properties=_properties(transaction, marker),
            )
        except DeltaError as error:
            raise WriteError(f"The commit to {self._path} failed: {error}") from error

    @cached_property
    def _actions(self) -> Any:
        return pa.table(self._table.get_add_actions())


def create(
    staging: Staging,
    files: Sequence[StagedFile],
    schema_json: str,
    partition_by: Sequence[str],
    transaction: tuple[str, int] | None,
) -> None:
    table = place_of(staging)
    # It comes first, so that the files of a write that is killed are known to be Delta's.
    staging.java.makeDirectory(f"{staging.target}/_delta_log")
    try:
        create_table_with_add_actions(
            table.for_delta,
            Schema.from_json(schema_json),
            add_files(staging, files, partition_by),
            partition_by=list(partition_by),
            storage_options=table.options,
            commit_properties=_properties(transaction),
        )
    except DeltaError as error:
        raise WriteError(f"The Delta table {staging.target} was not created: {error}") from error


def place_of(staging: Staging) -> Place:
    return Storage(staging.java.hadoop).at(staging.target)


def has_plain_files(table: DeltaTable) -> bool:
    is_mapped = table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
    return not is_mapped and "deletionVectors" not in (table.protocol().reader_features or ())


def require_storable(schema_json: str) -> None:
    try:
        Schema.from_json(schema_json)
    except Exception as error:  # deltalake has no narrower class for it
        raise WriteError(f"Delta cannot hold one of these columns: {error}") from error


def add_files(
    staging: Staging, files: Sequence[StagedFile], columns: Sequence[str]
) -> list[AddAction]:
    """Move the files into the table, where they mean nothing until the log names them."""
    storage = place_of(staging).storage
    actions = [
        add_action(storage.at(f.staged), f.name, dict(zip(columns, f.partition, strict=True)))
        for f in files
    ]
    staging.add(files)
    return actions


def add_action(file: Place, name: str, partition: Mapping[str, str | None]) -> AddAction:
    with file.open() as content:
        size, stats = content.size(), statistics(pq.read_metadata(content))
    return AddAction(name, size, partition, int(time.time() * 1000), True, stats)


def _properties(*transactions: tuple[str, int] | None) -> CommitProperties:
    return CommitProperties(app_transactions=[Transaction(*t) for t in transactions if t] or None)
