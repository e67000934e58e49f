"""One job on simulated workers, in waves: each runs one task, and then all answer."""

import math
import random
from collections import Counter

from vaws_spark.errors import ClusterError
from vaws_spark.simulation.attackers import RIGHT, Workers
from vaws_spark.simulation.baselines import SecureMr, Viaf
from vaws_spark.simulation.scenario import Result, Scenario
from vaws_spark.trust.ballot import Ballot, Rules
from vaws_spark.trust.case import Answer, Case
from vaws_spark.trust.couples import Couples
from vaws_spark.trust.dispute import Identified, Mismatch, Verdict
from vaws_spark.trust.jury import Jury
from vaws_spark.trust.paper import PaperBallot
from vaws_spark.trust.roster import Roster

_BY_COUPLES = {"paper": PaperBallot, "securemr": SecureMr, "viaf": Viaf}


def simulate(scenario: Scenario) -> Result:
    """
    >>> result = simulate(Scenario(workers=5, malicious=2, misbehave=1, tasks=50))
    >>> result.liars_found, result.wrong_accepted, result.honest_excluded
    (2, 0, 0)
    """
    return _Cluster(scenario).run()


class _Cluster:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._dice = dice = random.Random(scenario.seed)
        self._workers, self._roster = Workers(scenario, dice), Roster()
        self._roster.update(dict.fromkeys(self._workers.names, 1), self._workers.trusted)
        self._jury = Jury(self._roster, scenario.max_faulty, dice)
        self._cases = [Case(task) for task in range(scenario.tasks)]
        arguments = self._jury, self._cases, Rules(), Counter[str]()
        if scenario.policy == "quorum":
            self._ballot = Ballot(*arguments)
        else:
            epsilon = scenario.epsilon if scenario.policy == "paper" else math.inf  # never guided
            couples = Couples(self._roster, dice, scenario.k, epsilon)
            self._ballot = _BY_COUPLES[scenario.policy](*arguments, couples)
        self._executions = self._waves = 0
        self._detections: list[int] = []
        self._all_found_at = None if scenario.malicious else 0

    def run(self) -> Result:
        while self._ballot.open:
            self._wave()
        tasks, liars = self._scenario.tasks, self._workers.group_of.keys()
        return Result(
            self._all_found_at,
            len(self._detections),
            sum(case.votes[0].answer.digest != RIGHT for case in self._cases),
            len(self._roster.convicted - liars),
            self._executions / tasks,
            getattr(self._ballot, "verifications", 0) / tasks,
            self._waves,
            self._detections,
        )

    def _wave(self) -> None:
        ballot, available = self._ballot, self._roster.available
        wave = [*filter(None, map(ballot.next_for, self._dice.sample(available, len(available))))]
        if not wave:
            raise ClusterError("Too few workers are left to settle a task.")
        self._waves += 1
        self._executions += len(wave)  # one that is withdrawn in mid-wave has been paid for
        for work in wave:
            if not self._cases[work.partition].votes:
                self._workers.start_afresh(work.partition)
        # The other policies know nothing of honest bytes that differ, so theirs never do.
        always = self._scenario.policy != "quorum"
        for work, digest in zip(wave, [*self._workers.answer(wave)], strict=True):
            canonical = work.canonical or always
            ballot.answered(work, Answer(digest, canonical, canonical), None, work.keep or None)
            self._convict()
        ballot.agenda.withdrawn.clear()

    def _convict(self) -> None:
        ballot, roster = self._ballot, self._roster
        accepted = len(self._cases) - len(ballot.open)
        while ballot.findings or ballot.news:
            match ballot.findings.popleft() if ballot.findings else ballot.news.popleft():
                case Verdict(_, tally):
                    self._jury.convict(tally)
                case Identified(domains):
                    roster.convict(domains)
                case Mismatch():
                    continue
                case other:
                    raise ClusterError(f"The job ended in {type(other).__name__}.")
            found = len(roster.convicted & self._workers.group_of.keys())
            self._detections += [self._executions] * (found - len(self._detections))
            if found == self._scenario.malicious and self._all_found_at is None:
                self._all_found_at = accepted
            ballot.refresh()
