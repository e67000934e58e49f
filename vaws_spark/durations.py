"""Durations as people write them, in whole microseconds."""

import re
from datetime import timedelta
from fractions import Fraction

Duration = str | timedelta

SECOND = 1_000_000
_UNITS = {
    7 * 86_400 * SECOND: ["w", "week", "weeks"],
    86_400 * SECOND: ["d", "day", "days"],
    3600 * SECOND: ["h", "hr", "hour", "hours"],
    60 * SECOND: ["m", "min", "mins", "minute", "minutes"],
    SECOND: ["s", "sec", "secs", "second", "seconds", ""],
    1000: ["ms", "millisecond", "milliseconds"],
}
_SIZES = {name: size for size, names in _UNITS.items() for name in names}
_TERM = r"([0-9]{1,12}(?:\.[0-9]{1,9})?) *([a-z]+|$) *"


def microseconds(duration: Duration) -> int | None:
    """None if it is no duration.

    >>> microseconds("1h 30m"), microseconds("-1.5 seconds"), microseconds("1 month")
    (5400000000, -1500000, None)
    """
    if isinstance(duration, timedelta):
        return duration // timedelta(microseconds=1)
    text = str(duration).strip().lower()
    terms = re.findall(_TERM, text) if re.fullmatch(f"-?(?:{_TERM})+", text) else []
    if not terms or any(unit not in _SIZES for _, unit in terms):
        return None
    total = round(sum(Fraction(number) * _SIZES[unit] for number, unit in terms))
    return -total if text.startswith("-") else total


def spelled(duration: int) -> str:
    """
    >>> spelled(90 * 60 * SECOND), spelled(-1000)
    ('90m', '-1ms')
    """
    size = next((size for size in _UNITS if duration % size == 0 and duration), SECOND)
    return f"{duration / size:.15g}{_UNITS[size][0]}"
