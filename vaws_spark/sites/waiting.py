"""Waiting for a Flight call in a way that can be given up. Arrow itself cannot be interrupted."""

import threading
from collections.abc import Callable, Collection
from concurrent.futures import FIRST_COMPLETED, Future, wait
from typing import Any, TypeVar

T = TypeVar("T")

_POLL_SECONDS = 0.25


def started(function: Callable[..., T], *arguments: Any) -> "Future[T]":
    """In a thread that does not keep the process alive, as a pool's would."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(function(*arguments))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="vaws-sites", daemon=True).start()
    return future


def first_done(futures: "Collection[Future[T]]", check: Callable[[], object]) -> "Future[T]":
    """`check` raises if there is no more point in waiting."""
    while True:
        done = wait(futures, _POLL_SECONDS, FIRST_COMPLETED).done
        check()
        if done:
            return done.pop()
