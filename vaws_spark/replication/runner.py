"""Carrying out a ballot on Spark: assignments become tasks, and their endings become votes."""

import time
from statistics import mode
from typing import NoReturn

from vaws_spark import progress
from vaws_spark.audit.events import Executed
from vaws_spark.cluster.board import Board, Ending
from vaws_spark.errors import VawsError
from vaws_spark.replication.dispatch import Dispatcher, Execution, Mishap
from vaws_spark.replication.outcome import Outcome
from vaws_spark.replication.sinks import ToShuffle
from vaws_spark.replication.stage import Stage
from vaws_spark.replication.tolerance import comparable
from vaws_spark.replication.trial import Trial
from vaws_spark.replication.watchdog import Watchdog
from vaws_spark.trust.ballot import Ballot, Breakdown
from vaws_spark.trust.case import Case
from vaws_spark.trust.dispute import Nondeterminism, Verdict
from vaws_spark.worker.blocks import BadBlocks
from vaws_spark.worker.orders import StageContext

_TICK_SECONDS = 0.25
_COMPLAINTS_HEARD = 3  # from one domain in one stage; beyond that it may be crying wolf


class StageRunner:
    """Create it under the engine's lock, in the same step as the ballot."""

    def __init__(self, trial: Trial, stage: Stage, ballot: Ballot) -> None:
        self._trial, self._stage, self._ballot, self._engine = trial, stage, ballot, trial.engine
        self._roster_version, self._epoch = self._engine.roster.version, self._engine.roster.epoch
        self._moves = {source: source.moves for source in stage.inputs}
        self._shuffles = {
            s.sink.shuffle_id: s for s in stage.inputs if isinstance(s.sink, ToShuffle)
        }
        self._inputs_need_attention = False
        self._next_tick = 0.0

    def run(self) -> None:
        """Return when the ballot is done, or when earlier stages have to be looked at first."""
        engine, stage, ballot = self._engine, self._stage, self._ballot
        self._check_sources()
        reads_shuffle = any(source.is_shuffle for source in stage.inputs)
        context = StageContext(stage.name, reads_shuffle, frozenset(stage.classes), engine.faults)
        tasks, destination, partitions = stage.tasks, stage.sink.destination, sorted(ballot.cases)
        self._board = Board(engine.bridge, tasks, destination, partitions, context, self._note())
        self._trial.replace_board(self._board)
        self._dispatcher = Dispatcher(
            self._trial, ballot, self._board, tolerant=bool(stage.tolerance)
        )
        self._watchdog = Watchdog(self._trial, stage, ballot, self._dispatcher)
        endings: dict[int, Ending] = {}
        try:
            hidden = engine.bridge.shows_progress
            with progress.bar("partitions", stage.name, len(partitions), hidden=hidden) as bar:
                while self._step(endings):
                    bar.update(len(partitions) - len(ballot.open) - bar.n)
                    endings = self._board.exchange(_TICK_SECONDS)
                    self._trial.raise_if_abandoned()
            with engine.lock:
                for execution in list(self._dispatcher.executions.values()):
                    self._dispatcher.stop(execution)
        finally:
            self._dispatcher.close()
            self._check_sources()

    def _note(self) -> str:
        """For the Spark UI, where a partition's replicas are the attempts of one task."""
        if self._stage.once:
            return "one replica, taken on trust"
        if any(case.votes for case in self._ballot.cases.values()):
            return "further replicas, each a task attempt that witnesses an earlier answer"
        return "task attempt 0 is the primary replica, and later attempts are its witnesses"

    def _step(self, endings: dict[int, Ending]) -> bool:
        """Take in news, give out work, and return whether there is more to wait for."""
        ballot, dispatcher = self._ballot, self._dispatcher
        with self._engine.lock:
            self._follow_up()
            for ticket, ending in endings.items():
                if execution := dispatcher.end(ticket):
                    self._take_in(execution, ending)
                    self._follow_up()
            if ballot.open and time.monotonic() >= self._next_tick:
                self._next_tick = time.monotonic() + _TICK_SECONDS
                dispatcher.survey()
                self._follow_up()
                self._watchdog.patrol()
                self._board.set_starved(self._watchdog.lacks_domains)
                self._follow_up()
            if not self._inputs_need_attention:
                dispatcher.fill_free_slots()
                return bool(ballot.open)
            # Tasks with side effects are left to finish, or they would be repeated.
            wanted = (each.assignment in ballot.agenda for each in dispatcher.executions.values())
            return self._stage.once and any(wanted)

    def _take_in(self, execution: Execution, ending: Ending) -> None:
        work, stage, outcome, answer = execution.assignment, self._stage, None, None
        if ending.kind == "done":
            outcome = Outcome.read(execution.executor, ending, canonical=work.canonical)
            answer = outcome.answer if outcome else None
        if outcome and work.canonical and stage.tolerance:
            place = work.partition, stage.sink.buckets
            answer = comparable(outcome, ending.frames, stage.tolerance, *place)
        if ending.kind != "lost":
            self._engine.journal.record(Executed(execution.executor, work.domain, bool(answer)))
        if work not in self._ballot.agenda:
            return
        if outcome and answer:
            self._watchdog.note_answer(execution)
            stage.note_spills(work.partition, outcome)
            if stage.superseded:
                self._inputs_need_attention = True
                return
            handle = stage.sink.receive(work.partition, outcome, ending) if work.keep else None
            if work.keep and handle is None:
                stage.bad_holders[work.domain] += 1
            self._ballot.answered(work, answer, outcome, handle)
            return
        self._dispatcher.survey()  # so that the retry does not go to an executor that has died
        self._follow_up()
        complaint = BadBlocks.parse(ending.text)
        if ending.kind == "lost" or (complaint and self._hear(work.domain, *complaint)):
            self._ballot.lost(work)
        elif ending.kind == "done":
            self._dispatcher.fail(execution, "the task's report was unreadable")
        else:
            self._dispatcher.fail(execution, ending.text)

    def _hear(self, domain: str, shuffle_id: int, mappers: list[int]) -> bool:
        """Have the blocks that a task could not get rebuilt, and return whether they will be."""
        source, complaints = self._shuffles.get(shuffle_id), self._trial.complaints
        if source:
            source.drop_blocks(source.sink.lost())
        if not source or source.moves == self._moves[source]:  # else it is known already
            complaints[self._stage.name, domain] += 1
            if complaints[self._stage.name, domain] > _COMPLAINTS_HEARD:
                return False
            if source:
                source.distrust_holders(mappers)
            elif not (self._stage.once and self._engine.bridge.forget_plain_shuffle(shuffle_id)):
                return False
        self._inputs_need_attention = True
        return True

    def _follow_up(self) -> None:
        """Act on what the ballot has found, and tell it of changes to the roster."""
        ballot, roster = self._ballot, self._engine.roster
        while True:
            while ballot.news:
                self._check_sources()
                self._trial.hear(self._stage, ballot.news.popleft())
            if self._roster_version != roster.version:
                self._roster_version = roster.version
                ballot.refresh()
            if self._inputs_need_attention or not ballot.findings:
                return self._dispatcher.stop_withdrawn()
            self._judge(ballot.findings[0])

    def _judge(self, finding: Verdict | Nondeterminism | Breakdown) -> None:
        self._check_sources()
        if isinstance(finding, Verdict) and not self._stage.is_stale:
            self._trial.convict(self._stage, finding)
        elif self._stage.is_stale or (
            self._stage.inputs and self._epoch != self._engine.roster.epoch
        ):
            self._inputs_need_attention = True  # the trouble may lie in what the convicted made up
        elif isinstance(finding, Nondeterminism):
            error = self._trial.declare_mistrial(self._stage, finding)
            self._forget_votes()
            raise error
        else:
            self._fail(finding.case)

    def _fail(self, case: Case) -> NoReturn:
        """Raise the commonest failure, in the words and the form that plain Spark uses."""
        mishaps: list[Mishap] = [failure.detail for failure in case.failures]
        for each in self._ballot.cases.values():
            each.failures = []  # the next action gets its own tries
        commonest = mode(mishap.text for mishap in mishaps)
        text, execution, board = [mishap for mishap in mishaps if mishap.text == commonest][-1]
        self._board.abort(
            execution.ticket if board is self._board else 0,
            f"Task {case.partition} in verified {self._stage.name} failed {len(mishaps)} times, "
            f"most recent failure: Lost task {case.partition} (executor {execution.executor}): "
            f"{text}\nDriver stacktrace:",
        )

    def _check_sources(self) -> None:
        try:
            for source in self._stage.sources:
                source.check()
        except VawsError:
            self._forget_votes()  # replicas may have agreed on a mixture of old and new
            raise

    def _forget_votes(self) -> None:
        with self._engine.lock:
            for partition, case in self._ballot.cases.items():
                self._ballot.open.add(partition)
                case.votes, case.copies = [], {}
