"""Moving verified files into a table: the Python side of `java/Staging.java`."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from posixpath import dirname
from typing import Any

from vaws_spark.storage.manifest import new_manifest

Partition = tuple[str | None, ...]

_RENAMES_ATOMICALLY = "file:", "hdfs:", "viewfs:", "webhdfs:", "swebhdfs:", "ofs:", "maprfs:"


@dataclass(frozen=True)
class StagedFile:
    staged: str  # where it is
    name: str  # where it goes, within the table
    partition: Partition
    sha256: str


class Staging:
    """On leaving the `with` block, the staging directory goes, and unfinished moves are undone."""

    def __init__(self, java: Any) -> None:
        self.java = java
        self.target: str = java.target()
        self.can_swap = self.target.startswith(_RENAMES_ATOMICALLY)  # one directory for another

    def __enter__(self) -> "Staging":
        return self

    def __exit__(self, *_: object) -> None:
        self.java.discard()

    def has(self, name: str = "") -> bool:
        return bool(self.java.exists(f"{self.target}/{name}"))

    def names(self, directory: str = "") -> list[str]:
        return [name for name in self.java.names(f"{self.target}/{directory}").split("/") if name]

    def add(self, files: Sequence[StagedFile], replacing: Collection[str] = ()) -> None:
        """Move files into the table, in place of all that is in the directories `replacing`."""
        old = [f"{directory}/{name}" for directory in replacing for name in self.names(directory)]
        manifest = self._stage_manifest(files, old)
        moves = [(f"{self._aside}/manifest", f"{self.target}/{manifest}")]
        for directory in filter(self.has, replacing):
            moves.append((f"{self.target}/{directory}", f"{self._aside}/old/{directory}"))
        self._move([*moves, *((f.staged, f"{self.target}/{f.name}") for f in files)], keep=True)

    def replace(self, files: Sequence[StagedFile]) -> None:
        """Build the whole table aside, and swap it in with two renames."""
        if not self.can_swap:  # so it is new, and readers must wait for the mark, as with Spark
            self.add(files)
            self.java.write(f"{self.target}/_SUCCESS", b"")
            return
        ready = f"{self._aside}/new"
        self.java.write(f"{ready}/_SUCCESS", b"")
        manifest = f"{self._aside}/manifest", f"{ready}/{self._stage_manifest(files)}"
        self._move([manifest, *((f.staged, f"{ready}/{f.name}") for f in files)], keep=False)
        old = [(self.target, f"{self._aside}/old")] if self.has() else []
        self._move([*old, (ready, self.target)], keep=True)

    def set_aside(self) -> None:
        """Take the table away until `replace`, or until the `with` block ends."""
        if self.has():
            self._move([(self.target, f"{self._aside}/dropped")], keep=False)

    @property
    def _aside(self) -> str:
        return str(self.java.staging())

    def _stage_manifest(self, files: Sequence[StagedFile], replaced: Collection[str] = ()) -> str:
        name, content = new_manifest({file.name: file.sha256 for file in files}, replaced)
        self.java.write(f"{self._aside}/manifest", content)
        return name

    def _move(self, moves: Iterable[tuple[str, str]], *, keep: bool) -> None:
        self.java.move("\0".join(path for move in moves for path in move), keep)


def directories(files: Iterable[StagedFile]) -> set[str]:
    return {dirname(file.name) for file in files}
