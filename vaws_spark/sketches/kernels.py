"""The loops over keys, compiled on first use. They check no bounds: `Part` does that for them."""

import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from vaws_spark.sketches.bits import Hashes, Mask, U, mix, spot
from vaws_spark.sketches.compiler import compiled

register_jitable(mix)
register_jitable(spot)

STUCK = 255
_BLOCK = 1024


@compiled
def probe(words: Hashes, shape: Hashes, hashes: Hashes, found: Mask) -> None:
    """Mark the keys that are here, of those not found yet.

    A block of keys goes through one lane at a time, with no branch on what is read, so that the
    processor hashes several at once and waits for many cache lines together.
    """
    size, folds = shape[0], shape[1]
    alive, salted = np.empty(_BLOCK, U), np.empty(_BLOCK, U)
    indices, masks = np.empty(_BLOCK, U), np.empty(_BLOCK, U)
    for start in range(0, len(hashes), _BLOCK):
        count = U(0)
        for key in range(U(start), U(min(start + _BLOCK, len(hashes)))):
            alive[count], salted[count] = key, hashes[key]
            count += U(not found[key])
        for salt in shape[2:]:
            for n in range(count):
                indices[n], masks[n] = spot(salted[n] + salt, size, folds)
            tried, count = count, U(0)
            for n in range(tried):
                alive[count], salted[count] = alive[n], salted[n]
                count += U(words[indices[n]] & masks[n] == masks[n])
        for n in range(count):
            found[alive[n]] = True


@compiled
def insert(words: Hashes, shape: Hashes, hashes: Hashes) -> None:
    size, folds = shape[0], shape[1]
    for salt in shape[2:]:
        for hashed in hashes:
            index, bits = spot(hashed + salt, size, folds)
            words[index] |= bits


@compiled
def tally(
    words: Hashes, counters: NDArray[np.uint8], shape: Hashes, hashes: Hashes, step: int
) -> int:
    """Add `step` to each key's counters, up to a key that cannot be removed. Return how many."""
    size, folds = shape[0], shape[1]
    for done, hashed in enumerate(hashes):
        for salt in shape[2:]:
            index, bits = spot(hashed + salt, size, folds)
            if step < 0 and words[index] & bits != bits:
                return done
        for salt in shape[2:]:
            index, bits = spot(hashed + salt, size, folds)
            while bits:
                bit = bits & ~(bits - U(1))
                place = index * U(64) + ones(bit - U(1))
                if counters[place] < STUCK:
                    counters[place] = max(0, counters[place] + step)
                words[index] = words[index] | bit if counters[place] else words[index] & ~bit
                bits ^= bit
    return len(hashes)


@compiled
def firsts(ordered: Hashes, is_known: Mask) -> Hashes:
    """The distinct values that are not known."""
    kept, count = np.empty_like(ordered), 0
    for n in range(len(ordered)):
        kept[count] = ordered[n]
        count += (not is_known[n]) & (n == 0 or ordered[n] != ordered[n - 1])
    return kept[:count]


@compiled
def fills(words: Hashes) -> NDArray[np.int64]:
    """How many words have no bit set, one bit, and so on."""
    histogram = np.zeros(65, np.int64)
    for word in words:
        histogram[ones(word)] += 1
    return histogram


@compiled
def ones(word: np.uint64) -> np.uint64:
    count = U(0)
    while word:  # which the compiler makes one instruction
        word &= word - U(1)
        count += U(1)
    return count
