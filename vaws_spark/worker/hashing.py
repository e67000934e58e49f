"""Hashes of keys that are the same in every Python worker."""

import dataclasses
import sys
from collections.abc import Iterable
from hashlib import blake2b
from heapq import nsmallest
from numbers import Number
from types import FunctionType
from typing import Any

from vaws_spark.worker.sizing import batches


def stable_hash(key: Any) -> int:
    """Place a key as PySpark's `portable_hash` does, wherever that is the same in each process.

    It is not for a NaN, a class or a function, nor before Python 3.12 for a None inside a frozenset
    or a dataclass: those hash by their address.
    """
    kind = type(key)
    if kind is str or kind is int:
        return hash(key)
    if key is None:
        return 0
    if isinstance(key, tuple):
        mixed = 0x345678
        for item in key:
            mixed = ((mixed ^ stable_hash(item)) * 1_000_003) & sys.maxsize
        return mixed ^ len(key)
    if isinstance(key, frozenset):
        return hash(frozenset(map(stable_hash, key)))
    if dataclasses.is_dataclass(kind) and _is_generated(kind.__hash__):
        hashed = [f for f in dataclasses.fields(kind) if (f.compare if f.hash is None else f.hash)]
        return stable_hash(tuple(getattr(key, field.name) for field in hashed))
    if isinstance(key, (type, FunctionType)):
        return hash(key.__qualname__)
    return 0 if isinstance(key, Number) and key != key else hash(key)


def _is_generated(method: Any) -> bool:
    return hasattr(method, "__code__") and method.__code__.co_filename == "<string>"


def scramble(key: Any) -> int:
    """A uniform 64-bit hash, unrelated to the one that chose the key's partition."""
    digest = blake2b(b"%d" % stable_hash(key), digest_size=8).digest()
    return int.from_bytes(digest, "big")


def smallest_hashes(records: Iterable[Any], count: int) -> list[int]:
    """The sketch behind `countApproxDistinct`: the `count` smallest distinct hashes."""
    smallest: list[int] = []
    for batch, _ in batches(records, 16 << 20):
        smallest = nsmallest(count, {*smallest, *map(scramble, batch)})
    return smallest
