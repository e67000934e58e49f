"""Taking events to the user's callbacks and to the ledger, away from the engine's lock."""

import logging
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TYPE_CHECKING

from vaws_spark.audit.events import Alert, Event, RanOutside, Released
from vaws_spark.paths import storage_options

if TYPE_CHECKING:
    from vaws_spark.audit.ledger import Ledger

logger = logging.getLogger("vaws_spark")

_UNWRITTEN_KEPT = 1_000_000
_PATIENCE_SECONDS = 5  # a callback may be waiting for the very job that waits for it


class Courier:
    def __init__(self, application: str, hadoop: Callable[[], object]) -> None:
        self.callbacks: list[Callable[[Alert], object]] = []
        self.problems: dict[str, str] = {}  # with reading the ledger, and with writing it
        self._application, self._hadoop = application, hadoop
        self._lock = threading.RLock()
        self._caller = ThreadPoolExecutor(1, "vaws-events")
        self._last_call: tuple[list[Future[None]], float] = [], 0  # and how long to wait for it
        self._unwritten: deque[Event] = deque(maxlen=_UNWRITTEN_KEPT)
        self._is_due = self._with_samples = False
        self._path: str | None = None
        self._ledger: Ledger | None = None

    def post(self, event: Event) -> None:
        """This never blocks."""
        if isinstance(event, Alert) and self.callbacks:
            call = self._caller.submit(self._call_back, event)
            self._last_call = [call], time.monotonic() + _PATIENCE_SECONDS
        if self._ledger:
            self._unwritten.append(event)
            self._is_due |= isinstance(event, Alert | Released | RanOutside)

    def use_ledger(self, path: str | None, *, with_samples: bool) -> set[str]:
        """Return the domains that stand convicted in it, if it is another than before."""
        self._with_samples = with_samples
        if path == self._path:
            return set()
        with self._lock:
            self._ledger, self.problems = None, {}
            if path:
                from vaws_spark.audit.ledger import Ledger  # it needs an extra

                self._ledger = Ledger(path, storage_options(path, self._hadoop))
            self._path = path
            try:
                return self._ledger.convicted() if self._ledger and self._ledger.exists() else set()
            except Exception as error:
                self._complain("read", "Earlier convictions are not in force", error)
                return set()

    def deliver(self) -> None:
        """Neither a callback nor the ledger can fail a job."""
        calls, deadline = self._last_call
        wait(calls, max(0, deadline - time.monotonic()))
        with self._lock:
            if self._is_due and self._ledger:
                self._is_due = False
                events = [self._unwritten.popleft() for _ in range(len(self._unwritten))]
                try:
                    self._ledger.append(self._application, events, with_samples=self._with_samples)
                    self.problems.pop("written", None)
                except Exception as error:
                    self._unwritten.extendleft(reversed(events))
                    self._complain("written", "It is tried again after each job", error)

    def _call_back(self, alert: Alert) -> None:
        for callback in self.callbacks:
            try:
                callback(alert)
            except Exception:
                logger.exception("An event callback failed.")

    def _complain(self, verb: str, outcome: str, error: Exception) -> None:
        self.problems[verb] = f"The ledger {self._path} could not be {verb} ({error}). {outcome}."
        logger.error(self.problems[verb])
