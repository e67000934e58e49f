"""Dates as people spell them, and the order of day and month in one file."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import date
from functools import cached_property

MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
_FILLER = re.compile(r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|of")
_ORDERS = ("dmy", "mdy", "ymd")


def readings(text: str) -> dict[str, date]:
    """The dates that the text can be, by order. A date that shows its own order is under "".

    >>> sorted(readings("01/02/2024")), sorted(readings("1 Feb 2024"))
    (['dmy', 'mdy'], [''])
    """
    words = [
        word
        for word in re.findall(r"[0-9]+|[^\W0-9_]+", text.lower())
        if not _FILLER.fullmatch(word)
    ]
    if len(words) == 1 and len(words[0]) == 8:
        words = [words[0][:4], words[0][4:6], words[0][6:]]
    if len(words) != 3:
        return {}
    if len(words[0]) == 4 and words[0].isdigit():
        orders = {"": "ymd"}
    elif words[0].isalpha() or words[1].isalpha():
        orders = {"": "mdy" if words[0].isalpha() else "dmy"}
    else:
        orders = {order: order for order in _ORDERS}
    found = {}
    for key, order in orders.items():
        parts = dict(zip(order, words, strict=True))
        with suppress(ValueError, OverflowError):
            found[key] = _date(parts["y"], parts["m"], parts["d"])
    return found


def _date(year: str, month: str, day: str) -> date:
    if len(year) not in (2, 4):
        raise ValueError(year)
    century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000  # as in POSIX
    named = [n for n, name in enumerate(MONTHS, 1) if len(month) >= 3 and name.startswith(month)]
    return date(century + int(year), named[0] if named else int(month), int(day))


class Dates:
    def __init__(self, all_in_file: Callable[[], Iterable[str]]) -> None:
        self._all_in_file = all_in_file

    def possible(self, text: str) -> dict[str, date]:
        """The readings of a date that agree with the rest of its file."""
        found = readings(text)
        return {order: day for order, day in found.items() if not order or order in self._orders}

    @cached_property
    def _orders(self) -> set[str]:
        """The first dates that can settle it do, so a log keeps its order as it grows."""
        orders = set(_ORDERS)
        for text in self._all_in_file():
            orders = orders & readings(text).keys() or orders
            if len(orders) == 1:
                break
        return orders
