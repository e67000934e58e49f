"""How many bytes each row stands for."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from vaws_spark.logs.endpoints import read_values
from vaws_spark.logs.rows import Rows, mask

DIRECTIONS = ("received", "sent")
_UNITS = {"k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}  # as nfdump means them
_SCALED = re.compile(r"(\d{1,3}(?:[.,]\d{1,2})?)\s?([kmgt])b?")
_GROUPED = re.compile(r"[1-9]\d{0,2}(?:([,'\u2019\s])\d{3}(?:\1\d{3}){0,3}|(?:\.\d{3}){2,4})")
_PLAIN = re.compile(r"\+?(\d{1,15})(?:[.,](?:0{1,2}|0{4,}))?")


def read_sizes(rows: Rows) -> pa.Array:
    """The total if the log has one, or else both directions. Zeek leaves those unset for none."""
    total = pa.repeat(0, len(rows))
    for ours in ["bytes"] if "bytes" in rows.cells else DIRECTIONS:
        text = rows.text(ours)
        sizes = read_values(text, r"^\d{1,15}$", _size, pa.int64())
        is_due = mask(text.is_valid()) | (ours == "bytes")
        rows.reject(mask(sizes.is_null()) & is_due, "count of bytes", text)
        total = pc.add(total, sizes.fill_null(0))
    return total


def _size(text: str) -> int | None:
    """
    >>> [_size(text) for text in ("1500.0", "1,500", "1.500.000", "1.5 M", "1.500", "-1")]
    [1500, 1500, 1500000, 1500000, None, None]
    """
    if scaled := _SCALED.fullmatch(text.lower()):
        return round(float(scaled[1].replace(",", ".")) * _UNITS[scaled[2]])
    if _GROUPED.fullmatch(text):
        return int(re.sub(r"\D", "", text))
    return int(plain[1]) if (plain := _PLAIN.fullmatch(text)) else None
