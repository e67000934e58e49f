"""Taking Ctrl-C between two steps of a job, not in the middle of one or of a call to the JVM."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

_waiting: list[Callable[[], Any]] = []


@contextmanager
def deferred() -> Iterator[None]:
    """Until `deliver`, or the end of the block. A second Ctrl-C does not wait."""
    usual = signal.getsignal(signal.SIGINT)
    if not callable(usual) or threading.current_thread() is not threading.main_thread():
        yield
        return

    def defer(*arguments: Any) -> None:
        is_second = bool(_waiting)
        _waiting[:] = [partial(usual, *arguments)]
        if is_second:
            deliver()

    signal.signal(signal.SIGINT, defer)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
        deliver()


def deliver() -> None:
    if _waiting and threading.current_thread() is threading.main_thread():
        _waiting.pop()()
