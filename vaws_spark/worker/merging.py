"""Combining, grouping and sorting within a memory budget.

PySpark's own mergers spill when the process is large and salt with an object's address, so two
honest replicas would differ. Here the output is a function of the input and the budget.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from pyspark.resultiterable import ResultIterable

from vaws_spark.worker.hashing import stable_hash
from vaws_spark.worker.sizing import batches, weigh
from vaws_spark.worker.spill import SpilledList

Pair = tuple[Any, Any]
Fold = Callable[[Any, Any], Any]

_FAN = 64  # files written, or merged, at once
_MAX_DEPTH = 4  # beyond this, keys that are still together have colliding hashes


def combine(
    pairs: Iterable[Pair], create: Callable[[Any], Any], add: Fold, memory: int
) -> Iterator[Pair]:
    """Combine before a shuffle. A key appears again each time the table fills up."""
    pairs, full = iter(pairs), True
    while full:
        table: dict[Any, Any] = {}
        full = _fill(table, pairs, create, add, memory)
        yield from table.items()


def merge(pairs: Iterable[Pair], add: Fold, memory: int, depth: int = 0) -> Iterator[Pair]:
    """Merge the combiners of each key into one, in the order they come."""
    pairs = iter(pairs)
    table: dict[Any, Any] = {}
    while _fill(table, pairs, _itself, add, memory):
        if len(table) > 1 and depth < _MAX_DEPTH:
            for part in _scatter(chain(_drain(table), pairs), memory, depth):
                yield from merge(part, add, memory, depth + 1)
    yield from table.items()


def group(pairs: Iterable[Pair], memory: int, depth: int = 0) -> Iterator[Pair]:
    """Gather the values of each key, in the order they come. Very long groups stay on disk."""
    table: dict[Any, list[Any]] = defaultdict(list)
    long: dict[Any, SpilledList] = {}
    held = weight = 0
    chunks = batches(pairs, memory // 8)
    for chunk, chunk_weight in chunks:
        for key, value in chunk:
            table[key].append(value)
        held, weight = held + len(chunk), weight + chunk_weight
        if weight <= memory:
            continue
        for key, values in table.items():
            if key not in long and len(values) > max(held // 8, 8):
                long[key] = SpilledList((), memory // _FAN)
            if key in long:
                long[key].extend(values)
                values.clear()
        left = sum(map(len, table.values()))
        held, weight = left, weight * left // held
        if weight > memory // 2 and depth < _MAX_DEPTH:
            seen = ((k, v) for k, values in _drain(table) for v in chain(long.pop(k, ()), values))
            unseen = chain.from_iterable(chunk for chunk, _ in chunks)
            for part in _scatter(chain(seen, unseen), memory, depth):
                yield from group(part, memory, depth + 1)
    for key, values in table.items():
        if long and key in long:
            long[key].extend(values)
            yield key, ResultIterable(long[key])
        else:
            yield key, ResultIterable(values)


def sort(
    records: Iterable[Any], key: Callable[[Any], Any], reverse: bool, memory: int
) -> Iterator[Any]:
    """Sort stably."""
    runs: list[Iterable[Any]] = []
    for batch, weight in batches(records, memory):
        batch.sort(key=key, reverse=reverse)
        if len(runs) == _FAN:
            runs = [SpilledList(heapq.merge(*runs, key=key, reverse=reverse), memory // _FAN)]
        if weight < memory:  # only the last batch is short
            runs.append(batch)
        else:
            runs.append(SpilledList(batch, memory // _FAN))
            batch.clear()
    return iter(runs[0] if len(runs) == 1 else heapq.merge(*runs, key=key, reverse=reverse))


def _fill(
    table: dict[Any, Any],
    pairs: Iterator[Pair],
    create: Callable[[Any], Any],
    add: Fold,
    memory: int,
) -> bool:
    """Fold pairs into the table, and return whether it filled up before they ran out."""
    step = 2
    for first in pairs:
        for key, value in chain([first], islice(pairs, step)):
            table[key] = add(table[key], value) if key in table else create(value)
        weight = weigh(table)
        if weight > memory:
            return True
        room = (memory - weight) * len(table) // weight  # in keys of the present size
        step = min(2 * step, 65_536 + len(table) // 4, max(room, len(table) // 8, 16))
    return False


def _scatter(pairs: Iterable[Pair], memory: int, depth: int) -> Iterator[SpilledList]:
    files = [SpilledList((), memory // _FAN) for _ in range(_FAN)]
    for batch, _ in batches(pairs, memory // 4):
        parts: list[list[Pair]] = [[] for _ in files]
        for pair in batch:
            # The top bits of this hash are unrelated to the remainder that chose the partition.
            parts[(hash((stable_hash(pair[0]), depth)) >> 32) % _FAN].append(pair)
        for file, part in zip(files, parts, strict=True):
            file.extend(part)
    while files:
        yield files.pop()


def _drain(table: dict[Any, Any]) -> Iterator[Pair]:
    while table:
        yield table.popitem()


def _itself(value: Any) -> Any:
    return value
