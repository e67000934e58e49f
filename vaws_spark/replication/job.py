"""One action: settling a stage and all that it rests on, then releasing the result."""

import copy
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from vaws_spark.audit.events import RanOnce, Released, Settled
from vaws_spark.cluster.bridge import require_running
from vaws_spark.replication import interrupts
from vaws_spark.replication.engine import Engine
from vaws_spark.replication.runner import StageRunner
from vaws_spark.replication.stage import Partitions, Stage, Standard, ancestors
from vaws_spark.replication.trial import Trial
from vaws_spark.trust.ballot import Rules
from vaws_spark.worker.codec import decode

T = TypeVar("T")
R = TypeVar("R")

_CANCELLATION_CHECK_SECONDS = 0.2
_THREADS = 8


class Job:
    def __init__(self, engine: Engine, action: str) -> None:
        self.name = f"job {next(engine.job_numbers)} ({action})"
        self._engine = engine
        self._trial = Trial(engine)
        self._attested: dict[Stage, Counter[frozenset[str]]] = {}

    def results(self, stage: Stage, partitions: Partitions, *, release: bool = True) -> list[Any]:
        """The verified records of a stage whose sink is the driver."""
        with self.settled(stage, partitions):
            blocks = [block for partition in partitions for block in stage.handle(partition)]
            if release:
                self.release(stage, partitions)
        return [record for block in blocks for record in decode(block)]

    def in_parallel(self, work: Callable[["Job", T], R], items: Sequence[T]) -> list[R]:
        """Do independent parts of this job at once. The first to fail stops the others."""
        if len(items) < 2:
            return [work(self, item) for item in items]
        context = self._engine.bridge.sc._jsc.sc()
        properties, halt = context.getLocalProperties(), threading.Event()

        def run(item: T) -> R:
            fork = copy.copy(self)
            fork._trial = self._trial.fork(halt)
            try:
                fork._trial.raise_if_abandoned()
                context.setLocalProperties(properties.clone())  # the job group, tags and pool
                return work(fork, item)
            except BaseException:
                halt.set()
                raise

        with ThreadPoolExecutor(_THREADS, "vaws-stage") as threads:
            try:
                futures = [threads.submit(run, item) for item in items]
                # A cause goes before the cancellations that it led to.
                for future in sorted(futures, key=lambda f: type(f.exception()) is CancelledError):
                    future.result()
            finally:
                halt.set()
        return [future.result() for future in futures]

    @contextmanager
    def settled(self, last: Stage, partitions: Partitions) -> Iterator[None]:
        """Enter, under the engine's lock, at a moment when everything upstream has enough backers.

        A conviction can reopen a stage that was done, and a changed answer the stages after it,
        so this goes over them all until it finds nothing to do.
        """
        require_running(self._engine.bridge.sc)
        lineage = _lineage(last, partitions)
        while True:
            try:
                with interrupts.deferred():
                    for stage, needed in lineage.items():
                        self._settle(stage, needed, store=stage is last)
            finally:
                self._trial.replace_board(None)
                self._engine.courier.deliver()
            with self._engine.lock:
                if not any(self._pending(s, needed, s is last) for s, needed in lineage.items()):
                    yield
                    break
        self._engine.courier.deliver()

    def release(self, last: Stage, partitions: Partitions) -> None:
        """Apply accumulator updates and record who vouched. Call it within `settled`."""
        journal, lineage = self._engine.journal, _lineage(last, partitions)
        news = {}
        for stage, needed in lineage.items():
            if (stage.once or self._trial.settings.mode == "off") and not stage.released:
                journal.record(RanOnce(stage.name))
            stage.release(needed)
            # An iterator releases many times, each resting on the same earlier stages.
            if (backing := stage.backing(needed)) is not self._attested.get(stage):
                news[stage.name] = self._attested[stage] = backing
        journal.record(Released(self.name, news))

    @property
    def backers(self) -> set[str]:
        """The domains that vouched for any part of what has been released."""
        return {
            domain for backing in self._attested.values() for each in backing for domain in each
        }

    def _settle(self, stage: Stage, partitions: Partitions, *, store: bool) -> None:
        """Earlier stages need their blocks back only if there is something to run on them."""
        todo = [(stage, partitions, store)]
        while todo:
            stage, partitions, store = todo[-1]
            if self._pending(stage, partitions, store):
                todo += self._advance(stage, partitions, store)
            else:
                todo.pop()

    def _advance(
        self, stage: Stage, partitions: Partitions, store: bool
    ) -> list[tuple[Stage, Partitions, bool]]:
        """Run the stage as far as it will go, or else return the inputs that it lacks."""
        engine, trial = self._engine, self._trial
        while not stage.running.acquire(timeout=_CANCELLATION_CHECK_SECONDS):
            trial.raise_if_cancelled()
        try:
            with engine.lock:
                cases = stage.reopen(partitions, self._standard(), store=store)
                rules = Rules(
                    replicas=1 if stage.once else trial.settings.backers_needed,
                    trusted_runs=2 if engine.fleet.is_local else 1,
                    max_failures=engine.max_failures,
                    store=store or stage.is_new,
                    check_rate=trial.settings.check_rate if stage.allows_spot_checks else 1,
                )
                ballot = trial.ballot(stage, cases, rules)
                needs = stage.needs(ballot.open.copy()) if ballot.open else []
                lacking = [
                    (s, needed, True) for s, needed in needs if self._pending(s, needed, True)
                ]
                runner = StageRunner(trial, stage, ballot) if ballot.open and not lacking else None
            try:
                if runner:
                    runner.run()
            finally:
                with engine.lock:
                    stage.conclude(cases, ballot.open)
                    if ballot.newly_sealed and not stage.is_read_back:
                        counts = ballot.newly_sealed, ballot.unchecked, ballot.inexact
                        engine.journal.record(Settled(stage.name, *counts))
            return lacking
        finally:
            stage.running.release()

    def _pending(self, stage: Stage, partitions: Partitions, store: bool) -> list[int]:
        with self._engine.lock:
            return stage.pending(partitions, self._standard(), store=store)

    def _standard(self) -> Standard:
        roster, settings = self._engine.roster, self._trial.settings
        doubts = roster.epoch, roster.lapses.total()
        return *doubts, roster.trusted, settings.backers_needed, settings.check_rate


def _lineage(last: Stage, partitions: Partitions) -> dict[Stage, Partitions]:
    """Each stage that `last` rests on, inputs first, with the partitions that matter."""
    order = ancestors([last])
    needed = {last: partitions}
    for stage in reversed(order):
        for earlier, wanted in stage.needs(needed[stage]):
            needed[earlier] = wanted if needed.get(earlier, wanted) is wanted else earlier.all
    return {stage: needed[stage] for stage in order}
