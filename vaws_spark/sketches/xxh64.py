"""XXH64 with the seed 42, for whole columns. It gives what Spark's `xxhash64` gives."""

from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from vaws_spark.sketches.bits import Hashes, U
from vaws_spark.sketches.compiler import compiled

Bytes = NDArray[np.uint8]

_SEED = U(42)
_P1, _P2, _P3 = U(0x9E3779B185EBCA87), U(0xC2B2AE3D27D4EB4F), U(0x165667B19E3779F9)
_P4, _P5 = U(0x85EBCA77C2B2AE63), U(0x27D4EB2F165667C5)


@compiled
def of_integers(values: Hashes, out: Hashes) -> None:
    for n in range(len(values)):
        out[n] = _avalanche(_absorb(_SEED + _P5 + U(8), values[n]))


@compiled
def of_strings(data: Bytes, offsets: NDArray[np.signedinteger[Any]], out: Hashes) -> None:
    for n in range(len(out)):
        at, end = U(offsets[n]), U(offsets[n + 1])
        length, state = end - at, _SEED + _P5
        if length >= U(32):
            a, b, c, d = _SEED + _P1 + _P2, _SEED + _P2, _SEED, _SEED - _P1
            while at + U(32) <= end:
                a, b = _round(a, _read8(data, at)), _round(b, _read8(data, at + U(8)))
                c, d = _round(c, _read8(data, at + U(16))), _round(d, _read8(data, at + U(24)))
                at += U(32)
            state = _rotate(a, 1) + _rotate(b, 7) + _rotate(c, 12) + _rotate(d, 18)
            for lane in a, b, c, d:
                state = (state ^ _round(U(0), lane)) * _P1 + _P4
        state += length
        while at + U(8) <= end:
            state = _absorb(state, _read8(data, at))
            at += U(8)
        if at + U(4) <= end:
            state = _rotate(state ^ _read4(data, at) * _P1, 23) * _P2 + _P3
            at += U(4)
        while at < end:
            state = _rotate(state ^ U(data[at]) * _P5, 11) * _P1
            at += U(1)
        out[n] = _avalanche(state)


@njit
def _rotate(x: Any, by: int) -> Any:
    return x << U(by) | x >> U(64 - by)


@njit
def _round(state: Any, word: Any) -> Any:
    return _rotate(state + word * _P2, 31) * _P1


@njit
def _absorb(state: Any, word: Any) -> Any:
    return _rotate(state ^ _round(U(0), word), 27) * _P1 + _P4


@njit
def _avalanche(x: Any) -> Any:
    x = (x ^ x >> U(33)) * _P2
    x = (x ^ x >> U(29)) * _P3
    return x ^ x >> U(32)


@njit
def _read4(data: Bytes, at: Any) -> Any:
    low = U(data[at]) | U(data[at + U(1)]) << U(8)
    return low | U(data[at + U(2)]) << U(16) | U(data[at + U(3)]) << U(24)


@njit
def _read8(data: Bytes, at: Any) -> Any:
    return _read4(data, at) | _read4(data, at + U(4)) << U(32)
