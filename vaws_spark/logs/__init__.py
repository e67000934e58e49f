"""Network and login logs, read as batches of one schema."""

from vaws_spark.logs.events import SCHEMA
from vaws_spark.logs.options import LogOptions
from vaws_spark.logs.reader import read_log

__all__ = ["SCHEMA", "LogOptions", "read_log"]
