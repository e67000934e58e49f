"""The clock that the protocol lacks: what is overdue, and when to stop waiting."""

import time

from vaws_spark.errors import TooFewDomainsError
from vaws_spark.replication.dispatch import Dispatcher, Execution
from vaws_spark.replication.stage import Stage
from vaws_spark.replication.trial import Trial
from vaws_spark.trust.agenda import Assignment
from vaws_spark.trust.ballot import Ballot
from vaws_spark.trust.case import Case

_SLOWDOWN = 3  # how much longer than the stage's slowest task another may take


class Watchdog:
    def __init__(self, trial: Trial, stage: Stage, ballot: Ballot, dispatcher: Dispatcher) -> None:
        self._trial, self._stage, self._ballot, self._dispatcher = trial, stage, ballot, dispatcher
        self._settings = trial.settings
        self._first_seen: dict[Assignment, float] = {}
        self._last_answer: dict[str, float] = {}
        self._stuck_since: float | None = None

    def note_answer(self, execution: Execution) -> None:
        self._last_answer[execution.assignment.domain] = now = time.monotonic()
        self._stage.slowest = max(self._stage.slowest or 0, now - execution.ordered)

    @property
    def lacks_domains(self) -> bool:
        return self._stuck_since is not None

    def patrol(self) -> None:
        now, agenda = time.monotonic(), self._ballot.agenda
        running = {each.assignment: each for each in self._dispatcher.executions.values()}
        self._first_seen = {work: self._first_seen.get(work, now) for work in agenda}
        for work, first_seen in self._first_seen.items():
            execution = running.get(work)
            # Work in a queue is late only once that queue has stopped moving.
            queued = max(first_seen, self._last_answer.get(work.domain, first_seen))
            if work in agenda:
                self._chase(work, execution, now - (execution.ordered if execution else queued))
        self._bound_the_wait(now, running)

    @property
    def _patience(self) -> float:
        wait, slowest = self._settings.straggler_wait, self._stage.slowest
        return _SLOWDOWN * wait if slowest is None else max(wait, _SLOWDOWN * slowest)

    def _chase(self, work: Assignment, execution: Execution | None, age: float) -> None:
        ballot, dispatcher = self._ballot, self._dispatcher
        if execution and dispatcher.has_run(execution, self._settings.task_timeout):
            dispatcher.stop(execution)
            dispatcher.fail(execution, "the task ran for longer than spark.vaws.taskTimeout")
        elif age < self._patience or work.overdue:
            return
        elif self._stage.once:  # its side effects must not happen twice at once
            if execution and dispatcher.recall(execution):
                self._trial.jury.bench(work.domain)
                ballot.lost(work)
        elif age > self._patience * 2 ** sum(w.overdue for w in ballot.agenda.on(work.partition)):
            ballot.overdue(work)

    def _bound_the_wait(self, now: float, running: dict[Assignment, Execution]) -> None:
        """Give up on a partition that only a domain which is not there could settle."""
        ballot = self._ballot

        def has_hung(work: Assignment) -> bool:
            limit = _SLOWDOWN * self._patience
            return work in running and self._dispatcher.has_run(running[work], limit)

        def is_hopeless(case: Case) -> bool:
            late = ballot.agenda.on(case.partition)
            # If nobody has answered, or more are late than can be faulty, the task is just slow.
            few = case.votes and len({work.domain for work in late}) < self._trial.jury.quorum
            return not late or bool(few and all(map(has_hung, late)))

        stuck = next(filter(is_hopeless, map(ballot.cases.__getitem__, ballot.stuck)), None)
        if stuck is None and self._trial.engine.roster.slots:
            self._stuck_since = None
            return
        self._stuck_since = self._stuck_since or now
        if now - self._stuck_since > self._settings.executor_wait:
            raise self._too_few_domains(stuck)

    def _too_few_domains(self, case: Case | None) -> TooFewDomainsError:
        roster, fleet = self._trial.engine.roster, self._trial.engine.fleet
        problem = f"{self._stage.name} needs {self._settings.replicas} failure domains that answer"
        if case and case.votes and case.tally(roster.trusted).dissenters:
            problem = (
                f"Partition {case.partition} of {self._stage.name} is in dispute, and too few "
                f"failure domains remain to settle it: {self._trial.jury.quorum} must agree"
            )
        return TooFewDomainsError(
            f"{problem}. After waiting {self._settings.executor_wait:g} s "
            f"(spark.vaws.executorWait) the cluster has {len(roster.slots)} "
            f"({', '.join(sorted(roster.slots)[:10]) or 'none'}), with "
            f"spark.vaws.failureDomain={fleet.failure_domain} and {len(roster.convicted)} "
            "convicted. Add executors on other machines, or name one in spark.vaws.trustedHosts."
        )
