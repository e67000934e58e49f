"""Where a key's bits are. Executors run this with NumPy alone, and `kernels` compiles it.

A filter is an array of 64-bit words. In each of its lanes a key picks one word and sets four bits
there, so a lookup at 1% touches two cache lines, where a classic filter touches seven.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]
Mask = NDArray[np.bool_]

BITS_PER_LANE = 4
U = np.uint64  # Numba would make a float of an unsigned number and a signed one


def mix(x: Any) -> Any:
    """The last step of SplitMix64."""
    x = (x ^ (x >> U(30))) * U(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> U(27))) * U(0x94D049BB133111EB)
    return x ^ (x >> U(31))


def salts(seed: int, count: int) -> Hashes:
    """Each turns a key's one hash into an independent one."""
    mixed: Hashes = mix(np.arange(1, count + 1, dtype=U) + U(seed << 16))
    return mixed


def spot(salted: Any, size: Any, folds: Any) -> tuple[Any, Any]:
    """A word's index, and the bits in it. A fold drops the last bit of each index."""
    x, one, six = mix(salted), U(1), U(63)
    bits = one << (x & six) | one << (x >> U(6) & six)
    bits |= one << (x >> U(12) & six) | one << (x >> U(18) & six)
    return (x >> U(32)) * size >> (U(32) + folds), bits


def found_in(parts: list[tuple[Hashes, Hashes]], hashes: Hashes) -> Mask:
    """Each part is its words and its shape: the size, the folds and then the lanes' salts."""
    found = np.zeros(len(hashes), bool)
    for words, shape in parts:
        alive = np.flatnonzero(~found)
        for salt in shape[2:]:
            index, bits = spot(hashes[alive] + salt, shape[0], shape[1])
            alive = alive[words[index] & bits == bits]
        found[alive] = True
    return found
