"""Sealing a task's blocks, and checking them on arrival.

A task (a mapper) sorts its blocks into buckets, one for each reader. The SHA-256 digests of a
bucket's blocks form a leaf of a Merkle tree, and the root is all that the driver keeps of the
mapper. Each bucket ends with a receipt: its digests in order, and the path from them to the root.
A reader takes exactly the blocks that a valid receipt lists, whatever else it was sent.

Frames, as `cluster/java/Store.java` routes them:

    "B" bucket:u32 "D" block
    "B" bucket:u32 "R" mapper:u32 count:u32 digest*count sibling*
"""

import re
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from hashlib import sha256
from typing import TypeVar

T = TypeVar("T")

DIGEST_BYTES = 32
_HEADER = struct.Struct(">cIc")
_RECEIPT = struct.Struct(">II")
_COMPLAINT = re.compile(r"bad blocks in shuffle (\d{1,10}) from mappers \[([\d, ]*)\]")


class BadBlocks(Exception):
    """Some mappers' blocks did not arrive intact. Any hop could be at fault."""

    def __init__(self, shuffle_id: int, mappers: list[int]) -> None:
        super().__init__(f"bad blocks in shuffle {shuffle_id} from mappers {mappers}")

    @staticmethod
    def parse(failure: str) -> tuple[int, list[int]] | None:
        """Find the shuffle and the mappers in the text of a task's failure."""
        found = _COMPLAINT.search(failure)
        return (int(found[1]), [*map(int, re.findall(r"\d{1,10}", found[2]))]) if found else None


def block_frame(bucket: int, block: bytes | memoryview) -> bytes:
    return _HEADER.pack(b"B", bucket, b"D") + block


def is_receipt(frame: bytes) -> bool:
    return frame[:1] == b"B" and frame[_HEADER.size - 1 : _HEADER.size] == b"R"


def parse_frame(frame: bytes | memoryview) -> tuple[int | None, memoryview]:
    """Its bucket and its body. A frame for the driver has a letter for a header, and no bucket."""
    if frame[:1] != b"B":
        return None, memoryview(frame)[1:]
    return _HEADER.unpack_from(frame)[1], memoryview(frame)[_HEADER.size :]


class Sealer:
    """Frames one mapper's blocks. `root` is set once `frames` is exhausted."""

    def __init__(self, mapper: int, buckets: int) -> None:
        self._mapper = mapper
        self._digests = [bytearray() for _ in range(buckets)]
        self.root = b""

    def frames(self, blocks: Iterable[tuple[int, bytes | memoryview]]) -> Iterator[bytes]:
        for bucket, block in blocks:
            self._digests[bucket] += sha256(block).digest()
            yield block_frame(bucket, block)
        levels = [[_leaf(digests) for digests in self._digests]]
        while len(level := levels[-1]) > 1:
            level += [bytes(DIGEST_BYTES)] * (len(level) % 2)
            levels.append([*map(_node, level[::2], level[1::2])])
        self.root = levels.pop()[0]
        for bucket, digests in enumerate(self._digests):
            path = [level[(bucket >> height) ^ 1] for height, level in enumerate(levels)]
            counts = _RECEIPT.pack(self._mapper, len(digests) // DIGEST_BYTES)
            yield b"".join([_HEADER.pack(b"B", bucket, b"R"), counts, digests, *path])


def check(
    frames: Iterable[bytes],
    roots: Mapping[int, bytes],
    bucket: int,
    hold: Callable[[memoryview], T],
) -> tuple[list[T], list[int]]:
    """Return the bucket's blocks, as `hold` kept them, in mapper order; and the mappers missing."""
    held: dict[bytes, T] = {}
    receipts: dict[int, list[bytes]] = {}
    for frame in frames:
        kind, body = frame[_HEADER.size - 1 : _HEADER.size], memoryview(frame)[_HEADER.size :]
        if kind == b"D":
            if (digest := sha256(body).digest()) not in held:
                held[digest] = hold(body)
        elif len(body) >= _RECEIPT.size:
            mapper, count = _RECEIPT.unpack_from(body)
            hashes = split_digests(bytes(body[_RECEIPT.size :]))
            if roots.get(mapper) == _climb(hashes[:count], hashes[count:], bucket):
                receipts[mapper] = hashes[:count]
    missing = [m for m in roots if m not in receipts or any(d not in held for d in receipts[m])]
    return [] if missing else [held[d] for mapper in roots for d in receipts[mapper]], missing


def split_digests(joined: bytes) -> list[bytes]:
    return [joined[i : i + DIGEST_BYTES] for i in range(0, len(joined), DIGEST_BYTES)]


def _climb(digests: list[bytes], path: list[bytes], bucket: int) -> bytes:
    node = _leaf(b"".join(digests))
    for height, sibling in enumerate(path):
        node = _node(sibling, node) if bucket >> height & 1 else _node(node, sibling)
    return node


def _leaf(digests: bytes | bytearray) -> bytes:
    return sha256(b"\0" + digests).digest()


def _node(left: bytes, right: bytes) -> bytes:
    return sha256(b"\1" + left + right).digest()
