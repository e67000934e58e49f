"""Finding the header of a delimited log, and the layout that it gives to the lines below."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass

from vaws_spark.errors import LogError
from vaws_spark.logs.columns import Wanted

_SEPARATORS = ",\t;| "
_LONGEST_HEADER = 1 << 16
_MARK = re.compile(r"#fields(?::\s*|\W)", re.IGNORECASE)  # Zeek's, and the W3C format's
_DECLARED_SEPARATOR = re.compile(r"#separator (?:\\x([0-7][0-9a-f])|([!-~]))\s*$", re.IGNORECASE)
_VPC_ROW = re.compile(r"2 \w+ eni-")
_VPC_HEADER = (
    "version account-id interface-id srcaddr dstaddr srcport dstport protocol packets bytes "
    "start end action log-status"
)


@dataclass(frozen=True)
class Layout:
    separator: str
    has_quoting: bool
    width: int
    names: dict[str, str]  # our name -> the file's name
    places: dict[str, int]  # our name -> its place in a line

    @property
    def time_place(self) -> int:
        return self.places["time" if "time" in self.places else "date"]


def split(line: str, separator: str, has_quoting: bool = True, strict: bool = False) -> list[str]:
    """No cells if the line cannot be split."""
    if separator == " ":
        line = line.strip()
    if not has_quoting or '"' not in line:
        return line.split(None if separator == " " else separator)
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True, strict=strict))
    except csv.Error:
        return []


class Headers:
    def __init__(self, wanted: Wanted) -> None:
        self._wanted = wanted
        self._separators = _SEPARATORS

    def first(self, head: Sequence[tuple[int, str]]) -> tuple[int, Layout]:
        """The header's line number, and its layout. Lines above it may be a title."""
        for number, line in head:
            if layout := self.layout(line):
                return number, layout
        if _VPC_ROW.match(head[0][1]):  # CloudWatch leaves out the header
            return 0, self._layout(_VPC_HEADER, " ")
        # Nothing has all that is needed, so the nearest miss explains what is lacking.
        readings = [(number, line, each) for number, line in head for each in self._separators]
        number, line, separator = max(readings, key=lambda reading: self._likeness(*reading[1:]))
        if len(_names(line, separator)) < 2 or "\0" in line:
            start = head[0][1][:60]
            raise LogError(
                f"it is not Parquet, or UTF-8 text in a known format. It starts {start!r}."
            )
        return number, self._layout(line, separator)

    def layout(self, line: str) -> Layout | None:
        """None unless the line is a header."""
        if "\0" in line:  # names would match even so, as punctuation is ignored
            return None
        if declared := _DECLARED_SEPARATOR.match(line):
            self._separators = (declared[2] or chr(int(declared[1], 16))) + _SEPARATORS
        for separator in self._separators:
            if separator in line:
                found = self._wanted.match(_names(line, separator))
                if not self._wanted.missing(found) and not _is_prose(line, separator):
                    return self._layout(line, separator)
        if _MARK.match(line):  # a header for certain, so this raises
            return self._layout(line, max(self._separators, key=line.count))
        return None

    def _layout(self, line: str, separator: str) -> Layout:
        names = _names(line, separator)
        found = self._wanted.require(names)
        places = {ours: names.index(name) for ours, name in found.items()}
        is_zeek = line.startswith(f"#fields{separator}")  # which escapes, and never quotes
        return Layout(separator, not is_zeek, len(names), found, places)

    def _likeness(self, line: str, separator: str) -> tuple[int, bool]:
        names = _names(line, separator)
        is_table = len(names) > 1 and separator != " "
        return 0 if _is_prose(line, separator) else len(self._wanted.match(names)), is_table


def _names(line: str, separator: str) -> list[str]:
    line = line[:_LONGEST_HEADER]
    line = line[mark.end() :] if (mark := _MARK.match(line)) else line.removeprefix("#").lstrip(" ")
    return [name.strip() for name in split(line, separator)]


def _is_prose(line: str, separator: str) -> bool:
    """A title such as "Flows by time, source and port" has our names too."""
    return separator == " " and bool(re.search(r"[,;\t|]| (?:and|by|per|of) ", line.strip()))
