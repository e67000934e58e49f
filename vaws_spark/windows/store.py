"""A Delta table, and a record about it that changes in the same commit as its files.

The record is a file with a random name, and the commit names it in a transaction marker. No commit
is retried by deltalake, so each one is made on exactly the version that its writer saw.
"""

import io
import json
import secrets
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from deltalake import CommitProperties, DeltaTable, Schema, Transaction
from deltalake.exceptions import CommitFailedError, DeltaError
from deltalake.transaction import AddAction, RemoveAction
from pyspark.sql.types import StructType

from vaws_spark.errors import ConfigurationError, WriteError
from vaws_spark.storage.delta import has_plain_files
from vaws_spark.storage.places import Location, Place
from vaws_spark.windows import cleanup
from vaws_spark.windows.counts import FAR, Counts, Numbers, count_within
from vaws_spark.windows.layout import Layout

FORMAT = 1
_PARAMETERS, _RECORD, _OUTBOX = "vaws.parameters", "vaws-record", "vaws-outbox"
_RECORDS = "_vaws_records"
_GRACE_HOURS = 24  # for readers of a replaced file, and writers of an uncommitted one
_PROPERTIES = {
    "delta.checkpointInterval": "10",  # each commit since the last one slows every opening
    "delta.logRetentionDuration": "interval 2 days",
    "delta.deletedFileRetentionDuration": "interval 1 days",
}


@dataclass(frozen=True)
class File:
    name: str
    size: int
    rows: int
    written: int  # microseconds
    first: int  # slide
    last: int


