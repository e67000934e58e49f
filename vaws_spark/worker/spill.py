"""Scratch files in the executor's local directories. They have no name, so none is left behind."""

import os
import random
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO, Any

from vaws_spark.worker.codec import Encoder, decode
from vaws_spark.worker.sizing import batches

Extent = tuple[int, int]


class Scratch:
    """Blocks by position, in memory up to `memory` bytes and on disk beyond."""

    def __init__(self, memory: int = 1) -> None:
        directories = os.environ.get("SPARK_LOCAL_DIRS", tempfile.gettempdir()).split(",")
        # The global generator is the user's, who may have seeded it.
        directory = random.SystemRandom().choice(directories)
        self._file: IO[bytes] = tempfile.SpooledTemporaryFile(memory, dir=directory)  # noqa: SIM115

    def write(self, block: bytes | memoryview) -> Extent:
        return self._file.seek(0, os.SEEK_END), self._file.write(block)

    def records(self, extents: Iterable[Extent]) -> Iterator[Any]:
        return chain.from_iterable(map(self._decode, extents))

    def _decode(self, extent: Extent) -> list[Any]:
        self._file.seek(extent[0])
        return decode(self._file.read(extent[1]))

    def __del__(self) -> None:
        self._file.close()


class SpilledList:
    """A list on disk that can be extended, counted and iterated any number of times."""

    def __init__(self, records: Iterable[Any], block_weight: int) -> None:
        self._scratch = Scratch()
        self._encoder = Encoder()
        self._block_weight = block_weight
        self._extents: list[Extent] = []
        self._length = 0
        self.extend(records)

    def extend(self, records: Iterable[Any]) -> None:
        for batch, _ in batches(records, self._block_weight):
            self._extents.append(self._scratch.write(self._encoder.encode(batch)))
            self._length += len(batch)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Any]:
        return self._scratch.records(self._extents)

    def __sizeof__(self) -> int:
        return 64 * self._length  # as a record, it weighs what it will once it is encoded

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (), None, iter(self)
