"""Memory estimates that depend on values alone.

Two replicas must cut blocks and spill at the same records, so nothing here looks at the
process's real memory, at object identity or at the order of a set.
"""

import sys
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")

_SCALARS = frozenset({int, float, bool, complex, type(None)})
_MAX_STEP = 16_384


def weigh(value: Any, samples: int = 32, depth: int = 8) -> int:
    """Estimate the bytes that `value` occupies, looking at a sample of each container."""
    kind: Any = type(value)
    if kind in _SCALARS or not depth:
        return 32
    if isinstance(value, (str, bytes, bytearray)):
        return 56 + len(value)
    if isinstance(value, (tuple, list, deque)):
        return 56 + 8 * len(value) + _weigh_all(value, samples, depth)
    if isinstance(value, dict):
        contents = _weigh_all(value, samples, depth) + _weigh_all(value.values(), samples, depth)
        return 64 + 48 * len(value) + contents
    if isinstance(value, (set, frozenset)):
        return 216 + 128 * len(value)
    if isinstance(nbytes := getattr(value, "nbytes", None), int):
        return 128 + nbytes
    if kind.__sizeof__ is not object.__sizeof__:
        return sys.getsizeof(value)
    fields = [getattr(value, slot, None) for slot in getattr(kind, "__slots__", ())]
    return weigh([*fields, *getattr(value, "__dict__", {}).values()], samples, depth - 1)


def _weigh_all(items: Collection[Any], samples: int, depth: int) -> int:
    if not items:
        return 0
    stride = len(items) // samples | 1  # odd, so that alternating records are both seen
    inner = max(samples // 4, 3)
    weights = [weigh(item, inner, depth - 1) for item in islice(items, stride // 2, None, stride)]
    return sum(weights) * len(items) // len(weights)


def batches(records: Iterable[T], budget: int) -> Iterator[tuple[list[T], int]]:
    """Cut `records` into lists that weigh about `budget`, and yield each with its weight."""
    records = iter(records)
    batch: list[T] = []
    weight, step = 0, 1
    while chunk := list(islice(records, step)):
        added = weigh(chunk, samples=8)
        batch += chunk
        weight += added
        step = max(1, min(8 * step, len(chunk) * budget // (3 * added), _MAX_STEP))
        if weight >= budget:
            yield batch, weight
            batch, weight = [], 0
    if batch:
        yield batch, weight
