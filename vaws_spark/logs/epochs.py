"""Times that count from 1970."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vaws_spark.errors import LogError
from vaws_spark.logs.clocks import millionths
from vaws_spark.logs.options import NANOSECONDS, option
from vaws_spark.logs.rows import Rows, mask

_LAST_SECOND = 253_402_300_799  # of the year 9999
_FIRST_SECOND = -62_135_596_800  # of the year 1
_NUMBER = r"^(?P<sign>-?)(?P<whole>\d{1,19})(?:[.,](?P<fraction>\d*))?$"
# Unit by number of digits. Other lengths are no time of ours: 20240102030405 has 14.
_UNITS = {"s": range(11), "ms": (12, 13), "us": (15, 16), "ns": (18, 19)}


def from_numbers(text: pa.Array, unit: str | None) -> pa.Array:
    parts = pc.extract_regex(text, _NUMBER)
    digits = pc.struct_field(parts, "whole").fill_null("0")
    whole = digits.cast(pa.uint64()).to_numpy()
    if unit:
        scale = np.full(len(text), NANOSECONDS[unit])
    else:
        scales = np.zeros(20, np.int64)
        for name, lengths in _UNITS.items():
            scales[list(lengths)] = NANOSECONDS[name]
        scale = scales[pc.binary_length(digits).to_numpy()]
    sign = np.where(mask(pc.equal(pc.struct_field(parts, "sign"), "-")), -1, 1)
    seconds = whole * (sign * scale / 1e9)
    is_time = mask(parts.is_valid()) & (scale > 0) & (whole < 2**63)
    is_time &= (seconds >= _FIRST_SECOND) & (seconds <= _LAST_SECOND)
    count = whole.astype(np.int64)
    micros = np.where(scale == 1, count // 1000, count * (scale // 1000))
    return pa.array(sign * (micros + millionths(parts) * scale // 10**9), mask=~is_time)


def refuse_day_numbers(text: pa.Array, rows: Rows) -> None:
    """A spreadsheet's count of days, or 20240102, would pass for seconds in 1970."""
    row = pc.index(text.is_valid(), True).as_py()
    if row < 0 or rows.names.get("source") == "id.orig_h":  # Zeek counts seconds
        return
    if re.fullmatch(r"(?:[3-5]\d{4}|20\d\d[01]\d[0-3]\d)(?:[.,]\d*)?", value := text[row].as_py()):
        raise LogError(
            f"line {rows.lines[row]}: the time {value!r} can be a date or seconds since 1970. "
            f"Save it as a date with a time of day, or give {option('time_format', 's')}."
        )
