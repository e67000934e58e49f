"""The paper's own procedure, in place of steps 6 to 8: a mismatch only goes to another couple."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from vaws_spark.trust.agenda import Assignment
from vaws_spark.trust.ballot import Ballot, Rules
from vaws_spark.trust.case import Case, Tally
from vaws_spark.trust.couples import Couples
from vaws_spark.trust.dispute import Identified, Mismatch, Nondeterminism
from vaws_spark.trust.jury import Jury

# With 49% of domains lying a couple disagrees at most three times in four, so never this often.
_MISMATCHES_TOLERATED = 100


class PaperBallot(Ballot):
    """What two domains agreed on stands, even if both are identified later in the same ballot."""

    def __init__(
        self,
        jury: Jury,
        cases: Iterable[Case],
        rules: Rules,
        bad_holders: Counter[str],
        couples: Couples,
    ) -> None:
        self._couples = couples
        self._partners: dict[int, str] = {}
        self._mismatches: Counter[int] = Counter()
        super().__init__(jury, cases, rules, bad_holders)

    def next_for(self, domain: str) -> Assignment | None:
        """The master names both members of a couple, whoever is free."""
        if len(self._roster.available) < 2:
            return super().next_for(domain)
        while self._unstarted and len(self.agenda) < self._endgame:
            partition, _ = self._unstarted.popitem()
            primary, self._partners[partition] = self._couples.next()
            self._assign(self.cases[partition], primary, None)
        return self.agenda.take(domain)

    def _examine(self, case: Case) -> None:
        if case.partition in self.open:
            super()._examine(case)

    def _summon(self, case: Case, tally: Tally | None, count: int) -> list[str]:
        partner = self._partners.pop(case.partition, "") if tally and count > 0 else ""
        if partner not in self._roster.slots or partner in case.voters | self._unresponsive(case):
            return super()._summon(case, tally, count)
        self._assign(case, partner, tally)
        return [partner, *super()._summon(case, tally, count - 1)]

    def _argue(self, case: Case, tally: Tally) -> None:
        if self._active(case):
            return
        if not tally.answer.canonical and (able := sorted(case.voters & self._roster.slots.keys())):
            self._canonical = True  # honest bytes can differ, which the paper does not foresee
            for domain in able:
                self._assign(case, domain, tally)
            return
        self._mismatches[case.partition] += 1
        self._roster.graph.contradict(tally.dissenters - tally.blameless, tally.backers)
        self.news.append(Mismatch(replace(case)))
        if self._mismatches[case.partition] > _MISMATCHES_TOLERATED or not self._count():
            self.findings.append(Nondeterminism(replace(case), tally))
        self._reschedule(case)

    def _reschedule(self, case: Case) -> None:
        for assignment in self.agenda.on(case.partition):
            self.agenda.withdraw(assignment)
        case.votes, case.copies, case.summoned, case.failures = [], {}, set(), []
        self._unstarted[case.partition] = None

    def _seal(self, case: Case, tally: Tally) -> None:
        if case.sealed != tally.answer:
            self._count()
        super()._seal(case, tally)

    def _count(self) -> bool:
        """Count a verification, and return whether a consistent majority is left."""
        bound = max(1, (self._jury.size - 1) // 2)
        found = self._couples.count_verification(bound)
        if len(found | self._roster.convicted) > bound:
            return False
        if found:
            self.news.append(Identified(frozenset(found)))
        return True
