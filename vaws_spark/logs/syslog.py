"""The frame of a syslog line, and the year that its classic form leaves out."""

import re
from datetime import datetime, timedelta, timezone
from pathlib import Path

from vaws_spark.logs.dates import MONTHS
from vaws_spark.logs.files import read_lines

_CLOCK = r"\d\d?:\d\d:\d\d(?:[.,]\d+)?"
LINE = re.compile(
    rf"""\s*(?:<\d+>(?:1\ )?)?
    (?P<time>
        (?P<month>{"|".join(month[:3] for month in MONTHS)})\s+(?P<day>\d\d?)\s+
            (?P<year>\d{{4}}\s+)?(?P<clock>{_CLOCK})
        | (?:[a-z]{{3}}\ )?\d{{4}}-\d\d-\d\d[T\ ]{_CLOCK}(?:Z|\ ?[+-]\d\d:?\d\d|\ UTC)?
        | \d{{9,10}}\.\d{{6}}
    )\s+
    (?:
        (?:\S+\s+)??last\ message\ repeated\ (?P<repeats>\d{{1,9}})\ times?\s*$
        | (?:(?P<host>\S*[^\s:])\s+(?:\w+\.\w+\s+)?)?
          (?P<program>[^\s\[:]+)(?:(?:\[\d+\])?:|\ \d+\ -\ -)(?:\s+|$)(?P<message>.*)
        | (?P<other>.*)
    )""",
    re.VERBOSE | re.IGNORECASE,
)
_MONTH_NUMBERS = {month[:3]: number for number, month in enumerate(MONTHS, 1)}


class Calendar:
    """Follows the year through a log."""

    def __init__(self, first_year: int) -> None:
        self.year = first_year
        self.month: int | None = None

    def turn_to(self, month_name: str) -> None:
        month = _MONTH_NUMBERS[month_name.lower()]
        if self.month is not None and month != self.month:
            # A step back of one month is a late line. Any other step is forward.
            step = (month - self.month + 1) % 12 - 1
            self.year += (self.month - 1 + step) // 12
        self.month = month


def first_year(path: Path) -> int:
    """Counted back from the last line, so that it stays the same as the log grows."""
    calendar, last_day = Calendar(0), (0, 0)
    for _, line in read_lines(path):
        if (parts := LINE.match(line)) and parts["month"] and not parts["year"]:
            calendar.turn_to(parts["month"])
            last_day = (calendar.month or 0, int(parts["day"]))
    # A day's slack covers every time zone.
    latest = datetime.fromtimestamp(path.stat().st_mtime, timezone.utc) + timedelta(days=1)
    return latest.year - (last_day > (latest.month, latest.day)) - calendar.year
