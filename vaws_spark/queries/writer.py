"""`VerifiedWriter`: the interface of `DataFrameWriter`."""

import os
from typing import Any

from pyspark.sql import DataFrameWriter

from vaws_spark.errors import WriteError
from vaws_spark.queries import columns, surface, tables
from vaws_spark.queries.frame import VerifiedDataFrame
from vaws_spark.queries.requests import Request, save_mode
from vaws_spark.replication.callsite import call_site


class VerifiedWriter(DataFrameWriter):
    """Files are staged, read back on other failure domains, and then published by the driver."""

    def __init__(self, frame: VerifiedDataFrame) -> None:
        self._frame, self._spark = frame, frame.sparkSession
        self._format: str | None = None
        self._mode = "error"
        self._partition_by: list[str] = []
        self._options: dict[str, str] = {}

    def format(self, source: str | None) -> "VerifiedWriter":
        self._format = source.lower() if source else self._format
        return self

    def mode(self, saveMode: str | None) -> "VerifiedWriter":
        self._mode = self._mode if saveMode is None else save_mode(saveMode)
        return self

    def option(self, key: str, value: Any) -> "VerifiedWriter":
        if value is not None:
            self._options[key.lower()] = str(value).lower() if type(value) is bool else str(value)
        return self

    def options(self, **options: Any) -> "VerifiedWriter":
        for key, value in options.items():
            self.option(key, value)
        return self

    def partitionBy(self, *cols: Any) -> "VerifiedWriter":
        if cols != (None,):
            is_list = len(cols) == 1 and isinstance(cols[0], (list, tuple))
            self._partition_by = list(cols[0] if is_list else cols)
        return self

    def save(
        self,
        path: "str | os.PathLike[str] | None" = None,
        format: str | None = None,
        mode: str | None = None,
        partitionBy: Any = None,
        **options: Any,
    ) -> None:
        self.format(format).mode(mode).partitionBy(partitionBy).options(**options)
        if bool(path) == ("path" in self._options):
            raise WriteError("Give the path once: to save(), or as the option path.")
        tables.save(self._frame, self._request(), os.fspath(path or self._options["path"]))

    def parquet(
        self,
        path: "str | os.PathLike[str]",
        mode: str | None = None,
        partitionBy: Any = None,
        compression: str | None = None,
    ) -> None:
        self.save(path, "parquet", mode, partitionBy, compression=compression)

    def saveAsTable(
        self,
        name: str,
        format: str | None = None,
        mode: str | None = None,
        partitionBy: Any = None,
        **options: Any,
    ) -> None:
        self.format(format).mode(mode).partitionBy(partitionBy).options(**options)
        table = tables.Table.find(self._frame._bench, self._spark, name)
        tables.save_as_table(self._frame, self._request(table.format), table)

    def insertInto(self, tableName: str, overwrite: bool | None = None) -> None:
        """Columns are matched by position."""
        if self._partition_by:
            raise WriteError("insertInto takes the table's partitioning. Leave out partitionBy.")
        replaces = self._mode == "overwrite" if overwrite is None else overwrite
        self._format, self._mode = None, "overwrite" if replaces else "append"
        table = tables.Table.existing(self._frame._bench, self._spark, tableName)
        rows: Any = columns.by_position(self._frame, table.schema().names)
        tables.insert(rows, self._request(table.format), table)

    def _request(self, default_format: str = "") -> Request:
        format = self._format or default_format or self._spark.conf.get("spark.sql.sources.default")
        return Request(
            self._spark,
            call_site(),
            str(format).lower(),
            self._mode,
            self._partition_by,
            self._options,
        )


surface.refuse_the_rest(VerifiedWriter, DataFrameWriter)
