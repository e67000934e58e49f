"""CSV and its kin: Zeek's TSV, nfdump, Argus and VPC flow logs."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from vaws_spark.logs.columns import Wanted
from vaws_spark.logs.files import Block, read_blocks
from vaws_spark.logs.header import Headers, Layout, split
from vaws_spark.logs.rows import Rows, RowsBuilder

_LINES_IN_A_ROW = 50  # that a quoted cell may span
_DIGIT = re.compile(r"\d")
_ADDRESS = re.compile(r"\d(?:\.\d{1,3}){3}|::|(?::[0-9a-fA-F]{1,4}){7}")
_BLANK = re.compile(r'[\s,;|"\x1a]*')


def read_delimited(path: Path, head: Sequence[tuple[int, str]], wanted: Wanted) -> Iterator[Rows]:
    table = _Table(head, wanted)
    for block in read_blocks(path):
        yield from table.read(block)
    yield from table.read_one_by_one([], is_last=True)


class _Table:
    def __init__(self, head: Sequence[tuple[int, str]], wanted: Wanted) -> None:
        self._headers = Headers(wanted)
        self._header_line, self._layout = self._headers.first(head)
        self._titles = {line for number, line in head if number < self._header_line}
        self._held: list[tuple[int, str]] = []  # from a quote that the next block may close
        self._summary_lines = 0  # that are still to come

    def read(self, block: Block) -> Iterator[Rows]:
        is_plain = block.numbers.start > self._header_line and not self._held
        if is_plain and (rows := _read_at_once(block, self._layout)):
            yield rows
        else:
            yield from self.read_one_by_one(block.lines())

    def read_one_by_one(
        self, lines: list[tuple[int, str]], is_last: bool = False
    ) -> Iterator[Rows]:
        rows = RowsBuilder(self._layout.names)
        for number, line, cells in self._records(lines, is_last):
            layout = self._layout
            if number <= self._header_line:
                if any(_ADDRESS.search(cell) for cell in cells) and len(cells) >= layout.width:
                    rows.reject(number, "a row above the header")
                continue
            fits = len(cells) >= layout.width and not "".join(cells[layout.width :]).strip()
            if fits and _DIGIT.search(cells[layout.time_place]):
                rows.add(number, [cells[place] for place in layout.places.values()])
            elif _BLANK.fullmatch(line):
                continue
            elif not _ADDRESS.search(line) and (below := self._headers.layout(line)):
                if below != layout:
                    yield rows.build()
                    self._layout, rows = below, RowsBuilder(below.names)
            elif self._is_remark(line):
                continue
            elif fits:
                rows.add(number, [cells[place] for place in layout.places.values()])
            elif cells:
                rows.reject(number, f"{len(cells)} fields, where the header has {layout.width}")
            else:
                rows.reject(number, "a quoted field is cut short, or too long")
        yield rows.build()

    def _records(
        self, lines: list[tuple[int, str]], is_last: bool
    ) -> Iterator[tuple[int, str, list[str]]]:
        """Each row's line number, first line and cells."""
        lines, self._held = self._held + lines, []
        next_row = 0
        for place, (number, line) in enumerate(lines):
            if place < next_row:
                continue
            layout = self._layout
            if number > self._header_line and _leaves_quote_open(line, layout):
                following = lines[place : place + _LINES_IN_A_ROW]
                if len(following) < _LINES_IN_A_ROW and not is_last:
                    self._held = following
                    return
                cells, span = _joined([text for _, text in following], layout)
                next_row = place + span
            else:
                cells = split(line, layout.separator, layout.has_quoting)
            yield number, line, cells

    def _is_remark(self, line: str) -> bool:
        """A comment, a title that is repeated, or part of nfdump's trailer."""
        if line.strip(' ,;\t"').lower() in ("summary", "no matching flows"):
            self._summary_lines = 2
            return True
        if self._summary_lines and not _ADDRESS.search(line):
            self._summary_lines -= 1
            return True
        # A row that follows a half-written `#close` on its line is no comment.
        is_row = (
            _ADDRESS.search(line) and line.count(self._layout.separator) >= self._layout.width - 1
        )
        return not is_row and (line.startswith("#") or line in self._titles)


def _leaves_quote_open(line: str, layout: Layout) -> bool:
    if not layout.has_quoting or line.count('"') % 2 == 0:
        return False
    return not split(line, layout.separator, strict=True)


def _joined(lines: list[str], layout: Layout) -> tuple[list[str], int]:
    """The cells of a row that spans lines, and how many it spans. No cells if it never ends."""
    for span in range(2, len(lines) + 1):
        if lines[span - 1].count('"') % 2:
            cells = split("\n".join(lines[:span]), layout.separator, strict=True)
            return (cells, span) if len(cells) == layout.width else ([], 1)
    return [], 1


def _read_at_once(block: Block, layout: Layout) -> Rows | None:
    """None unless each line is one whole row."""
    content = block.text.encode()
    if _leaves_quote_open(block.text[block.text.rfind("\n", 0, -1) + 1 : -1], layout):
        return None
    used = [str(place) for place in set(layout.places.values())]
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(content),
            pyarrow.csv.ReadOptions(
                column_names=[str(place) for place in range(layout.width)],
                block_size=len(content) + 1,
                use_threads=False,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=layout.separator, quote_char='"' if layout.has_quoting else False
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=used, column_types=dict.fromkeys(used, pa.string())
            ),
        )
    except pa.ArrowInvalid:
        return None
    are_rows = pc.all(pc.match_substring_regex(table[str(layout.time_place)], _DIGIT.pattern))
    if len(table) != len(block.numbers) or not are_rows.as_py():
        return None
    cells = {ours: table[str(place)].combine_chunks() for ours, place in layout.places.items()}
    return Rows(layout.names, cells, block.numbers)
