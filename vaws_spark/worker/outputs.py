"""The forms that a stage's output can take."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, Protocol

from vaws_spark.worker import evidence
from vaws_spark.worker.blocks import Sealer, block_frame
from vaws_spark.worker.codec import Encoder, decode
from vaws_spark.worker.sizing import batches

BLOCK_WEIGHT = 2 << 20


@dataclass
class Summary:
    """What an output has learnt by the time its frames are exhausted."""

    root: bytes = b""
    records: int = 0
    sketch: evidence.Table | None = None  # filled only if it is given


class Output(Protocol):
    def frames(
        self, partition: int, records: Iterable[Any], encoder: Encoder, summary: Summary
    ) -> Iterator[bytes]: ...


@dataclass(frozen=True)
class Buckets:
    """Sealed blocks, split by the key of each pair if `place` is given, and evenly if not."""

    count: int = 1
    place: Callable[[Any], int] | None = None
    memory: int = BLOCK_WEIGHT

    def frames(
        self, partition: int, records: Iterable[Any], encoder: Encoder, summary: Summary
    ) -> Iterator[bytes]:
        def blocks() -> Iterator[tuple[int, bytes]]:
            for batch, weight in batches(records, min(self.memory, self.count * BLOCK_WEIGHT)):
                size = max(1, 2 * BLOCK_WEIGHT * len(batch) // weight)
                for bucket, part in self._split(batch, partition + summary.records):
                    for start in range(0, len(part), size):
                        block = encoder.encode(part[start : start + size])
                        if summary.sketch is not None:
                            evidence.add(decode(block), summary.sketch)
                        yield bucket, block
                summary.records += len(batch)

        sealer = Sealer(partition, self.count)
        yield from sealer.frames(blocks())
        summary.root = sealer.root

    def _split(self, batch: list[Any], turn: int) -> Iterable[tuple[int, list[Any]]]:
        count, place = self.count, self.place
        if place is None:
            return [((turn + i) % count, batch[i::count]) for i in range(min(count, len(batch)))]
        parts = defaultdict(list)
        for key, value in batch:
            parts[place(key) % count].append((key, value))
        return parts.items()


class TextLines:
    """The content of a text file. Its root is the plain SHA-256 of that content."""

    def frames(
        self, partition: int, records: Iterable[Any], encoder: Encoder, summary: Summary
    ) -> Iterator[bytes]:
        content = sha256()
        for lines, _ in batches(map(_line, records), BLOCK_WEIGHT):
            summary.records += len(lines)
            if summary.sketch is not None:
                evidence.add(lines, summary.sketch)
            block = b"\n".join([*lines, b""])
            content.update(block)
            yield block_frame(0, block)
        summary.root = content.digest()


def _line(record: Any) -> bytes:
    return record if isinstance(record, bytes) else str(record).encode()


def digest_file(_: int, pieces: Iterable[bytes]) -> list[bytes | None]:
    """Hash a file as `Folder.readBack` yields it. None if it could not be read to its end."""
    content, piece = sha256(), None
    for piece in pieces:
        content.update(piece)
    return [content.digest() if piece == b"" else None]