class Store:
    """One version, until `refresh`. It is not thread-safe."""

    def __init__(self, path: Location, parameters: Mapping[str, Any] = {}) -> None:
        """It need not exist yet. If it does, it must have been made with these `parameters`."""
        self.path, self.parameters = Place.of(path), dict(parameters)
        self.version = -1
        self.record: dict[str, Any] = {}
        self.counts = Counts()
        self.refresh()

    @property
    def exists(self) -> bool:
        return self.version >= 0

    @property
    def horizon(self) -> int:
        """The first window that retention has left whole."""
        return int(self.record.get("horizon", -FAR))

    def refresh(self) -> None:
        while self._is_behind():
            try:
                self._load()
            except FileNotFoundError as error:
                if not self._is_behind():  # else a later commit has deleted the record
                    raise WriteError(f"{self.path} has lost its record: {error}") from error
            except DeltaError as error:
                raise WriteError(f"The Delta log in {self.path} is unreadable: {error}") from error
        if outbox := self.record.pop("outbox", None):
            self._forward(**outbox)

    def create(self, schema: StructType, partition_by: Sequence[str] = ()) -> None:
        """Unless it exists."""
        if self.exists:
            return
        try:
            DeltaTable.create(
                self.path.for_delta,
                Schema.from_json(schema.json()),
                partition_by=list(partition_by),
                configuration={
                    **_PROPERTIES,
                    _PARAMETERS: json.dumps({**self.parameters, "format": FORMAT}),
                },
                raise_if_key_not_exists=False,
                storage_options=self.path.options,
                commit_properties=CommitProperties(max_commit_retries=0),
            )
        except DeltaError as error:
            if not self._is_behind():  # else a rival has made it
                raise WriteError(f"The table {self.path} was not created: {error}") from error
        self.refresh()
        if self.schema != schema:
            raise WriteError(f"Another writer has just made {self.path} with other columns.")

    def marker(self, name: str) -> int | None:
        return self._table.transaction_version(name) if self.exists else None

    def names(self) -> list[str]:
        return [*map(unquote, self._listing()["path"].to_pylist())] if self.exists else []

    def files(self, column: str, layout: Layout, starts: Numbers | None, span: int) -> list[File]:
        """Those with rows whose `column` may be in one of the spans of slides at `starts`."""
        if not self.exists or not (listing := self._listing()).num_rows:
            return []
        first, last = (_slides(listing, column, layout, side) for side in ("min", "max"))
        wanted = (
            first <= last if starts is None else count_within(starts, first - span + 1, last) > 0
        )
        chosen = listing.filter(wanted).select(["path", "size_bytes", "num_records"]).to_pydict()
        written = listing["modification_time"].cast(pa.int64()).to_numpy()[wanted] * 1000
        columns = *chosen.values(), written.tolist(), first[wanted].tolist(), last[wanted].tolist()
        files = (File(unquote(path), *facts) for path, *facts in zip(*columns, strict=True))
        return sorted(files, key=lambda file: (file.first, file.name))

    def require_untouched(self, remedy: str) -> None:
        rows = pc.sum(self._listing()["num_records"]).as_py() if self.exists else 0
        if (rows or 0) != self.record.get("rows", 0):
            raise WriteError(
                f"Something else has added rows to {self.path}, or deleted some. Only compaction "
                f"is safe. {remedy}"
            )

    def commit(
        self,
        add: Sequence[AddAction] = (),
        remove: Sequence[File] = (),
        *,
        counts: Counts | None = None,
        markers: Mapping[str, int] = {},
        forward: tuple[str, Sequence[AddAction]] | None = None,
        **changes: Any,
    ) -> bool:
        """Return false if a rival came first. Either way, move on to the latest version.

        `changes` go into the record. The files in `forward` are for the table at that relative
        path, and reach it exactly once: whoever opens this version next sees to it.
        """
        counts = self.counts if counts is None else counts
        growth = sum(json.loads(a.stats)["numRecords"] for a in add) - sum(f.rows for f in remove)
        record = {**self.record, **changes, "rows": self.record.get("rows", 0) + growth}
        if forward and forward[1]:
            record["outbox"] = {
                "table": forward[0],
                "serial": self.version + 1,
                "files": [*map(asdict, forward[1])],
            }
        old, new = self._record_number, secrets.randbits(62)
        np.savez(content := io.BytesIO(), record=json.dumps(record).encode(), **vars(counts))
        self._record_path(new).write_bytes(content.getvalue())
        removals = [RemoveAction(file.name, True, int(time.time() * 1000)) for file in remove]
        won = self._try([*add, *removals], {**markers, _RECORD: new})
        self._record_path(old if won else new).delete()
        self.refresh()
        return won

    def tidy(self) -> None:
        """Delete what was replaced, or left by a writer that was killed, over a day ago."""
        if not self.exists:
            return
        before = time.time() - _GRACE_HOURS * 3600
        with suppress(CommitFailedError):
            if self._table.vacuum(_GRACE_HOURS, False, False, full=True):
                cleanup.delete_spent_manifests(self.path, before)
        self.refresh()
        cleanup.delete_if_old(self.path, before, prefix="_vaws-")
        current = self._record_path(self._record_number)
        cleanup.delete_if_old(self.path / _RECORDS, before, keep=current)
        cleanup.delete_empty_partitions(self.path, time.time() - 3600)

    def _is_behind(self) -> bool:
        """Two calls to stat, so it can be asked many times a second."""
        this, following = (self.path / f"_delta_log/{self.version + n:020}.json" for n in (0, 1))
        if not self.exists:
            return following.exists() or (following / "../_last_checkpoint").exists()
        return following.exists() or not this.exists()

    def _load(self) -> None:
        self._table = table = self.path.delta_table()
        self.version, self._files, metadata = table.version(), None, table.metadata()
        self.id, self.schema = (
            metadata.id,
            StructType.fromJson(json.loads(table.schema().to_json())),
        )
        try:
            self._adopt(metadata.configuration)
        except ConfigurationError:
            self.version = -1
            raise
        self._record_number = self.marker(_RECORD)
        if self._record_number is not None:
            with np.load(io.BytesIO(self._record_path(self._record_number).read_bytes())) as saved:
                self.record = json.loads(saved["record"].item())
                self.counts = Counts(saved["keys"], saved["values"])

    def _adopt(self, properties: Mapping[str, str]) -> None:
        if _PARAMETERS not in properties:
            raise ConfigurationError(f"{self.path} is a Delta table that is not ours.")
        stored = json.loads(properties[_PARAMETERS])
        if stored["format"] != FORMAT:
            raise ConfigurationError(
                f"{self.path} has format {stored['format']}, and this release reads {FORMAT}. "
                "Upgrade vaws-spark."
            )
        for name, value in self.parameters.items():
            if stored.get(name, value) != value:
                raise ConfigurationError(
                    f"{self.path} was made with another {name}: {stored[name]}, not {value}. "
                    "Use the same, or a new path."
                )
        if not has_plain_files(self._table):
            raise ConfigurationError(
                f"{self.path} has been given column mapping or deletion vectors, which window "
                "tables cannot have."
            )
        self.parameters |= stored

    def _listing(self) -> pa.Table:
        if self._files is None:
            self._files = pa.table(self._table.get_add_actions(flatten=True))
        return self._files

    def _try(self, actions: list[Any], markers: Mapping[str, int]) -> bool:
        transactions = [Transaction(*marker) for marker in markers.items()]
        try:
            self._table.create_write_transaction(
                actions,
                "append",
                self._table.schema(),
                self._table.metadata().partition_columns,
                commit_properties=CommitProperties(None, 0, transactions),
            )
        except CommitFailedError as error:
            if self._is_behind():
                return False
            raise WriteError(f"The commit to {self.path} failed: {error}") from error
        return True

    def _forward(self, table: str, serial: int, files: list[dict[str, Any]]) -> None:
        other, actions = Store(self.path / table), [AddAction(**file) for file in files]
        while other.exists and (other.marker(_OUTBOX) or 0) < serial:
            if other._try(actions, {_OUTBOX: serial}):
                return
            other.refresh()

    def _record_path(self, number: int | None) -> Place:
        return self.path / _RECORDS / f"{number}.npz"


def _slides(listing: pa.Table, column: str, layout: Layout, side: str) -> Numbers:
    """The least or greatest slide in each file. `column` holds times, or the numbers of slides."""
    unknown = -FAR if side == "min" else FAR
    names = [n for n in (f"partition.{column}", f"{side}.{column}") if n in listing.column_names]
    if not names:
        return np.full(listing.num_rows, unknown)
    bounds = listing[names[0]]
    numbers: Numbers = bounds.cast(pa.int64()).fill_null(unknown).to_numpy()
    return layout.slide_at(numbers) if pa.types.is_timestamp(bounds.type) else numbers
