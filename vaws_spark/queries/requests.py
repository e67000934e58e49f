"""What a write asks for, checked before anything runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pyspark.sql import SparkSession

from vaws_spark.errors import UnsupportedOperationError, WriteError
from vaws_spark.queries.files import Layout

_MODES = {"error": "error", "errorifexists": "error", "default": "error"}
_MODES |= {mode: mode for mode in ("append", "overwrite", "ignore")}
_COMMON = ["compression", "maxRecordsPerFile", "partitionOverwriteMode", "path"]
_OPTIONS = {"parquet": _COMMON, "delta": [*_COMMON, "replaceWhere", "txnAppId", "txnVersion"]}


@dataclass(frozen=True)
class Request:
    spark: SparkSession
    action: str
    format: str
    mode: str = "error"
    partition_by: Sequence[str] = ()
    options: Mapping[str, str] = field(default_factory=dict)  # by lower-case name
    casts: bool = False  # whether values are converted to the table's types, as by INSERT

    def __post_init__(self) -> None:
        if self.format not in _OPTIONS:
            raise UnsupportedOperationError(
                f"The format {self.format} is refused: only Parquet and Delta files can be read "
                "back and matched."
            )
        known = _OPTIONS[self.format]
        if unknown := self.options.keys() - map(str.lower, known):
            raise UnsupportedOperationError(
                f"The option {min(unknown)} is refused, since ignoring it could lose data. "
                f"A verified {self.format} write takes {', '.join(known)}."
            )
        if self.replace_where is not None and self.mode != "overwrite":
            raise WriteError("replaceWhere needs mode('overwrite').")
        dynamic = self.options.get("partitionoverwritemode", "").lower() == "dynamic"
        if self.replace_where is not None and dynamic:
            raise WriteError("Use replaceWhere or dynamic partition overwrite, not both.")

    @property
    def replace_where(self) -> str | None:
        return self.options.get("replacewhere")

    @property
    def is_dynamic(self) -> bool:
        """Whether an overwrite replaces only the partitions that it has rows for."""
        key = "spark.sql.sources.partitionOverwriteMode"
        choice = self._setting("partitionOverwriteMode", key) or "static"
        if choice.lower() not in ("static", "dynamic"):
            raise WriteError(
                f"partitionOverwriteMode is {choice!r}, but must be static or dynamic."
            )
        return self.mode == "overwrite" and choice.lower() == "dynamic"

    @property
    def transaction(self) -> tuple[str, int] | None:
        prefix = "spark.databricks.delta.write."
        application = self._setting("txnAppId", prefix + "txnAppId")
        version = self._setting("txnVersion", prefix + "txnVersion")
        if bool(application) != version.isdecimal() or bool(application) != bool(version):
            raise WriteError("Give txnAppId and txnVersion together, the second a whole number.")
        return (application, int(version)) if application else None

    def layout(self, partition_by: Sequence[str]) -> Layout:
        rows = self._setting("maxRecordsPerFile", "spark.sql.files.maxRecordsPerFile") or "0"
        if not rows.lstrip("-").isdecimal():
            raise WriteError(f"maxRecordsPerFile is {rows!r}, but must be a whole number.")
        # A shredded variant reads back as other bytes.
        settings = {"spark.sql.variant.writeShredding.enabled": "false"}
        if "compression" in self.options:
            settings["spark.sql.parquet.compression.codec"] = self.options["compression"]
        if self.format == "delta":
            settings["spark.sql.parquet.outputTimestampType"] = "TIMESTAMP_MICROS"
        return Layout(partition_by, settings, int(rows), self.format == "delta")

    def _setting(self, option: str, key: str) -> str:
        return self.options.get(option.lower(), self.spark.conf.get(key, None) or "")


def save_mode(text: str) -> str:
    if text.lower() not in _MODES:
        raise WriteError(f"The mode is {text!r}, but must be append, overwrite, ignore or error.")
    return _MODES[text.lower()]
