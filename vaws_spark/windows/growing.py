"""Following a log that only grows, from a reader that starts at its beginning."""

from collections.abc import Iterator
from hashlib import sha256
from itertools import chain
from typing import NamedTuple

import pyarrow as pa

from vaws_spark.errors import SourceChangedError
from vaws_spark.windows.events import Events

_PRIME, _HASHES = 131_071, 1 << 14


class Position(NamedTuple):
    """How much of a log has been read. It fits in the version of a transaction marker."""

    rows: int = 0
    earlier: int = 0  # a digest of the times of all but the last row
    last: int = 0  # a hash of that one, which may have been only half written

    @classmethod
    def of(cls, version: int) -> "Position":
        rest, last = divmod(version, _HASHES)
        return cls(*divmod(rest, _PRIME), last)

    @property
    def version(self) -> int:
        return (self.rows * _PRIME + self.earlier) * _HASHES + self.last


class GrowingLog:
    """It is known by its first row that has a time. `position` is final once `news` is read."""

    def __init__(self, rows: pa.RecordBatchReader, time: str, events: Events) -> None:
        self._time, self._total, self.position = time, 0, Position()
        pieces, head, first = iter(rows), [], b""
        while not first and (piece := next(pieces, None)) is not None:
            head.append(piece)
            first = self._hash(piece.filter(piece[time].is_valid())[:1])
        self.marker = f"log:{first.hex()[:32]}"
        self.since = events.marker(self.marker)
        self.news = pa.RecordBatchReader.from_batches(rows.schema, self._news(chain(head, pieces)))

    def _news(self, pieces: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        known = Position.of(self.since or 0)
        for piece in pieces:
            old = piece[: max(0, known.rows - self.position.rows)]
            self._pass(old)
            is_at_the_seam = len(old) > 0 and self.position.rows == known.rows
            if is_at_the_seam and self.position.earlier != known.earlier:
                break
            if is_at_the_seam and self.position.last != known.last:
                yield old[-1:]
            self._pass(piece[len(old) :])
            yield piece[len(old) :]
        else:
            if self.position.rows >= known.rows:
                return
        raise SourceChangedError(
            "A log has the same first row as one that has been ingested, but is shorter or goes "
            "on differently, so it is not known which rows are new. Nothing was added."
        )

    def _pass(self, piece: pa.RecordBatch) -> None:
        if len(piece):
            times = piece[self._time].cast(pa.int64()).fill_null(0).to_numpy() % _PRIME
            self._total += int(times.sum())
            last = int.from_bytes(self._hash(piece[-1:]), "big") % _HASHES
            earlier = (self._total - int(times[-1])) % _PRIME
            self.position = Position(self.position.rows + len(piece), earlier, last)

    def _hash(self, row: pa.RecordBatch) -> bytes:
        """Rows with no time all count as alike."""
        if not len(row) or row[self._time].null_count:
            return b""
        # Python has no datetime for some timestamps.
        values = [c.cast(pa.int64()) if pa.types.is_timestamp(c.type) else c for c in row.columns]
        return sha256(repr([value.to_pylist() for value in values]).encode()).digest()
