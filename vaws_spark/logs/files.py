"""A file's bytes, decompressed, and its text in blocks of whole lines."""

import io
import lzma
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import pyarrow as pa

from vaws_spark.errors import LogError

LINE_LIMIT = 1 << 20
BLOCK_SIZE = LINE_LIMIT  # so only a block's last line can be over the limit

_COLOUR = re.compile(r"\x1b\[[\d;]*[mK]")  # from grep or journalctl
_CODECS = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bz2",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x50\x2a\x4d\x18": "zstd",  # pzstd starts with a skippable frame
    b"\xfd7zXZ\x00": "xz",
}


def codec_of(path: Path) -> str | None:
    with path.open("rb") as file:
        start = file.read(6)
    return next((codec for magic, codec in _CODECS.items() if start.startswith(magic)), None)


def open_bytes(path: Path) -> IO[bytes]:
    codec = codec_of(path)
    stream: IO[bytes] = lzma.open(path) if codec == "xz" else pa.input_stream(path, codec)  # noqa: SIM115
    return stream


@dataclass(frozen=True)
class Block:
    numbers: range  # of its lines
    text: str  # ends with a newline

    def lines(self) -> list[tuple[int, str]]:
        """With their numbers."""
        return list(zip(self.numbers, self.text[:-1].split("\n"), strict=True))


def read_blocks(path: Path) -> Iterator[Block]:
    first_line = 1
    with io.TextIOWrapper(open_bytes(path), encoding="utf-8", errors="replace") as file:
        while text := file.read(BLOCK_SIZE):
            text = (text + file.readline(LINE_LIMIT + 1)).removesuffix("\n")
            last_line = first_line + text.count("\n")
            if len(text) - text.rfind("\n") - 1 > LINE_LIMIT:
                raise LogError(f"line {last_line} is over the limit of 1 MB.")
            text = text.replace("\ufeff", "")  # files that were joined have one at each seam
            if "\x1b" in text:
                text = _COLOUR.sub("", text)
            yield Block(range(first_line, last_line + 1), text + "\n")
            first_line = last_line + 1


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Those that are not blank, with their numbers."""
    for block in read_blocks(path):
        yield from ((number, line) for number, line in block.lines() if line.strip())
