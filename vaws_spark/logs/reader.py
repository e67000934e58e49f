"""Tells a log's format by its content, and reads it."""

import lzma
import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa

from vaws_spark.errors import LogError
from vaws_spark.logs import syslog
from vaws_spark.logs.columns import Wanted
from vaws_spark.logs.delimited import read_delimited
from vaws_spark.logs.events import to_events
from vaws_spark.logs.files import read_lines
from vaws_spark.logs.header import Headers
from vaws_spark.logs.json_lines import read_json_lines
from vaws_spark.logs.options import LogOptions, Needs, option
from vaws_spark.logs.parquet import is_parquet, read_parquet
from vaws_spark.logs.rows import Rows
from vaws_spark.logs.sshd import read_sshd
from vaws_spark.logs.times import Times

_HEAD_LINES = 100
_HEAD_WIDTH = 1 << 16
_DEFAULTS = LogOptions()
_JSON = re.compile(r'\s*(?:\[\s*(?:\{|$)|\{\s*(?:"|$))')


def read_log(
    path: str | os.PathLike[str], needs: Needs, options: LogOptions = _DEFAULTS
) -> Iterator[pa.RecordBatch]:
    """The log's events as batches of `SCHEMA`, in the order of the file.

    A row that cannot be read has a null `time` and a `problem`. `LogError` can come after some
    batches, and then voids them.
    """
    try:
        yield from _read_events(Path(path), needs, options)
    except LogError as error:
        raise LogError(f"Cannot read {path}: {error}") from None
    except (OSError, EOFError, lzma.LZMAError, pa.ArrowException) as error:
        raise LogError(f"Cannot read {path}: it is damaged or unreadable ({error}).") from error


def _read_events(path: Path, needs: Needs, options: LogOptions) -> Iterator[pa.RecordBatch]:
    if not path.is_file():  # a pipe would not do, as the start is read twice
        raise LogError("it is not a regular file." if path.exists() else "there is no such file.")
    wanted = Wanted(needs, options.columns)
    times = Times(options, lambda: _read_rows(path, wanted, options))
    first_problem, has_read = None, False
    for rows in _read_rows(path, wanted, options):
        has_read |= rows.skipped > 0
        if not rows:
            continue
        events = to_events(rows, needs, times)
        has_read |= len(rows.problems) < len(rows)
        if not has_read:
            first_problem = first_problem or events["problem"][0].as_py()
        if len(events):
            yield events
    if first_problem and not has_read:
        is_time = ": the time " in first_problem
        fix = option("time_format", "FORMAT") if is_time else option("columns", "OURS=NAME")
        raise LogError(f"no row can be read, from {first_problem}. Check the file, or give {fix}.")


def _read_rows(path: Path, wanted: Wanted, options: LogOptions) -> Iterator[Rows]:
    if is_parquet(path):
        return read_parquet(path, wanted)
    head = [(number, line[:_HEAD_WIDTH]) for number, line in islice(read_lines(path), _HEAD_LINES)]
    # journalctl prints only "-- No entries --" for an empty log.
    if all(line.startswith("-- ") for _, line in head) and len(head) < _HEAD_LINES:
        return iter(())
    headers = Headers(wanted)
    for _, line in head:  # the first line of a known kind decides
        if _JSON.match(line):
            return read_json_lines(path, wanted)
        if (parts := syslog.LINE.match(line)) and parts["program"]:
            if wanted.needs not in ("failures", "source"):
                lacking = wanted.needs.removesuffix("s")
                raise LogError(f"it is a syslog, which has failed logins and no {lacking}s.")
            return read_sshd(path, options.year)
        if headers.layout(line):
            break
    return read_delimited(path, head, wanted)
