"""The driver's own access to the files of a Delta table, on a disk or in an object store."""

import os
import posixpath
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import quote

import pyarrow as pa
from deltalake import DeltaTable
from deltalake.fs import DeltaStorageHandler
from pyarrow import fs

from vaws_spark.paths import delta_location, storage_options

Location = str | os.PathLike[str]


class Storage:
    """`hadoop` gives the session's Hadoop configuration. It is called only for object stores."""

    def __init__(self, hadoop: Callable[[], Any] | None = None) -> None:
        self._hadoop = hadoop
        self._buckets: dict[str, tuple[Any, dict[str, str]]] = {"": (fs.LocalFileSystem(), {})}

    def at(self, path: Location) -> "Place":
        if "://" not in (location := delta_location(path)):
            return Place(self, "", os.path.abspath(location))
        scheme, _, rest = location.partition("://")
        authority, _, key = rest.partition("/")
        return Place(self, f"{scheme}://{authority}", "/") / key

    def bucket(self, root: str) -> tuple[Any, dict[str, str]]:
        """Its files, and deltalake's options for it."""
        if root not in self._buckets:
            options = storage_options(root, self._hadoop) if self._hadoop else {}
            self._buckets[root] = fs.PyFileSystem(DeltaStorageHandler(root, options)), options
        return self._buckets[root]


@dataclass(frozen=True)
class Place:
    storage: Storage = field(compare=False)
    root: str  # such as "s3a://bucket", or nothing on this machine
    path: str

    @staticmethod
    def of(path: Location) -> "Place":
        return path if isinstance(path, Place) else Storage().at(path)

    def __truediv__(self, name: str) -> "Place":
        return replace(self, path=posixpath.normpath(posixpath.join(self.path, name)))

    def __str__(self) -> str:
        return self.root + self.path

    __fspath__ = __repr__ = __str__

    @property
    def name(self) -> str:
        return posixpath.basename(self.path)

    @property
    def for_hadoop(self) -> str:
        return (self.root or "file:") + self.path

    @property
    def for_delta(self) -> str:
        return self.root + quote(self.path) if self.root else self.path

    @property
    def options(self) -> dict[str, str]:
        return self.storage.bucket(self.root)[1]

    def delta_table(self, version: int | None = None) -> DeltaTable:
        return DeltaTable(self.for_delta, version, self.options)

    def exists(self) -> bool:
        return bool(self._files.get_file_info(self._key).type != fs.FileType.NotFound)

    def entries(self, *, recursive: bool = False) -> dict["Place", Any]:
        """What is in the directory, if there is one, each with its `pyarrow.fs.FileInfo`."""
        found = self._files.get_file_info(fs.FileSelector(self._key, True, recursive))
        return {self / f"/{info.path.lstrip('/')}": info for info in found}

    def open(self) -> Any:
        return self._files.open_input_file(self._key)

    def create(self) -> Any:
        self._files.create_dir(posixpath.dirname(self._key))
        return self._files.open_output_stream(self._key, compression=None)

    def read_bytes(self) -> bytes:
        if not self.exists():  # object stores have no one error for it
            raise FileNotFoundError(str(self))
        with self.open() as file:
            return bytes(file.read())

    def write_bytes(self, content: bytes) -> None:
        # The buffer hands on bytes, which is all that deltalake's streams take.
        with pa.BufferedOutputStream(self.create(), len(content) + 1) as file:
            file.write(content)

    def delete(self) -> None:
        """The file, or the whole directory, if there is one."""
        with suppress(FileNotFoundError):
            kind = self._files.get_file_info(self._key).type
            if kind == fs.FileType.File:
                self._files.delete_file(self._key)
            elif kind == fs.FileType.Directory:
                self._files.delete_dir(self._key)

    @property
    def _files(self) -> Any:
        return self.storage.bucket(self.root)[0]

    @property
    def _key(self) -> str:
        return self.path[1:] if self.root else self.path
