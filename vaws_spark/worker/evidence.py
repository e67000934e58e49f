"""Showing which records differ between two executions, without moving or unpickling them.

Each execution adds the text of every record into a small table of sums. In the difference of two
tables the common records cancel, and a cell left with a single record spells it out. Records go
to level k with probability 2^-(k+1), so some level has lone records however many differ.
For rows, `cluster/java/sql/Sketch.java` fills the table.
"""

import re
from collections.abc import Iterable
from hashlib import sha256
from typing import Any

from pyspark.resultiterable import ResultIterable

Table = dict[str, tuple[int, int, int]]  # cell -> count, sum of texts, sum of checks

_CELLS_PER_LEVEL = 64
_TEXT_BYTES = 120
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


def add(records: Iterable[Any], table: Table) -> None:
    """Give this copies of records: a `repr` may change what it describes, by filling a cache."""
    for record in records:
        whole = _ADDRESS.sub("", _describe(record)).encode(errors="replace")
        text = whole
        if len(whole) > _TEXT_BYTES:
            text = b"%s... #%08x" % (whole[: _TEXT_BYTES - 13], _hash(whole) >> 32)
        check = _hash(text)
        cell = f"{64 - check.bit_length()}.{check % _CELLS_PER_LEVEL}"
        count, texts, checks = table.get(cell, (0, 0, 0))
        table[cell] = count + 1, texts + int.from_bytes(text, "big"), checks + check


def surplus(table: Table, other: Table, limit: int = 5) -> list[str]:
    """A sample of the records that went into `table` more often than into `other`."""
    found = []
    for cell, sums in table.items():
        count, texts, checks = (
            a - b for a, b in zip(sums, other.get(cell, (0, 0, 0)), strict=True)
        )
        if count > 0 and 0 <= (number := texts // count) < 256**_TEXT_BYTES:
            text = number.to_bytes(_TEXT_BYTES, "big").lstrip(b"\0")
            if checks == count * _hash(text):
                found.append(text.decode(errors="replace"))
    return sorted(found)[:limit]


def _describe(record: Any) -> str:
    if isinstance(record, ResultIterable):
        return _describe(list(record))
    if type(record) is tuple and len(record) > 1:
        return f"({', '.join(map(_describe, record))})"
    try:
        return repr(record)
    except Exception:  # a broken repr is no reason to fail a task
        return f"<{type(record).__name__}>"


def _hash(text: bytes) -> int:
    return int.from_bytes(sha256(text).digest()[:8], "big")
