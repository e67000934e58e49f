"""The byte format of all sketches: a preamble, a JSON header, arrays and a checksum."""

import json
import os
import struct
import uuid
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from vaws_spark.errors import SketchError, VawsError

FORMAT = 1
_MAGIC = b"VAWSKTCH"
_PREAMBLE = struct.Struct("<8sIIQ")  # the magic, the format, the header's length and the whole's
_CHECKSUM = struct.Struct("<I")
_TYPES = {name: np.dtype(name) for name in ("|u1", "<u8", "<i8")}

Header = dict[str, Any]
S = TypeVar("S", bound="Stored")


class Stored(ABC):
    @abstractmethod
    def _state(self) -> tuple[Header, list[NDArray[Any]]]: ...

    @classmethod
    @abstractmethod
    def _restore(cls: type[S], header: Header, arrays: Iterator[NDArray[Any]]) -> S: ...

    def to_bytes(self) -> bytes:
        """Sketches that were given the same keys in the same calls have the same bytes."""
        state, arrays = self._state()
        listing = [(array.dtype.str, array.size) for array in arrays]
        header = json.dumps({"sketch": type(self).__name__, "arrays": listing, **state}).encode()
        length = _PREAMBLE.size + len(header) + sum(a.nbytes for a in arrays) + _CHECKSUM.size
        preamble = _PREAMBLE.pack(_MAGIC, FORMAT, len(header), length)
        body = b"".join([preamble, header, *(array.data for array in arrays)])
        return body + _CHECKSUM.pack(zlib.crc32(body))

    @classmethod
    def from_bytes(cls: type[S], content: bytes) -> S:
        return cls._parse(content, "these bytes")

    def save(self, path: str | os.PathLike[str]) -> None:
        """To a local file, which is replaced whole or not at all."""
        target = Path(path).resolve()
        draft = target.with_name(f".{uuid.uuid4()}.tmp")
        try:
            with draft.open("wb") as file:
                file.write(self.to_bytes())
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        except OSError as error:
            raise SketchError(f"Cannot save the sketch as {path}: {error.strerror}.") from error
        finally:
            draft.unlink(missing_ok=True)

    @classmethod
    def load(cls: type[S], path: str | os.PathLike[str]) -> S:
        with open(path, "rb") as file:
            start = file.read(len(_MAGIC))
            return cls._parse(start + file.read() if start == _MAGIC else start, os.fspath(path))

    @classmethod
    def _parse(cls: type[S], content: bytes, origin: str) -> S:
        try:
            header, arrays = _unpack(memoryview(content))
            if header["sketch"] != cls.__name__:
                raise SketchError(f"it holds a {header['sketch']!s:.40}")
            return cls._restore(header, arrays)
        except SketchError as error:
            reason = str(error)
        except (VawsError, ValueError, LookupError, TypeError, OverflowError, StopIteration) as bad:
            reason = f"its header is not valid ({bad!s:.200})"
        raise SketchError(f"Cannot read a {cls.__name__} from {origin}: {reason}.")


def _unpack(content: memoryview) -> tuple[Header, Iterator[NDArray[Any]]]:
    if not _MAGIC.startswith(bytes(content[: len(_MAGIC)])):
        raise SketchError("it is not a sketch of vaws-spark")
    if len(content) < _PREAMBLE.size:
        raise SketchError(f"it is cut short, at {len(content)} bytes")
    _, version, header_length, length = _PREAMBLE.unpack_from(content)
    if version != FORMAT:
        raise SketchError(f"it has format {version}, and this release reads {FORMAT}; upgrade")
    if len(content) < length:
        raise SketchError(f"it is cut short, at {len(content):,} of {length:,} bytes")
    body, checksum = content[: -_CHECKSUM.size], content[-_CHECKSUM.size :]
    if _CHECKSUM.pack(zlib.crc32(body)) != checksum:
        raise SketchError("it is damaged, since its checksum does not match")
    at = _PREAMBLE.size + header_length
    header, arrays = json.loads(bytes(body[_PREAMBLE.size : at])), []
    for name, count in header["arrays"]:
        arrays.append(np.frombuffer(body, _TYPES[name], count, at).copy())
        at += arrays[-1].nbytes
    return header, iter(arrays)
