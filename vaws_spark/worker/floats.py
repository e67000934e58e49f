"""Blocks whose floats the driver can compare without unpickling anything.

The floats are lifted out of the pickle and put in front of it:

    "F" count:u32 float64*count pickle

A task then shows the driver each block, with the offsets of its floats. For rows,
`cluster/java/sql/Floats.java` does that. All of it is little-endian:

    "V" doubles:u32 singles:u32 offset:u32*(doubles + singles) frame
"""

import math
import struct
import sys
from array import array
from typing import Any

from vaws_spark.worker.blocks import parse_frame

SHOWN_FRAME = b"V"
SHOWN_HEADER = struct.Struct("<cII")
_BLOCK_HEADER = struct.Struct("<cI")


class Lifted:
    """The floats of one block, in the order in which the pickle asks for them."""

    def __init__(self) -> None:
        self._values = array("d")
        self._taken = 0

    def __bool__(self) -> bool:
        return bool(self._values)

    def lift(self, obj: Any) -> list[Any] | None:
        """If `obj` is made of floats, keep them, and return what `restore` needs besides."""
        kind, numpy = type(obj), sys.modules.get("numpy")
        if kind is float:
            self._values.append(obj if obj == obj else math.nan)
            return []
        if not numpy or not (kind is numpy.ndarray or isinstance(obj, numpy.inexact)):
            return None
        if obj.dtype.char not in "efdFD" or not obj.size:
            return None
        wide = numpy.array(obj, "D" if obj.dtype.kind == "c" else "d").ravel().view("d")
        wide[numpy.isnan(wide)] = math.nan
        self._values.frombytes(wide.tobytes())
        return [obj.dtype.str, kind is numpy.ndarray, *obj.shape]

    def restore(self, stand_in: list[Any]) -> Any:
        start = self._taken
        if not stand_in:
            self._taken += 1
            return self._values[start]
        import numpy

        dtype, is_array, *shape = stand_in
        is_complex = "c" in dtype
        self._taken += math.prod(shape) << is_complex
        wide = numpy.frombuffer(self._values[start : self._taken], "D" if is_complex else "d")
        values = wide.astype(dtype).reshape(shape)
        return values if is_array else values[()]

    def before(self, pickled: bytes) -> bytes:
        return _BLOCK_HEADER.pack(b"F", len(self._values)) + self._values.tobytes() + pickled

    @classmethod
    def split(cls, block: bytes | memoryview) -> tuple["Lifted", bytes | memoryview]:
        """A block's floats, if it has any in front, and its pickle."""
        lifted, offsets = cls(), _offsets(block)
        lifted._values.frombytes(block[offsets.start : offsets.stop])
        return lifted, block[offsets.stop :] if offsets else block


def shown(frame: bytes) -> bytes:
    """The frame of a block or of accumulator updates, for the driver to compare."""
    offsets = array("I", _offsets(parse_frame(frame)[1]))
    return b"".join([SHOWN_HEADER.pack(SHOWN_FRAME, len(offsets), 0), offsets, frame])


def _offsets(block: bytes | memoryview) -> range:
    count = _BLOCK_HEADER.unpack_from(block)[1] if block[:1] == b"F" else 0
    return range(_BLOCK_HEADER.size, _BLOCK_HEADER.size + 8 * count, 8)
