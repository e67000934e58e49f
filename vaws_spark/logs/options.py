"""What a caller can tell the readers that a file does not."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from vaws_spark.errors import LogError
from vaws_spark.logs.aliases import ALIASES

Needs = Literal["port", "destination", "failures", "bytes", "source"]

NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


def option(name: str, value: str) -> str:
    """How a message names an option, to users of the command and of the library."""
    flag = "column" if name == "columns" else name.replace("_", "-")
    return f"--{flag} {value} (LogOptions.{name})"


@dataclass(frozen=True)
class LogOptions:
    columns: Mapping[str, str] = field(default_factory=dict)  # our name -> the file's name
    timezone: str = "UTC"  # of times that name no zone
    year: int | None = None  # of the first line of a syslog that gives none
    time_format: str | None = None  # for strptime, or the unit of epoch numbers

    def __post_init__(self) -> None:
        if unknown := sorted(self.columns.keys() - ALIASES.keys()):
            raise LogError(
                f"{option('columns', unknown[0] + '=...')} must name one of {', '.join(ALIASES)}."
            )
        if self.year is not None and not 1000 <= self.year <= 9999:
            raise LogError(f"{option('year', str(self.year))} must have four digits.")
        try:
            pc.assume_timezone(pa.array([0], pa.timestamp("s")), self.timezone)
        except pa.ArrowInvalid as error:
            raise LogError(
                f"{option('timezone', repr(self.timezone))} is not a zone such as Europe/Paris."
            ) from error
        if self.time_format not in (None, *NANOSECONDS) and not _keeps_date(str(self.time_format)):
            raise LogError(
                f"{option('time_format', repr(self.time_format))} must be s, ms, us, ns or a "
                "strptime format with a year, a month and a day, such as '%d/%m/%Y %H:%M:%S'."
            )


def _keeps_date(time_format: str) -> bool:
    """strptime would fill a missing part with that of 1 January 1900."""
    probe = datetime(2001, 2, 3, tzinfo=timezone.utc)
    try:
        return datetime.strptime(probe.strftime(time_format), time_format).date() == probe.date()
    except (ValueError, re.error):
        return False
