"""Whatever is given as keys becomes their hashes.

An integer hashes as a 64-bit one, whatever its width, and a string as its UTF-8 bytes.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from vaws_spark.errors import SketchError
from vaws_spark.sketches import xxh64
from vaws_spark.sketches.bits import Hashes, Mask, U

Keys = Any  # one key, or an Arrow, NumPy or pandas column, or any iterable of keys
Kind = Literal["integers", "strings"]

RULE = "Keys are integers, strings or bytes"
_LONGS = {pa.int64().id, pa.uint64().id}
_OFFSETS = {
    pa.string().id: np.int32,
    pa.binary().id: np.int32,
    pa.large_string().id: np.int64,
    pa.large_binary().id: np.int64,
}
_ARROW = pa.Array, pa.ChunkedArray
_ITERABLE_KEYS = str, bytes, bytearray, memoryview, pa.Scalar
_OTHER_STRINGS = pa.types.is_fixed_size_binary, pa.types.is_string_view, pa.types.is_binary_view


@dataclass(slots=True)
class Hashed:
    hashes: Hashes  # of any value, where the key is null
    kind: Kind | None  # None if no key tells
    nulls: Mask | None = None
    form: Literal["single", "arrow", "numpy"] = "numpy"

    @property
    def present(self) -> Hashes:
        return self.hashes if self.nulls is None else self.hashes[~self.nulls]

    def answer(self, found: Mask) -> Any:
        """In the form of the keys. NumPy has no null, so there it is false, as in a WHERE."""
        if self.form == "single":
            return None if self.nulls is not None else bool(found[0])
        if self.form == "numpy":
            return found if self.nulls is None else found & ~self.nulls
        validity = None if self.nulls is None else _bitmap(~self.nulls)
        return pa.Array.from_buffers(pa.bool_(), len(found), [validity, _bitmap(found)])


def hashed(keys: Keys) -> Hashed:
    if isinstance(keys, _ARROW):
        return _of_column(keys, "arrow")
    return _of_column(as_column(keys), "single" if is_single(keys) else "numpy")


def is_frame(keys: Keys) -> bool:
    return hasattr(type(keys), "sparkSession")  # which spares local users PySpark's import


def is_single(keys: Keys) -> bool:
    return isinstance(keys, _ITERABLE_KEYS) or not isinstance(keys, Iterable)


def as_column(keys: Keys) -> pa.Array | pa.ChunkedArray:
    if isinstance(keys, _ARROW):
        return keys
    if is_frame(keys) or getattr(keys, "ndim", 1) > 1:
        raise SketchError(f"Give one column of keys here, and not a whole {type(keys).__name__}.")
    if is_single(keys):
        keys = [keys]
    elif isinstance(keys, np.ndarray) and keys.dtype.kind in "SUT":
        keys = keys.tolist()  # Arrow would cut each at its first zero byte
    elif not hasattr(keys, "dtype"):
        keys = list(keys)
    try:
        try:
            return pa.array(keys, from_pandas=True)
        except OverflowError:
            return pa.array(keys, pa.uint64(), from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise SketchError(f"{RULE}: of one kind in a column, and of 64 bits. {error}") from error


def _of_column(column: Any, form: Any) -> Hashed:
    result, start = Hashed(np.empty(len(column), U), None, None, form), 0
    for chunk in column.chunks if isinstance(column, pa.ChunkedArray) else [column]:
        if isinstance(chunk, pa.DictionaryArray):
            chunk = chunk.dictionary_decode()
        end, nulls = start + len(chunk), chunk.null_count
        if nulls:
            result.nulls = np.zeros(len(column), bool) if result.nulls is None else result.nulls
            result.nulls[start:end] = chunk.is_null().to_numpy(zero_copy_only=False)
        if nulls < end - start:
            result.kind = _hash(chunk, result.hashes[start:end])
        start = end
    return result


def _hash(chunk: pa.Array, out: Hashes) -> Kind:
    kind, first, buffers = chunk.type, chunk.offset, chunk.buffers()
    if kind.id in _LONGS:
        xxh64.of_integers(np.frombuffer(_fixed(buffers[1]), U, len(out), 8 * first), out)
        return "integers"
    if kind.id in _OFFSETS:
        bounds = np.frombuffer(_fixed(buffers[1]), _OFFSETS[kind.id], first + len(out) + 1)
        xxh64.of_strings(np.frombuffer(_fixed(buffers[2] or b""), np.uint8), bounds[first:], out)
        return "strings"
    if pa.types.is_integer(kind):
        return _hash(chunk.cast(pa.int64()), out)
    if any(test(kind) for test in _OTHER_STRINGS):
        return _hash(chunk.cast(pa.large_binary()), out)
    raise SketchError(f"{RULE}, and these are {kind}. Cast them first.")


def _fixed(buffer: Any) -> memoryview:
    """Or else each kernel would be compiled for writable arrays too."""
    return memoryview(buffer).toreadonly()


def _bitmap(mask: Mask) -> pa.Buffer:
    return pa.py_buffer(np.packbits(mask, bitorder="little"))
