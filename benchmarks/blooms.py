"""Our Bloom filter against its peers, on Arrow columns. Hashing and conversion count for all.

python benchmarks/blooms.py [--large KEYS]
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import abloom
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pybloom_live
import rbloom
import xxhash

from vaws_spark.sketches import BloomFilter

RATE, SMALL, GROWTH = 0.01, 1_000, 1_000
SLOW_PEER_KEYS = 200_000  # more would take it minutes, and only lower its rate

Action = Callable[[], object]


def columns(count: int, kind: str) -> tuple[pa.Array, pa.Array]:
    """Keys to add, and as many to look up, of which half were added."""
    dice = np.random.default_rng(count)
    numbers = dice.integers(0, 2**62, count + count // 2)
    keys = pa.array(numbers)
    if kind == "strings":  # like an address with a port, and of 9 to 21 bytes
        fields = [numbers >> shift & 255 for shift in (0, 8, 16, 24)] + [numbers >> 32 & 65535]
        keys = pc.binary_join_element_wise(*(pa.array(f).cast(pa.string()) for f in fields), ".")
    return keys[:count], keys[count // 2 :].take(dice.permutation(count))


def as_list(column: pa.Array) -> list[Any]:
    """The quickest way that we found."""
    return column.to_numpy().tolist() if pa.types.is_integer(column.type) else column.to_pylist()  # type: ignore[no-any-return]


def stable_hash(key: int | str) -> int:
    """rbloom can be saved only with a hash function of the user's."""
    content = key.encode() if isinstance(key, str) else key.to_bytes(8, "little")
    return xxhash.xxh3_128_intdigest(content) - 2**127


def one_by_one(peer: Any, column: pa.Array) -> bytes:
    return bytes(map(peer.__contains__, as_list(column)))


def rates(actions: dict[str, tuple[Action, int]], rounds: int) -> dict[str, float]:
    """Millions of keys a second: the median of rounds in which each takes its turn."""
    seconds: dict[str, list[float]] = {name: [] for name in actions}
    for _ in range(rounds):
        for name, (action, _) in actions.items():
            start = time.perf_counter()
            action()
            seconds[name].append(time.perf_counter() - start)
    return {
        name: keys / 1e6 / float(np.median(seconds[name])) for name, (_, keys) in actions.items()
    }


def lookups(count: int, kind: str) -> None:
    added, asked = columns(count, kind)
    ours = BloomFilter(RATE).add(added)
    first, second = abloom.BloomFilter(count, RATE, True), rbloom.Bloom(count, RATE, stable_hash)
    for peer in first, second:
        peer.update(as_list(added))
    actions: dict[str, tuple[Action, int]] = {
        "ours": (partial(ours.contains, asked), count),
        "abloom": (partial(one_by_one, first, asked), count),
        "rbloom": (partial(one_by_one, second, asked), count),
    }
    assert 0 <= np.mean(ours.contains(asked)) - 0.5 <= RATE
    speed = rates(actions, 301 if count == SMALL else 3)
    bits = {"ours": 8 * ours.nbytes, "abloom": first.bit_count, "rbloom": second.size_in_bits}
    best = max("abloom", "rbloom", key=speed.__getitem__)
    cells = [f"{name} {speed[name]:.1f} M/s, {bits[name] / count:.1f} bits" for name in actions]
    print(
        f"lookup {count:>10,} {kind:<9}{'; '.join(cells)}. Against {best}: "
        f"{speed['ours'] / speed[best]:.1f} times as fast, {bits['ours'] / bits[best]:.2f} the size"
    )


def growth(count: int, kind: str) -> None:
    """A filter that is full at the first batch takes the rest: one small column, or many."""
    added, asked = columns(count, kind)
    first = max(100, count // GROWTH)
    batches = (
        [added[:first], added]
        if count == SMALL
        else [added[n : n + first] for n in range(0, count, first)]
    )
    few, filled = min(count, SLOW_PEER_KEYS), dict[str, Any]()

    def ours() -> None:
        filled["ours"] = sketch = BloomFilter(RATE, capacity=first)
        for batch in batches:
            sketch.add(batch)

    def theirs() -> None:
        filled["peer"] = peer = pybloom_live.ScalableBloomFilter(max(100, few // GROWTH), RATE)
        for key in as_list(added[:few]):
            peer.add(key)

    actions: dict[str, tuple[Action, int]] = {
        "add": (ours, count),
        "peer's add": (theirs, few),
        "lookup": (lambda: filled["ours"].contains(asked), count),
        "peer's lookup": (lambda: one_by_one(filled["peer"], asked[:few]), few),
    }
    speed = rates(actions, 31 if count == SMALL else 1)
    for name in "add", "lookup":
        own, peer = speed[name], speed[f"peer's {name}"]
        print(
            f"growing, {name:<7}{count:>10,} {kind:<9}ours {own:.1f} M/s; pybloom-live "
            f"{peer:.3f} M/s: {own / peer:.0f} times as fast"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", type=int, default=10_000_000, metavar="KEYS")
    for measure in lookups, growth:
        for count in SMALL, parser.parse_args().large:
            for kind in "integers", "strings":
                measure(count, kind)


if __name__ == "__main__":
    main()
