"""Bringing the partitions of one stage to agreed answers."""

from collections import Counter, deque
from collections.abc import Iterable, Set
from dataclasses import dataclass
from typing import Any

from vaws_spark.trust.agenda import Agenda, Assignment
from vaws_spark.trust.case import Answer, Case, Copy, Failure, Tally, Vote
from vaws_spark.trust.dispute import Identified, Mismatch, Nondeterminism, Round, Verdict, next_step
from vaws_spark.trust.jury import Jury

# Repeats go round this many Python processes on each domain. What depends on a memory address, as
# hash(None) does before Python 3.12, is constant within one and would pass for a repeatable truth.
_PROCESSES = 5


@dataclass(frozen=True)
class Rules:
    replicas: int = 2  # 1 takes any answer on trust
    trusted_runs: int = 1
    max_failures: int = 4
    check_rate: float = 1
    store: bool = True  # an agreed digest is not enough: its bytes must be at hand


@dataclass(frozen=True)
class Breakdown:
    """The partition fails on too many domains for them to be the cause."""

    case: Case


class Ballot:
    """Hands out assignments, takes their outcomes, and seals each case that has enough backers.

    Whatever happens to a case, `_examine` works out afresh what it lacks. The caller acts on
    `findings`, stops what is in `agenda.withdrawn`, and calls `refresh` if the roster changes.
    """

    def __init__(
        self, jury: Jury, cases: Iterable[Case], rules: Rules, bad_holders: Counter[str]
    ) -> None:
        self.agenda = Agenda()
        self.findings: deque[Verdict | Nondeterminism | Breakdown] = deque()
        self.news: deque[Mismatch | Identified] = deque()  # unlike findings, a refresh keeps it
        self.cases = {case.partition: case for case in cases}
        self.open = set(self.cases)
        self.newly_sealed = self.unchecked = self.inexact = 0
        self.stuck: set[int] = set()  # partitions with no domain left to ask
        self._jury, self._roster, self._rules = jury, jury.roster, rules
        self._bad_holders = bad_holders
        self._unstarted: dict[int, None] = {}  # a queue, whose next partition is its last
        self._dispute: Case | None = None
        self._suspects: set[str] = set()
        self._next_disputes: dict[int, None] = {}
        self._canonical = False  # honest bytes have differed, so compare canonically at once
        self._endgame = 0
        self.refresh()
        self.cases = {number: case for number, case in self.cases.items() if number in self.open}

    def refresh(self) -> None:
        self._jury.recount()
        # Verdicts are reached anew, since the roster decides them.
        self.findings = deque(f for f in self.findings if isinstance(f, Breakdown))
        self._endgame = 2 * sum(self._roster.slots.values())
        for assignment in self.agenda:
            if not self._is_wanted(assignment):
                self.agenda.withdraw(assignment)
        for case in reversed(self.cases.values()):
            self._review(case)

    def next_for(self, domain: str) -> Assignment | None:
        """Work for a domain that has a free slot."""
        # Witnesses go first, to catch liars early. Near the end primaries do, since each one
        # still has a witness to come and the other slots would sit idle for it.
        endgame = 0 < len(self._unstarted) <= self._endgame and not self._dispute
        if not endgame and (assignment := self.agenda.take(domain)):
            return assignment
        if self._unstarted and self._may_lead(domain) and not self._is_beset():
            partition, _ = self._unstarted.popitem()
            self._assign(self.cases[partition], domain, None)
        return self.agenda.take(domain)

    def answered(self, assignment: Assignment, answer: Answer, detail: Any, handle: Any) -> None:
        """Record an answer. `handle` locates its bytes, and is None if they were not kept."""
        if not self.agenda.remove(assignment):
            return
        case, domain = self.cases[assignment.partition], assignment.domain
        if not case.votes:
            # Commit, then draw: whoever was already at work could have conferred with the primary.
            for rival in self.agenda.on(case.partition):
                self.agenda.withdraw(rival)
                if rival.overdue:
                    self._jury.bench(rival.domain)
            case.summoned.clear()
        answer = next((v.answer for v in case.votes if v.answer == answer), answer)  # one copy
        case.votes.append(Vote(domain, answer, assignment.epoch, detail))
        case.summoned.discard(domain)
        if handle is not None:
            case.copies.setdefault(answer.digest, Copy(domain, handle))
        self._jury.count_answer()
        self._review(case)

    def failed(self, assignment: Assignment, detail: Any) -> None:
        if not self.agenda.remove(assignment):
            return
        case = self.cases[assignment.partition]
        case.failures.append(Failure(assignment.domain, detail))
        for repeat in self.agenda.on(case.partition):
            if repeat.domain == assignment.domain:
                self.agenda.withdraw(repeat)
        failing = {failure.domain for failure in case.failures}
        widespread = len(failing) >= self._jury.quorum or failing & self._roster.trusted
        if self._is_out_of_tries(case) and (widespread or self._rules.replicas == 1):
            self.findings.append(Breakdown(case))
        else:
            self._review(case)

    def lost(self, assignment: Assignment) -> None:
        """The execution ended for a reason that says nothing about the task or the domain."""
        if self.agenda.remove(assignment):
            self._review(self.cases[assignment.partition])

    def overdue(self, assignment: Assignment) -> None:
        """Ask another domain as well. The execution goes on, and may still answer first."""
        assignment.overdue = True
        self._review(self.cases[assignment.partition])

    def _review(self, case: Case) -> None:
        self._examine(case)
        while self._dispute is None and self._next_disputes:
            self._examine(self.cases[self._next_disputes.popitem()[0]])

    def _examine(self, case: Case) -> None:
        if case is self._dispute and self._active(case):
            return
        self.open.add(case.partition)
        self.stuck.discard(case.partition)
        case.keep_votes(self._roster.counts)
        if self._rules.replicas == 1 and self._rules.store and not case.copies:
            case.votes.clear()  # running it again would not give the same bytes
        tally = case.tally(self._roster.trusted, self._jury.quorum) if case.votes else None
        if tally and tally.blameless and self._jury.is_decided(tally):
            tally = tally.without_blameless()
        if tally and tally.dissenters:
            return self._argue(case, tally)
        if case is self._dispute:
            self._dispute, self._suspects = None, set()
            self._canonical |= len({vote.answer.digest for vote in case.votes}) > 1
        if tally is None:
            case.waiver = None
            self._find_primary(case)
        elif not self._is_vouched(case, tally):
            return None
        elif self._rules.store and tally.answer.digest not in case.copies:
            self._find_holder(case, tally)
        else:
            self._seal(case, tally)
        return None

    def _find_primary(self, case: Case) -> None:
        if not case.failures and not self.agenda.on(case.partition):
            self._unstarted[case.partition] = None
        elif not self._active(case):
            # Twice as many each round, so that an error in the job soon shows on enough domains.
            rivals = 1 if self._rules.replicas == 1 else max(1, len(case.failures))
            if not self._summon(case, None, rivals):
                self._give_up(case)

    def _is_vouched(self, case: Case, tally: Tally) -> bool:
        """Whether the answer has enough backers. If not, ask for more."""
        rules, backers = self._rules, tally.backers
        referees = backers.keys() & self._roster.trusted
        if rules.replicas == 1 or sum(backers[d] for d in referees) >= rules.trusted_runs:
            return True
        if self._is_waived(case, tally):
            return True
        # A witness that has not answered may be honest, and the primary a liar who hopes for an
        # accomplice in its place. So each one must be outweighed by one more backer.
        live, unresponsive = self._roster.slots.keys(), self._unresponsive(case)
        awaited = (live & (case.summoned | unresponsive) | tally.unheard) - backers.keys()
        if len(backers) >= self._backers_needed(awaited):
            return True
        working = {assignment.domain for assignment in self._active(case)}
        # A draw stands even if the stage was interrupted, or a liar could force redraws.
        recalled = (awaited & live) - unresponsive - working
        if referees and not working and not case.failures:
            recalled = referees
        for domain in sorted(recalled):
            self._assign(case, domain, tally)
        working |= recalled
        lacking = self._backers_needed(awaited - working) - len(working | backers.keys())
        drawn = self._summon(case, tally, lacking)
        case.summoned.update(drawn)
        if drawn or working:
            return False
        # Where domains have dropped out, a quorum will do: one of it is honest.
        if len(backers) >= self._jury.quorum and self._jury.size >= rules.replicas:
            return True
        self._give_up(case)
        return False

    def _is_waived(self, case: Case, tally: Tally) -> bool:
        """Drawn after the primary has committed, and only once, so that it cannot force redraws."""
        if self._rules.check_rate == 1 or len(case.voters) > 1:
            return False
        roster, (primary,) = self._roster, tally.backers
        standing = primary, roster.lapses[primary]
        if case.waiver is None:
            earned = roster.has_earned_spot_checks(primary) and not case.sealed
            escapes = earned and self._jury.dice.random() >= self._rules.check_rate
            case.waiver = standing if escapes else ()
        return case.waiver == standing

    def _backers_needed(self, silent: Set[str]) -> int:
        replicas = self._rules.replicas
        return max(replicas, min(self._jury.quorum, replicas + len(silent)))

    def _find_holder(self, case: Case, tally: Tally) -> None:
        if any(assignment.keep for assignment in self._active(case)):
            return
        barred = self._unresponsive(case)
        if self._bad_holders:
            faults = {d: self._bad_holders[d] for d in self._roster.slots.keys() - barred}
            fewest = min(faults.values(), default=0)
            barred |= {domain for domain, count in faults.items() if count > fewest}
        if holder := self._jury.draw(barred, self._backlog) or self._second_chance(case):
            self._assign(case, holder, tally)
        else:
            self._give_up(case)

    def _argue(self, case: Case, tally: Tally) -> None:
        if self._active(case) or self.findings:
            return
        for domain in tally.dissenters if tally.answer.canonical else case.voters:
            self._roster.end_streak(domain)
        unable = self._unresponsive(case)
        voters = case.voters & self._roster.slots.keys() - unable
        if self._canonical and not tally.answer.canonical and voters:
            for domain in sorted(voters):  # likely harmless, so it need not wait its turn
                self._assign(case, domain, tally)
            return
        if self._dispute not in (None, case):
            self._next_disputes[case.partition] = None
            return
        self._dispute = case
        self._suspects = tally.dissenters if tally.answer.canonical else set()
        step = next_step(
            case, tally, self._jury, lambda d: d in self._roster.slots and d not in unable
        )
        if not isinstance(step, Round):
            self.findings.append(step)
            return
        summoned = step.newcomers and self._summon(case, tally, step.newcomers)
        for domain in step.again if summoned or not step.newcomers else step.otherwise:
            self._assign(case, domain, tally)
        if not self._active(case):
            self.stuck.add(case.partition)

    def _summon(self, case: Case, tally: Tally | None, count: int) -> list[str]:
        """Draw and assign up to `count` domains that have no part in the case yet."""
        barred = self._unresponsive(case) | case.voters
        barred.update(assignment.domain for assignment in self.agenda.on(case.partition))
        primary = case.votes[0].domain if case.votes else ""

        def cost(domain: str) -> float:
            return self._backlog(domain) + self._roster.graph.have_met(primary, domain) / 2

        drawn: list[str] = []
        while len(drawn) < count:
            domain = self._jury.draw(barred, cost)
            if domain is None and not self._active(case):
                domain = self._second_chance(case, unless=tally)
            if domain is None:
                break
            barred.add(domain)
            drawn.append(domain)
            self._assign(case, domain, tally)
        return drawn

    def _second_chance(self, case: Case, unless: Tally | None = None) -> str | None:
        """The domain that has failed least, while tries remain and it has something to add."""
        failures = Counter(failure.domain for failure in case.failures)
        busy = {assignment.domain for assignment in self.agenda.on(case.partition)}
        if unless and self._rules.trusted_runs == 1:
            busy |= {vote.domain for vote in case.canonical_votes or case.votes}
        candidates = [d for d in failures if d in self._roster.slots and d not in busy]
        tries_left = not self._is_out_of_tries(case)
        return min(candidates, key=failures.__getitem__) if candidates and tries_left else None

    def _give_up(self, case: Case) -> None:
        if self._is_out_of_tries(case) and not self.agenda.on(case.partition):
            self.findings.append(Breakdown(case))
        else:
            self.stuck.add(case.partition)

    def _assign(self, case: Case, domain: str, tally: Tally | None) -> None:
        if tally is None:
            keep, canonical, disputed = True, self._canonical, False
        else:
            disputed = bool(tally.dissenters)
            canonical = disputed or tally.answer.canonical
            at_hand = tally.answer.digest in case.copies and canonical == tally.answer.canonical
            keep = self._rules.store and not at_hand and not any(a.keep for a in self._active(case))
        work = Assignment(case.partition, domain, self._roster.epoch, keep, canonical, disputed)
        if disputed:
            earlier: list[Vote | Assignment] = [
                *case.canonical_votes,
                *self.agenda.on(case.partition),
            ]
            work.process = sum(each.domain == domain for each in earlier) % _PROCESSES
        self.agenda.add(work, urgent=tally is None or disputed or bool(case.failures))

    def _seal(self, case: Case, tally: Tally) -> None:
        for domain in self._unresponsive(case) - tally.backers.keys():
            self._jury.bench(domain)
        for assignment in self.agenda.on(case.partition):
            self.agenda.withdraw(assignment)
        if case.sealed != tally.answer:
            primary, *witnesses = tally.backers
            self._roster.graph.attest(primary, witnesses)
            self._roster.streaks.update([primary, *witnesses] if witnesses else [])
            self.newly_sealed += 1
            self.unchecked += bool(case.waiver and not witnesses)
            self.inexact += (
                bool(tally.answer.values) and len({v.answer for v in case.canonical_votes}) > 1
            )
        case.seal(tally)
        self.open.remove(case.partition)

    def _may_lead(self, domain: str) -> bool:
        def is_fit(domain: str) -> bool:
            unfit = domain in self._suspects or self._bad_holders[domain]
            return not unfit and not self._jury.is_benched(domain)

        return is_fit(domain) or not any(map(is_fit, self._roster.available))

    def _is_beset(self) -> bool:
        """Whether disputes wait that the present one will not settle. New work would be wasted."""
        if not self._dispute:
            return False
        parties = self._suspects or {vote.domain for vote in self._dispute.votes[:2]}
        return any(parties.isdisjoint(self.cases[p].voters) for p in self._next_disputes)

    def _is_wanted(self, assignment: Assignment) -> bool:
        domain = assignment.domain
        return domain in self._roster.slots and self._roster.counts(domain, assignment.epoch)

    def _is_out_of_tries(self, case: Case) -> bool:
        return len(case.failures) >= self._rules.max_failures

    def _active(self, case: Case) -> list[Assignment]:
        return [each for each in self.agenda.on(case.partition) if not each.overdue]

    def _unresponsive(self, case: Case) -> set[str]:
        overdue = {each.domain for each in self.agenda.on(case.partition) if each.overdue}
        return overdue | {failure.domain for failure in case.failures}

    def _backlog(self, domain: str) -> float:
        load = max(self.agenda.load[domain], self._roster.running[domain])
        return load / self._roster.slots[domain]
