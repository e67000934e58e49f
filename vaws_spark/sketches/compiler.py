"""Numba, as the sketches use it."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    try:
        return cast(F, njit(function, cache=True, nogil=True))
    except RuntimeError:  # nowhere to keep the machine code, as in a read-only container
        return cast(F, njit(function, nogil=True))
