"""How many bytes each row stands for."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from vaws_spark.logs.aliases import folded
from vaws_spark.logs.endpoints import read_values
from vaws_spark.logs.rows import Rows, mask

DIRECTIONS = ("received", "sent")
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.'\u2019\s])\d{3}(?:\1\d{3}){0,3}")
_PARTS = re.compile(r"\+?(\d[\d,.'\u2019\s]{0,30}?(?:e\+?\d\d?)?)\s?(?:([kmgt])(i?))?(?:b|bytes?)?")
_DECIMAL = re.compile(r"\d+(?:[.,]\d*)?(?:e\+?\d+)?")


def read_sizes(rows: Rows) -> pa.Array:
    """The total if the log has one, or else both directions. Zeek leaves those unset for none."""
    has_total = "bytes" in rows.cells
    has_directions = not has_total and bool(rows.cells.keys() & DIRECTIONS)
    total = pa.repeat(0, len(rows))
    for ours in DIRECTIONS if has_directions else ["bytes" if has_total else "length"]:
        text = rows.text(ours)
        sizes = read_values(text, r"^\d{1,15}$", _size, pa.int64())
        is_due = mask(text.is_valid()) | (not has_directions)
        rows.reject(mask(sizes.is_null()) & is_due, "count of bytes", text)
        total = pc.add(total, sizes.fill_null(0))
    if folded(rows.names.get("sent", "")) == "flowbytestoserver":
        # Each of Suricata's alerts repeats what its flow has carried so far.
        return pc.if_else(mask(pc.not_equal(rows.text("event"), "flow")), 0, total)
    return total


def _size(text: str) -> int | None:
    """
    >>> [_size(text) for text in ("1500.000", "1,500", "1.500.000 B", "1.5 M", "2KiB", "1e+05")]
    [1500, 1500, 1500000, 1500000, 2048, 100000]
    >>> [_size(text) for text in ("1.500", "1.5", "-1", "1e99")]
    [None, None, None, None]
    """
    if not (parts := _PARTS.fullmatch(text.lower())):
        return None
    digits, unit, is_binary = parts.groups()
    if _GROUPED.fullmatch(digits):
        digits = "" if _AMBIGUOUS.fullmatch(digits) else re.sub(r"\D", "", digits)
    if not _DECIMAL.fullmatch(digits):
        return None
    size: float = float(digits.replace(",", "."))
    if unit:
        size = round(size * (1024 if is_binary else 1000) ** (1 + "kmgt".index(unit)))
    return int(size) if size < 1e15 and size == int(size) else None
