"""SQL that gives each row the slides, segments or windows that it belongs to."""

import numpy as np
from pyspark.sql import DataFrame

from vaws_spark.queries.columns import quoted
from vaws_spark.windows.counts import Numbers
from vaws_spark.windows.layout import Layout

SLIDE, WINDOW = "vaws_slide", "vaws_window"
_RANGES = 4


def slide_of(time: str, layout: Layout) -> str:
    """Rounded down, where `div` alone would round toward 1970."""
    since = f"(unix_micros({quoted(time)}) - {layout.offset}L)"
    return f"(({since} - pmod({since}, {layout.slide}L)) div {layout.slide}L)"


def among(number: str, keys: Numbers) -> str:
    """Ranges where there are few, since a range's bounds need no new generated code."""
    runs = np.split(keys, np.flatnonzero(np.diff(keys) > 1) + 1) if len(keys) else []
    if len(runs) > _RANGES:
        return f"({number} IN ({', '.join(f'{key}L' for key in keys.tolist())}))"
    return f"({' OR '.join(f'{number} BETWEEN {r[0]}L AND {r[-1]}L' for r in runs) or 'false'})"


def within(time: str, layout: Layout, first: int, last: int) -> str:
    """On the column itself, so that Parquet's statistics can skip rows."""
    start, end = (f"timestamp_micros({layout.start(int(n))}L)" for n in (first, last + 1))
    return f"{quoted(time)} >= {start} AND {quoted(time)} < {end}"


def spread(rows: DataFrame, slide: str, keys: Numbers, span: int, name: str) -> DataFrame:
    """Copy each row to each of the spans at `keys` that has its slide, named in a new column.

    No row may be before the first span or after the last.
    """
    if len(keys) == 1:
        return rows.selectExpr("*", f"{keys[0]}L AS {name}")
    starts = f"sequence(greatest({slide} - {span - 1}, {keys[0]}L), least({slide}, {keys[-1]}L))"
    key = slide if span == 1 else f"explode({starts})"
    return rows.selectExpr("*", f"{key} AS {name}").where(among(name, keys))


def stamped(rows: DataFrame, window: str, layout: Layout, names: list[str]) -> DataFrame:
    """The window's bounds, and then these columns."""
    start = f"{window} * {layout.slide}L + {layout.offset}L"
    return rows.selectExpr(
        f"timestamp_micros({start}) AS window_start",
        f"timestamp_micros({start} + {layout.window}L) AS window_end",
        *map(quoted, names),
    )
