"""A file's statistics for the Delta log, taken on the driver from its verified footer."""

import json
import math
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

_COLUMNS = 32  # Delta's default
_LONGEST_STRING = 64


def statistics(footer: Any) -> str:
    """JSON, from Parquet's `FileMetaData`. A bound that is not sure is left out, as is safe."""
    groups = [footer.row_group(number) for number in range(footer.num_row_groups)]
    least, most, nulls = {}, {}, {}
    for number in range(min(footer.num_columns, _COLUMNS) if groups else 0):
        column, chunks = footer.schema.column(number), [g.column(number).statistics for g in groups]
        if column.path != column.name or not all(c and c.has_null_count for c in chunks):
            continue
        nulls[column.name] = str(sum(chunk.null_count for chunk in chunks))
        filled = [chunk for chunk in chunks if chunk.num_values]
        with suppress(ValueError, OverflowError):  # such as a date after the year 9999
            # A NaN fails the comparison, and Python's max() would pass over it.
            if filled and all(c.has_min_max and c.min <= c.max for c in filled):
                low, high = min(c.min for c in filled), max(c.max for c in filled)
                least[column.name], most[column.name] = _bound(low, 0), _bound(high, 999)
    parts = {"minValues": least, "maxValues": most, "nullCount": nulls}
    return _object(
        {"numRecords": str(footer.num_rows), **{k: _object(v) for k, v in parts.items()}}
    )


def _bound(value: Any, microseconds: int) -> str:
    """As JSON. The log has milliseconds, so an upper bound is rounded up."""
    if isinstance(value, datetime):
        text = (value + timedelta(microseconds=microseconds)).isoformat(timespec="milliseconds")
        return json.dumps(text.replace("+00:00", "Z"))
    if isinstance(value, date):
        return json.dumps(value.isoformat())
    if isinstance(value, Decimal):
        return f"{value:f}"
    is_number = type(value) in (int, float) and math.isfinite(value)
    if is_number or (isinstance(value, str) and len(value.encode()) < _LONGEST_STRING):
        return json.dumps(value)
    raise ValueError("no bound")


def _object(members: dict[str, str]) -> str:
    """The values are JSON already, since `json` would turn a decimal into a float."""
    return "{" + ",".join(f"{json.dumps(key)}:{value}" for key, value in members.items()) + "}"
