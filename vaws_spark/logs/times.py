"""Times, from epoch numbers and from text, as microseconds in UTC."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vaws_spark.errors import LogError
from vaws_spark.logs.clocks import date_text, format_of, time_of_day, utc_offset, written_parts
from vaws_spark.logs.dates import Dates
from vaws_spark.logs.epochs import from_numbers, refuse_day_numbers
from vaws_spark.logs.options import NANOSECONDS, LogOptions, option
from vaws_spark.logs.rows import Mask, Rows, map_distinct, mask

TIME = pa.timestamp("us", "UTC")
_LOCAL_TIME = pa.timestamp("us")


class Times:
    """Reads the times of one file. It is read again if the order of day and month is in doubt."""

    def __init__(self, options: LogOptions, reread: Callable[[], Iterable[Rows]]) -> None:
        self._options = options
        self._dates = Dates(lambda: _distinct_dates(reread()))
        self._is_at_start = True

    def read(self, rows: Rows) -> pa.Array:
        text = _time_text(rows)
        time_format = None if rows.has_own_time_format else self._options.time_format
        if time_format is None:
            times, is_local = _from_iso(text) or self._from_any(text, rows)
        elif time_format in NANOSECONDS:
            times, is_local = from_numbers(text, time_format), np.zeros(len(text), bool)
        else:
            times, is_local = _from_format(text, time_format)
        self._is_at_start &= text.null_count == len(text)
        rows.reject(mask(times.is_null()), "time", text)
        zone = self._options.timezone
        if zone == "UTC" or not is_local.any():
            return times.cast(TIME)
        early, late = (
            pc.assume_timezone(times.cast(_LOCAL_TIME), zone, ambiguous=end, nonexistent=end).cast(
                TIME
            )
            for end in ("earliest", "latest")
        )
        in_doubt = is_local & mask(pc.not_equal(early, late))
        rows.reject(in_doubt, "time", text, f"is skipped or repeated by the clocks of {zone}")
        return pc.if_else(is_local, early, times.cast(TIME))

    def _from_any(self, text: pa.Array, rows: Rows) -> tuple[pa.Array, Mask]:
        if self._is_at_start:
            refuse_day_numbers(text, rows)
        numbers = from_numbers(text, None)
        if numbers.null_count == text.null_count:
            return numbers, np.zeros(len(text), bool)
        parts = written_parts(text)
        days = map_distinct(
            date_text(parts), lambda day: self._day(day, parts, text, rows), pa.date32()
        )
        zones = pc.struct_field(parts, "zone")
        since_midnight = pc.subtract(
            time_of_day(parts), map_distinct(zones, utc_offset, pa.int64())
        )
        written = pc.add(days.cast(_LOCAL_TIME).cast(pa.int64()), since_midnight)
        return pc.coalesce(numbers, written), mask(pc.equal(zones, ""))

    def _day(self, day: str, parts: pa.StructArray, text: pa.Array, rows: Rows) -> date | None:
        possible = self._dates.possible(day)
        if len(set(possible.values())) < 2:
            return next(iter(possible.values()), None)
        row = pc.index(date_text(parts), day).as_py()
        formats = " or ".join(repr(format_of(parts[row].as_py(), order)) for order in possible)
        raise LogError(
            f"line {rows.lines[row]}: {text[row].as_py()!r} can be "
            f"{' or '.join(map(str, possible.values()))}, and no other date settles which. "
            f"Give {option('time_format', formats)}."
        )


def _time_text(rows: Rows) -> pa.Array:
    if "time" not in rows.cells:
        return rows.text("date")
    time = rows.text("time")
    if "date" not in rows.cells:
        return time
    # A spreadsheet may have given the date a midnight of its own.
    day = pc.replace_substring_regex(rows.text("date"), r"[T ]00:00(:00(\.0+)?)?$", "")
    is_clock = pc.match_substring_regex(time, r"^\d\d?:\d\d|^\d{6}$")
    return pc.if_else(is_clock, pc.binary_join_element_wise(day, time, " "), time)


def _from_iso(text: pa.Array) -> tuple[pa.Array, Mask] | None:
    """The quick way, if Arrow can read every value and each has a time of day."""
    if (pc.min(pc.binary_length(text)).as_py() or 0) >= len("2024-01-02 03:04"):
        for kind in (_LOCAL_TIME, TIME):
            with suppress(pa.ArrowInvalid):
                text[:1].cast(kind)  # fails sooner
                return text.cast(kind).cast(pa.int64()), np.full(len(text), kind.tz is None)
    return None


def _from_format(text: pa.Array, time_format: str) -> tuple[pa.Array, Mask]:
    def read(value: str) -> int | None:
        try:
            time = datetime.strptime(value, time_format)
        except ValueError:
            return None
        since_epoch = time.replace(tzinfo=None) - datetime(1970, 1, 1)
        return (since_epoch - (time.utcoffset() or timedelta())) // timedelta(microseconds=1)

    return map_distinct(text, read, pa.int64()), np.full(len(text), "%z" not in time_format)


def _distinct_dates(batches: Iterable[Rows]) -> Iterator[str]:
    for rows in batches:
        yield from date_text(written_parts(_time_text(rows))).drop_null().unique().to_pylist()
