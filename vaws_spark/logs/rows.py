"""What every format is first read into: our columns, still as text."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Mask = NDArray[np.bool_]

_NO_VALUE = pa.array(["", "-", "(empty)", "?", "n/a", "na", "nan", "null", "none", "unknown"])
_PADDING = " \t\xa0\"'"


@dataclass
class Rows:
    names: Mapping[str, str]  # our name -> the file's name
    cells: Mapping[str, pa.Array]  # by our name
    lines: Sequence[int]
    problems: dict[int, str] = field(default_factory=dict)  # by row
    has_own_time_format: bool = False  # so the caller's does not apply
    skipped: int = 0  # lines that were understood, and hold no event

    def __len__(self) -> int:
        return len(self.lines)

    def text(self, ours: str) -> pa.Array:
        """A column without padding. It is null where the log gives no value."""
        if ours not in self.cells:
            return pa.nulls(len(self), pa.string())
        text = pc.utf8_trim(_as_text(self.cells[ours]), _PADDING)
        return pc.if_else(pc.is_in(pc.ascii_lower(text), _NO_VALUE), None, text)

    def reject(self, where: Mask, what: str, text: pa.Array, why: str = "cannot be read") -> None:
        """A row keeps its first problem."""
        rows = np.flatnonzero(where)
        for row, value in zip(rows.tolist(), text.take(rows).to_pylist(), strict=True):
            problem = f"no {what}" if value is None else f"the {what} {value[:60]!r} {why}"
            self.problems.setdefault(row, problem)


class RowsBuilder:
    """Gathers rows that are read one by one."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self._names = names
        self._records: list[Sequence[str | None]] = []
        self._lines: list[int] = []
        self._problems: dict[int, str] = {}

    def add(self, line: int, record: Sequence[str | None]) -> None:
        """`record` is in the order of the names."""
        self._records.append(record)
        self._lines.append(line)

    def reject(self, line: int, problem: str) -> None:
        self._problems[len(self._lines)] = problem
        self.add(line, [None] * len(self._names))

    def build(self) -> Rows:
        cells = {
            ours: pa.array([record[place] for record in self._records], pa.string())
            for place, ours in enumerate(self._names)
        }
        return Rows(self._names, cells, self._lines, self._problems)


def _as_text(values: pa.Array) -> pa.Array:
    if pa.types.is_floating(values.type):  # through decimals, which print with no exponent
        values = values.cast(pa.float64())
        values = pc.if_else(pc.less(pc.abs(values), 1e30), values, None).cast(pa.decimal128(38, 6))
    return values.cast(pa.string())


def mask(condition: pa.Array) -> Mask:
    """Null is false."""
    return np.array(condition.fill_null(False).to_numpy(zero_copy_only=False))


def map_distinct(text: pa.Array, read: Callable[[str], Any], kind: pa.DataType) -> pa.Array:
    encoded = text.dictionary_encode()
    distinct = pa.array([read(value) for value in encoded.dictionary.to_pylist()], kind)
    return distinct.take(encoded.indices)
