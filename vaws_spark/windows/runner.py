"""Computing windows as they close: until none is left, or in the background."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import ClassVar

from pyspark.sql import DataFrame

from vaws_spark import progress
from vaws_spark.storage.places import Place
from vaws_spark.windows import metrics
from vaws_spark.windows.events import Events
from vaws_spark.windows.methods import Function
from vaws_spark.windows.parquet import Parquet
from vaws_spark.windows.results import Results, WindowResult
from vaws_spark.windows.store import Store

logger = logging.getLogger("vaws_spark.windows")

Callback = Callable[[WindowResult], object]

_POLL_SECONDS, _REMOTE_POLL_SECONDS = 0.05, 0.5  # an object store charges for each question
_TIDY_SECONDS = 3600


@dataclass(frozen=True)
class Status:
    computed: int = 0  # windows, by this runner
    revised: int = 0  # those of them that replaced an earlier result
    backlog: int = 0  # closed, and not computed yet
    open: int = 0  # with events that no result has yet, and waiting for a source
    latest: datetime | None = None  # the end of the last window in the results
    rejected: Mapping[str, int] = field(default_factory=dict)  # events in all, by reason
    running: bool = False
    error: BaseException | None = None  # what stopped it

    def __str__(self) -> str:
        text = (
            f"Windows: {self.computed:,} computed ({self.revised:,} revised), "
            f"{self.backlog:,} to do, {self.open:,} open."
        )
        if self.latest:
            text += f" Results reach {self.latest:%Y-%m-%d %H:%M:%S} UTC."
        if self.rejected:
            text += f" Events rejected: {listed(self.rejected)}."
        return text + f" Stopped by {self.error!r}." * bool(self.error)


@dataclass(frozen=True)
class Timing:
    """In microseconds."""

    quiet: int
    delay: int
    retention: int | None


class Runner:
    """Get one from `WindowTable.run` or `WindowTable.start`."""

    _started: ClassVar[dict[Place, "Runner"]] = {}

    def __init__(
        self,
        parquet: Parquet,
        events: Events,
        function: Function,
        path: Place,
        timing: Timing,
        on_result: Callback | None,
        rolls: bool,
    ) -> None:
        self.status = Status()
        self.after_step: Callable[[], object] | None = None  # each job, and each pause
        self._parquet, self._events, self._function, self._path = parquet, events, function, path
        self._timing, self._on_result, self._rolls = timing, on_result, rolls
        self._lock, self._stopping = threading.RLock(), threading.Event()
        self._thread = threading.Thread(target=self._watch, name="vaws-windows", daemon=True)
        self._idle_at: object = None
        self._tidied = -float("inf")
        self._results = Results(parquet, events, function, path) if events.exists else None

    def catch_up(self) -> Status:
        """Return once every closed window has its result."""
        self._raise_any_error()
        self._parquet.bench.engine.reread_settings()
        with progress.bar("windows") as bar:
            before = self.status.computed
            while self._step():
                bar.total = self.status.computed - before + self.status.backlog
                bar.update(self.status.computed - before - bar.n)
        return self.status

    def start(self) -> "Runner":
        """It takes over from any runner of this process that has the same results table."""
        earlier, self._started[self._path] = self._started.get(self._path), self
        if earlier:
            earlier.stop()
        self.status = replace(self.status, running=True)
        self._thread.start()
        return self

    def stop(self) -> Status:
        """Let the job at hand finish, and start no other."""
        self._stopping.set()
        if self._thread.is_alive() and self._thread is not threading.current_thread():
            self._thread.join()
        return self.status

    def wait(self, timeout: float | None = None) -> Status:
        """Until it stops, or for this many seconds. If an error stopped it, raise that."""
        if self._thread.is_alive():
            self._thread.join(timeout)
        self._raise_any_error()
        return self.status

    def results(self) -> DataFrame:
        return self._parquet.read_all(Store(self._path))

    def metrics(self) -> DataFrame:
        return self._parquet.read_all(Store(self._path / metrics.DIRECTORY))

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __repr__(self) -> str:
        state = "running" if self.status.running else "stopped"
        return f"Runner for {self._path}, {state}. {self.status}"

    def _watch(self) -> None:
        bridge, failure = self._parquet.bench.engine.bridge, None
        pause = _REMOTE_POLL_SECONDS if self._events.path.root else _POLL_SECONDS
        try:
            while not self._stopping.is_set() and not bridge.is_stopped:
                if not self._step():
                    self._stopping.wait(pause)
        except BaseException as error:
            failure = error
            logger.exception("The runner for %s has stopped.", self._path)
        with self._lock:
            self.status = replace(self.status, running=False, error=failure)

    def _step(self) -> bool:
        """Run one job, and return whether there was any to run."""
        events, engine = self._events, self._parquet.bench.engine
        with self._lock:
            events.refresh()
            if not events.exists:
                return False
            last_closed = events.last_closed(self._timing.quiet, self._timing.delay)
            convicted = engine.suspects()
            if self._idle_at == (situation := (events.version, last_closed, convicted)):
                return False
            self._results = results = self._results or Results(
                self._parquet, events, self._function, self._path
            )
            backlog = results.backlog(last_closed, convicted)
            self._take_stock(results, len(backlog))
            if not backlog:
                self._idle_at = situation
                _call(self.after_step)
                self._keep_house(results)
                return False
            for result in results.compute(backlog, rolls=self._rolls):
                self._announce(result)
            _call(self.after_step)
            logger.info("%s: %s", self._path, self.status)
            return True

    def _take_stock(self, results: Results, backlog: int) -> None:
        events, done = self._events, results.counts
        self.status = replace(
            self.status,
            backlog=backlog,
            open=len(events.windows().above(done)) - backlog,
            latest=events.layout.bounds(done.keys[-1])[1] if done else None,
            rejected=dict(events.rejected),
        )

    def _announce(self, result: WindowResult) -> None:
        old = self.status
        self.status = replace(
            old,
            computed=old.computed + 1,
            revised=old.revised + result.revised,
            backlog=old.backlog - 1,
            latest=max(result.end, old.latest or result.end),
        )
        _call(self._on_result, result)

    def _keep_house(self, results: Results) -> None:
        if self._timing.retention is not None:
            results.apply_retention(self._timing.retention)
        if time.monotonic() - self._tidied > _TIDY_SECONDS:
            self._tidied = time.monotonic()
            results.tidy_all()

    def _raise_any_error(self) -> None:
        if self.status.error:
            raise self.status.error


def _call(callback: Callable[..., object] | None, *arguments: object) -> None:
    try:
        if callback:
            callback(*arguments)
    except Exception:
        logger.exception("A runner's callback failed.")


def listed(reasons: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} ({reason})" for reason, count in sorted(reasons.items()))
