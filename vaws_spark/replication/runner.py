"""Carrying out a ballot on Spark: assignments become tasks, and their endings become votes."""

import time
from collections import Counter
from dataclasses import dataclass
from statistics import mode
from typing import NamedTuple, NoReturn

from vaws_spark.audit.events import Executed
from vaws_spark.cluster.board import Board, Ending
from vaws_spark.errors import TooFewDomainsError
from vaws_spark.replication.outcome import Outcome
from vaws_spark.replication.sinks import ToShuffle
from vaws_spark.replication.stage import Stage
from vaws_spark.replication.trial import Trial
from vaws_spark.trust.agenda import Assignment
from vaws_spark.trust.ballot import Ballot, Breakdown
from vaws_spark.trust.case import Case
from vaws_spark.trust.dispute import Nondeterminism, Verdict
from vaws_spark.worker.blocks import BadBlocks
from vaws_spark.worker.orders import Flags, StageContext

_TICK_SECONDS = 0.25
_SLOWDOWN = 3  # how much longer than the stage's slowest task another may take
_COMPLAINTS_HEARD = 3  # from one domain in one stage; beyond that it may be crying wolf


@dataclass
class _Execution:
    assignment: Assignment
    executor: str
    ordered: float


class _Failure(NamedTuple):
    executor: str
    text: str
    board: Board
    ticket: int


class _InputsChanged(Exception):
    """The run cannot go on until the stages before it have been looked at again."""


