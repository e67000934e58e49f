"""What the runs of one job's stages have in common."""

import copy
import threading
from collections import Counter, defaultdict
from concurrent.futures import CancelledError

from vaws_spark.audit.events import Conviction, Difference, Disputed, Side
from vaws_spark.audit.report import printable
from vaws_spark.cluster.board import Board
from vaws_spark.errors import NondeterministicJobError
from vaws_spark.replication import interrupts
from vaws_spark.replication.engine import Engine
from vaws_spark.replication.outcome import Outcome
from vaws_spark.replication.stage import Stage
from vaws_spark.trust.ballot import Ballot, Rules
from vaws_spark.trust.case import Case, Tally
from vaws_spark.trust.dispute import Identified, Mismatch, Nondeterminism, Verdict
from vaws_spark.trust.jury import Jury
from vaws_spark.trust.paper import PaperBallot


class Trial:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.settings = engine.reread_settings()
        self.complaints: Counter[tuple[str, str]] = Counter()  # of bad input, by stage and domain
        self._convicted: dict[str, set[str]] = defaultdict(set)  # by stage
        self._board: Board | None = None
        self._halts: tuple[threading.Event, ...] = ()
        with engine.lock:
            engine.survey()
            self.jury = Jury(engine.roster, self.settings.max_faulty)

    def fork(self, halt: threading.Event) -> "Trial":
        """The same trial, for another thread, which gives up once `halt` is set."""
        fork = copy.copy(self)
        fork._board, fork._halts = None, (*self._halts, halt)
        return fork

    def raise_if_abandoned(self) -> None:
        interrupts.deliver()
        if any(halt.is_set() for halt in self._halts):
            raise CancelledError

    def replace_board(self, board: Board | None) -> None:
        """A board stays open until the next one is, so that a cancellation always finds a job."""
        previous, self._board = self._board, board
        if previous and not self.engine.bridge.is_stopped:
            try:
                if board:
                    previous.raise_if_cancelled()
            finally:
                previous.close()

    def raise_if_cancelled(self) -> None:
        self.raise_if_abandoned()
        if self._board:
            self._board.raise_if_cancelled()

    def ballot(self, stage: Stage, cases: list[Case], rules: Rules) -> Ballot:
        if self.settings.policy == "paper" and not stage.once and not self.engine.fleet.is_local:
            return PaperBallot(self.jury, cases, rules, stage.bad_holders, self.engine.couples)
        return Ballot(self.jury, cases, rules, stage.bad_holders)

    def hear(self, stage: Stage, news: Mismatch | Identified) -> None:
        """The paper's policy convicts on a pattern. The evidence is a domain's last mismatch."""
        engine = self.engine
        if isinstance(news, Mismatch):
            self._record_dispute(stage, news.case)
            engine.mismatches.update(dict.fromkeys(news.case.voters, (stage.name, news.case)))
            return
        for domain in sorted(news.domains & engine.mismatches.keys() - engine.roster.convicted):
            where, case = engine.mismatches[domain]
            others = Case(case.partition, [vote for vote in case.votes if vote.domain != domain])
            engine.roster.convict([domain])
            self._sentence(stage, domain, where, case, others.tally(frozenset()))

    def convict(self, stage: Stage, verdict: Verdict) -> None:
        case, tally = verdict.case, verdict.tally
        self._record_dispute(stage, case, tally)
        for domain in sorted(self.jury.convict(tally)):
            self._sentence(stage, domain, stage.name, case, tally)

    def _sentence(self, stage: Stage, domain: str, where: str, case: Case, tally: Tally) -> None:
        self._convicted[stage.name].add(domain)
        backers, runs = tuple(sorted(tally.backers)), tally.backers.total()
        difference = _difference(case, tally, {domain})
        self.engine.sentence(Conviction(domain, where, case.partition, backers, runs, difference))

    def declare_mistrial(self, stage: Stage, finding: Nondeterminism) -> NondeterministicJobError:
        """Whoever was convicted in this stage was only unlucky."""
        case, tally = finding.case, finding.tally
        self._record_dispute(stage, case)
        for domain in self._convicted.pop(stage.name, set()) & self.engine.roster.convicted:
            self.engine.pardon(domain, mistrial=True)
        if self.settings.policy == "paper":  # it enters conflicts before they are known to be real
            self.engine.roster.graph.conflicts.clear()
        difference = _difference(case, tally, tally.dissenters)
        lines = difference.lines()
        if difference == Difference(difference.records, difference.records):
            lines.append("(they differ in order, or in something that repr() does not show)")
        return NondeterministicJobError(
            f"Partition {case.partition} of {stage.name} gives different answers on more "
            f"executors than can be faulty, so nobody is blamed. Two of its outputs:\n"
            + "".join(f"  {printable(line)}\n" for line in lines)
            + "Look for a clock, unseeded random numbers, the order of a set, a key whose hash "
            "differs between processes, or outside state that changes. Remove the cause, or pass "
            "the impure step to vaws.once(...)."
        )

    def _record_dispute(self, stage: Stage, case: Case, verdict: Tally | None = None) -> None:
        answers: dict[bytes, set[str]] = defaultdict(set)
        for vote in case.votes:
            if not verdict or vote.domain not in verdict.unheard:
                answers[vote.answer.digest].add(vote.domain)
        sides = []
        for digest, domains in answers.items():
            wrong = (
                domains & verdict.dissenters
                if verdict and digest != verdict.answer.digest
                else set()
            )
            sides.append(Side(tuple(sorted(wrong or domains)), bool(wrong)))
        executors = frozenset(vote.detail.executor for vote in case.votes)
        self.engine.journal.record(Disputed(stage.name, case.partition, tuple(sides), executors))


def _difference(case: Case, tally: Tally, dissenters: set[str]) -> Difference:
    """Compare a dissenting output with the leading one, by their sketches where there are any."""

    def best(outcomes: list[Outcome]) -> Outcome:
        return max(outcomes, key=lambda outcome: outcome.sketch is not None)

    digest = tally.answer.digest
    expected = best([vote.detail for vote in case.votes if vote.answer.digest == digest])
    theirs = [vote for vote in case.votes if vote.domain in dissenters]
    differing = [vote for vote in theirs if vote.answer.digest != digest] or theirs
    return best([vote.detail for vote in differing] or [expected]).difference_from(expected)
