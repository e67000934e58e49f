"""Which of a ballot's assignments is running on which executor."""

import time
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from vaws_spark.cluster.board import Board
from vaws_spark.replication.trial import Trial
from vaws_spark.trust.agenda import Assignment
from vaws_spark.trust.ballot import Ballot
from vaws_spark.worker.orders import Flags


@dataclass(frozen=True)
class Execution:
    ticket: int
    assignment: Assignment
    executor: str
    ordered: float


class Mishap(NamedTuple):
    """The detail of a failure."""

    text: str
    execution: Execution
    board: Board


class Dispatcher:
    def __init__(self, trial: Trial, ballot: Ballot, board: Board, *, tolerant: bool) -> None:
        self.executions: dict[int, Execution] = {}  # by ticket
        self._trial, self._ballot, self._board = trial, ballot, board
        self._fleet, self._tolerant = trial.engine.fleet, tolerant
        self._running = trial.engine.roster.running
        self._busy: Counter[str] = Counter()
        self._turns: list[str] = []

    def survey(self) -> None:
        """Look for executors that have come or gone."""
        self._trial.engine.survey()
        slots = self._fleet.slots
        self._turns = self._trial.jury.dice.sample(list(slots), len(slots))
        self._turns.sort(key=lambda executor: self._running[self._fleet.known[executor].domain])
        for execution in list(self.executions.values()):
            # Spark reports the end of a task that had started, but not of one that had not.
            if not slots.get(execution.executor) and self.recall(execution):
                self._ballot.lost(execution.assignment)

    def fill_free_slots(self) -> None:
        """One task for each executor in turn, so that a small stage is spread out."""
        executors = self._turns
        while executors:
            executors = [executor for executor in executors if self._give_work(executor)]

    def stop_withdrawn(self) -> None:
        if withdrawn := set(self._ballot.agenda.withdrawn):
            self._ballot.agenda.withdrawn.clear()
            for execution in [e for e in self.executions.values() if e.assignment in withdrawn]:
                self.stop(execution)

    def fail(self, execution: Execution, text: str) -> None:
        self._ballot.failed(execution.assignment, Mishap(text, execution, self._board))

    def stop(self, execution: Execution) -> None:
        """If it has started, its slot stays taken until Spark says that it has died."""
        if not self.recall(execution):
            self._board.kill(execution.ticket)

    def recall(self, execution: Execution) -> bool:
        """Take it back unless it has started, and return whether that was in time."""
        return self._board.recall(execution.ticket) and bool(self.end(execution.ticket))

    def end(self, ticket: int) -> Execution | None:
        execution = self.executions.pop(ticket, None)
        if execution:
            self._busy[execution.executor] -= 1
            self._running[execution.assignment.domain] -= 1
        return execution

    def close(self) -> None:
        with self._trial.engine.lock:
            for ticket in list(self.executions):
                self.end(ticket)

    def has_run(self, execution: Execution, seconds: float) -> bool:
        """Time spent waiting for a slot that another job holds does not count."""
        old_enough = time.monotonic() - execution.ordered > seconds
        return old_enough and self._board.seconds_running(execution.ticket) > seconds

    def _give_work(self, executor: str) -> bool:
        domain = self._fleet.known[executor].domain
        free = self._busy[executor] < self._fleet.slots.get(executor, 0)
        work = free and domain in self._trial.engine.roster.slots and self._ballot.next_for(domain)
        if not work:
            return False
        floats = work.canonical and self._tolerant
        flags = Flags(work.keep, work.canonical, work.evidence, work.process, floats)
        ticket = self._board.order(work.partition, executor, flags)
        self.executions[ticket] = Execution(ticket, work, executor, time.monotonic())
        self._busy[executor] += 1
        self._running[domain] += 1
        return True