class StageRunner:
    """Create it under the engine's lock, in the same step as the ballot."""

    def __init__(self, trial: Trial, stage: Stage, ballot: Ballot) -> None:
        self._trial, self._stage, self._ballot = trial, stage, ballot
        self._engine, self._settings = trial.engine, trial.settings
        self._roster_version = self._engine.roster.version
        self._epoch = self._engine.roster.epoch
        self._shuffles = {
            s.sink.shuffle_id: s for s in stage.inputs if isinstance(s.sink, ToShuffle)
        }
        self._moves = {source: source.moves for source in stage.inputs}
        self._executions: dict[int, _Execution] = {}
        self._busy: Counter[str] = Counter()
        self._executors: list[str] = []
        self._slowest: float | None = None
        self._waiting_since: dict[Assignment, float] = {}
        self._last_answer: dict[str, float] = {}
        self._stuck_since: float | None = None
        self._next_tick = 0.0

    def run(self) -> None:
        """Return when the ballot is done, or when the inputs need attention first."""
        engine, stage = self._engine, self._stage
        self._check_sources()
        reads_shuffle = any(source.is_shuffle for source in stage.inputs)
        context = StageContext(stage.name, reads_shuffle, frozenset(stage.classes), engine.faults)
        partitions = sorted(self._ballot.cases)
        self._board = Board(engine.bridge, stage.tasks, stage.sink.destination, partitions, context)
        self._trial.replace_board(self._board)
        endings: dict[int, Ending] = {}
        try:
            while self._step(endings):
                endings = self._board.exchange(_TICK_SECONDS)
        except _InputsChanged:
            pass
        for ticket in list(self._executions):
            self._stop(ticket)
        try:
            self._check_sources()
        except Exception:
            with engine.lock:  # replicas may have agreed on a mixture of old and new
                self._ballot.open.update(self._ballot.cases)
            raise

    def _step(self, endings: dict[int, Ending]) -> bool:
        """Take in news, give out work, and return whether there is more to do."""
        with self._engine.lock:
            self._follow_up()
            for ticket, ending in endings.items():
                self._take_in(ticket, ending)
                self._follow_up()
            if self._ballot.open and (now := time.monotonic()) >= self._next_tick:
                self._next_tick = now + _TICK_SECONDS
                self._survey()
                self._watch_the_clock(now)
                self._follow_up()
            self._give_out_work()
            return bool(self._ballot.open)

    def _give_out_work(self) -> None:
        fleet, roster = self._engine.fleet, self._engine.roster
        executors = self._executors
        while executors:
            served = []
            for executor in executors:
                domain = fleet.known[executor].domain
                free = (
                    self._busy[executor] < fleet.slots.get(executor, 0) and domain in roster.slots
                )
                if free and (work := self._ballot.next_for(domain)):
                    flags = Flags(work.keep, work.canonical, work.evidence)
                    ticket = self._board.order(work.partition, executor, flags)
                    self._executions[ticket] = _Execution(work, executor, time.monotonic())
                    self._busy[executor] += 1
                    served.append(executor)
            executors = served

    def _take_in(self, ticket: int, ending: Ending) -> None:
        if not (execution := self._forget(ticket)):
            return
        work, executor = execution.assignment, execution.executor
        outcome = None
        if ending.kind == "done":
            outcome = Outcome.read(executor, ending, canonical=work.canonical)
        if ending.kind != "lost":
            self._engine.journal.record(Executed(executor, answered=outcome is not None))
        if work not in self._ballot.agenda:
            return
        if outcome:
            self._last_answer[work.domain] = now = time.monotonic()
            self._slowest = max(self._slowest or 0, now - execution.ordered)
            handle = (
                self._stage.sink.receive(work.partition, outcome, ending) if work.keep else None
            )
            if work.keep and handle is None:
                self._stage.bad_holders[work.domain] += 1
            self._ballot.answered(work, outcome.answer, outcome, handle)
            return
        self._survey()  # so that the retry does not go to an executor that has just died
        if ending.kind == "lost":
            self._ballot.lost(work)
        else:
            self._hear_complaint(work.domain, ending)
            text = "the task's report was unreadable" if ending.kind == "done" else ending.text
            self._ballot.failed(work, _Failure(executor, text, self._board, ticket))

    def _hear_complaint(self, domain: str, ending: Ending) -> None:
        """If a task could not get its blocks, have them rebuilt elsewhere. Nobody is blamed."""
        if ending.kind == "unfetched":
            shuffle_id, mapper = map(int, ending.text.split())
            mappers = [mapper] if mapper >= 0 else []
            ending.text = (
                f"the output of mapper {mapper} in shuffle {shuffle_id} could not be fetched"
            )
        elif complaint := BadBlocks.parse(ending.text):
            shuffle_id, mappers = complaint
        else:
            return
        source = self._shuffles.get(shuffle_id)
        if source:
            source.drop_blocks(source.sink.lost())
            if source.moves != self._moves[source]:  # the driver knows of it from elsewhere
                raise _InputsChanged
        complaints = self._trial.complaints
        complaints[self._stage.name, domain] += 1
        if complaints[self._stage.name, domain] <= _COMPLAINTS_HEARD and (
            source or self._stage.once
        ):
            if source:
                source.distrust_holders(mappers)
            else:
                self._engine.bridge.forget_plain_shuffle(shuffle_id)
            raise _InputsChanged

    def _follow_up(self) -> None:
        """Act on what the ballot has found, and tell it of changes to the roster."""
        ballot, roster = self._ballot, self._engine.roster
        while ballot.findings or self._roster_version != roster.version:
            if ballot.findings:
                self._judge(ballot.findings.popleft())
            self._roster_version = roster.version
            ballot.refresh()
        if withdrawn := set(ballot.agenda.withdrawn):
            ballot.agenda.withdrawn.clear()
            for ticket, execution in list(self._executions.items()):
                if execution.assignment in withdrawn:
                    self._stop(ticket)

    def _judge(self, finding: Verdict | Nondeterminism | Breakdown) -> None:
        self._check_sources()
        if self._stage.is_stale:
            raise _InputsChanged
        if isinstance(finding, Verdict):
            self._trial.convict(self._stage, finding)
        elif self._stage.inputs and self._epoch != self._engine.roster.epoch:
            raise _InputsChanged  # the trouble may come from input that the convicted made up
        elif isinstance(finding, Nondeterminism):
            error = self._trial.declare_mistrial(self._stage, finding)
            self._stage.cases.pop(finding.case.partition)
            raise error
        else:
            self._fail(finding.case)

    def _fail(self, case: Case) -> NoReturn:
        """Raise the commonest failure, in the words and the form that plain Spark uses."""
        failures: list[_Failure] = [failure.detail for failure in case.failures]
        case.failures = []
        commonest = mode(failure.text for failure in failures)
        executor, text, board, ticket = [f for f in failures if f.text == commonest][-1]
        self._board.abort(
            ticket if board is self._board else 0,
            f"Task {case.partition} in verified {self._stage.name} failed {len(failures)} times, "
            f"most recent failure: Lost task {case.partition} (executor {executor}): {text}\n"
            "Driver stacktrace:",
        )

    def _survey(self) -> None:
        self._engine.survey()
        slots = self._engine.fleet.slots
        self._executors = self._trial.jury.dice.sample(list(slots), len(slots))
        for ticket, execution in list(self._executions.items()):
            # Spark reports the end of a task that had started, but not of one that had not.
            if not slots.get(execution.executor) and self._board.recall(ticket):
                self._forget(ticket)
                self._ballot.lost(execution.assignment)

    def _watch_the_clock(self, now: float) -> None:
        ballot, settings = self._ballot, self._settings
        patience = _SLOWDOWN * settings.straggler_wait
        if self._slowest is not None:
            patience = max(settings.straggler_wait, _SLOWDOWN * self._slowest)
        tickets = {execution.assignment: t for t, execution in self._executions.items()}
        self._waiting_since = {work: self._waiting_since.get(work, now) for work in ballot.agenda}
        for work, since in self._waiting_since.items():
            ticket = tickets.get(work)
            if ticket:
                since = self._executions[ticket].ordered
            else:  # a queue that moves is not stuck
                since = max(since, self._last_answer.get(work.domain, since))
            if work not in ballot.agenda or now - since < min(patience, settings.task_timeout):
                continue
            if ticket and self._has_run(ticket, settings.task_timeout):
                text = "the task ran for longer than spark.vaws.taskTimeout"
                executor = self._executions[ticket].executor
                self._stop(ticket)
                ballot.failed(work, _Failure(executor, text, self._board, ticket))
            elif self._stage.once:  # its side effects must not happen twice at once
                if ticket and self._board.recall(ticket):
                    self._forget(ticket)
                    self._trial.jury.bench(work.domain)
                    ballot.lost(work)
            elif not work.overdue:
                rivals = sum(other.overdue for other in ballot.agenda.on(work.partition))
                if now - since > patience * 2**rivals:
                    ballot.overdue(work)
        self._bound_the_wait(now, patience, tickets)

    def _bound_the_wait(self, now: float, patience: float, tickets: dict[Assignment, int]) -> None:
        """Give up on a partition that only a domain which is not there could settle."""
        ballot, jury = self._ballot, self._trial.jury

        def is_hopeless(partition: int) -> bool:
            late = ballot.agenda.on(partition)
            # If more are late than can be faulty, or nobody has answered, the task is just slow.
            few = (
                len({work.domain for work in late}) < jury.quorum and ballot.cases[partition].votes
            )
            hung = (w in tickets and self._has_run(tickets[w], _SLOWDOWN * patience) for w in late)
            return not late or bool(few and all(hung))

        stuck = next(filter(is_hopeless, ballot.stuck), None)
        if stuck is None and self._engine.roster.slots:
            self._stuck_since = None
            return
        self._stuck_since = self._stuck_since or now
        if now - self._stuck_since > self._settings.executor_wait:
            raise self._too_few_domains(None if stuck is None else ballot.cases[stuck])

    def _too_few_domains(self, case: Case | None) -> TooFewDomainsError:
        roster, fleet = self._engine.roster, self._engine.fleet
        problem = f"{self._stage.name} needs {self._settings.replicas} failure domains that answer"
        if case and case.votes and case.tally(roster.trusted).dissenters:
            problem = (
                f"Partition {case.partition} of {self._stage.name} is in dispute, and too few "
                f"failure domains remain to settle it: {self._trial.jury.quorum} must agree"
            )
            self._stage.cases.pop(case.partition)
        return TooFewDomainsError(
            f"{problem}. After waiting {self._settings.executor_wait:g} s "
            f"(spark.vaws.executorWait) the cluster has {len(roster.slots)} "
            f"({', '.join(sorted(roster.slots)[:10]) or 'none'}), with "
            f"spark.vaws.failureDomain={fleet.failure_domain} and {len(roster.convicted)} "
            "convicted. Add executors on other machines, or name one in spark.vaws.trustedHosts."
        )

    def _has_run(self, ticket: int, seconds: float) -> bool:
        ordered = self._executions[ticket].ordered if ticket in self._executions else None
        old_enough = ordered is not None and time.monotonic() - ordered > seconds
        return old_enough and self._board.seconds_running(ticket) > seconds

    def _stop(self, ticket: int) -> None:
        """The slot stays taken until Spark says that the task has died."""
        if self._board.recall(ticket):
            self._forget(ticket)
        else:
            self._board.kill(ticket)

    def _forget(self, ticket: int) -> _Execution | None:
        execution = self._executions.pop(ticket, None)
        if execution:
            self._busy[execution.executor] -= 1
        return execution

    def _check_sources(self) -> None:
        for source in self._stage.sources:
            source.check()
