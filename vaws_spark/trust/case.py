"""Who said what about one partition."""

import math
from collections import Counter
from collections.abc import Callable, Set
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

# Nobody is blamed while a coin flip would give so lopsided a record more than once in 2^22 tries.
_CERTAINTY_BITS = 22


class Values(Protocol):
    def distance(self, other: Any) -> float:
        """In tolerances. Honest answers are at most 1 apart."""


@dataclass(frozen=True, slots=True)
class Answer:
    digest: bytes
    canonical: bool = False
    exact: bool = False  # canonical, and an honest first answer would have had this very digest
    values: Values | None = field(default=None, compare=False)  # if a tolerance applies to them

    def distance(self, other: "Answer") -> float:
        if self.digest == other.digest:
            return 0 if self == other or not other.canonical else math.inf
        return self.values.distance(other.values) if self.values and other.values else math.inf


class Vote(NamedTuple):
    domain: str
    answer: Answer
    epoch: int
    detail: Any  # the caller's own record of the execution


class Copy(NamedTuple):
    """Where the bytes behind a digest are."""

    domain: str
    handle: Any


class Failure(NamedTuple):
    domain: str
    detail: Any


@dataclass(frozen=True)
class Tally:
    """How the domains stand to one answer."""

    answer: Answer
    backers: Counter[str]  # gave it every time, and how many times that was
    dissenters: set[str]  # gave another at least once
    unheard: set[str]  # gave only bytes that cannot be compared with it
    # An honest backer is within one tolerance of the answer, so all the honest are within two.
    blameless: frozenset[str] = frozenset()  # the dissenters who never went further than that

    def without_blameless(self) -> "Tally":
        return replace(self, dissenters=self.dissenters - self.blameless)

    def runs_needed(self) -> int:
        """How often the backers must give the answer before the dissenters can be blamed."""
        dissenters = len(self.dissenters)
        splits = math.comb(len(self.backers) + dissenters, dissenters)
        return math.ceil(_CERTAINTY_BITS + math.log2(splits)) - dissenters


@dataclass(eq=False, slots=True)
class Case:
    """Lives as long as the partition's blocks, so that a later conviction can reopen it."""

    partition: int
    votes: list[Vote] = field(default_factory=list)
    copies: dict[bytes, Copy] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    summoned: set[str] = field(default_factory=set)  # witnesses drawn who have not answered
    sealed: Answer | None = None
    # Once a spot check is drawn: the primary that escaped it, with its lapses so far, or nobody.
    waiver: tuple[str, int] | tuple[()] | None = None

    @property
    def voters(self) -> set[str]:
        return {vote.domain for vote in self.votes}

    @property
    def canonical_votes(self) -> list[Vote]:
        return [vote for vote in self.votes if vote.answer.canonical]

    def keep_votes(self, counts: Callable[[str, int], bool]) -> None:
        self.votes = [vote for vote in self.votes if counts(vote.domain, vote.epoch)]

    def tally(self, trusted: Set[str], quorum: float = math.inf) -> Tally:
        """The tally of the leading answer: a trusted host's, or else the one most backed.

        Under a tolerance several can have a quorum. One whose bytes are at hand then leads.
        """

        def rank(tally: Tally) -> tuple[float, bool]:
            return min(len(tally.backers), quorum), tally.answer.digest in self.copies

        votes = self.canonical_votes or self.votes
        votes = [vote for vote in votes if vote.domain in trusted] or votes
        answers = dict.fromkeys(vote.answer for vote in votes)
        return max(map(self._tally, answers), key=rank)

    def seal(self, tally: Tally) -> None:
        """Accept an answer, and keep only what a later check needs."""
        answer = tally.answer
        agreeing = [vote for vote in self.votes if answer.distance(vote.answer) <= 1]
        if answer.values:  # they are large, and without them it is a digest like any first answer
            detail = next(vote.detail for vote in agreeing if vote.answer == answer)
            answer = Answer(answer.digest)
            agreeing = [
                v._replace(answer=answer, detail=detail)
                for v in agreeing
                if v.domain in tally.backers
            ]
        self.sealed, self.votes = answer, []
        kept: Counter[str] = Counter()
        for vote in reversed(agreeing):
            if kept[vote.domain] < 2:
                kept[vote.domain] += 1
                self.votes.insert(0, vote)
        self.copies = {d: copy for d, copy in self.copies.items() if d == answer.digest}
        self.failures, self.summoned = [], set()

    def _tally(self, answer: Answer) -> Tally:
        backers: Counter[str] = Counter()
        dissenters, far, others = set(), set(), set()
        for domain, given, _, _ in self.votes:
            distance = answer.distance(given)
            if distance <= 1:
                backers[domain] += 1
            elif given.canonical == answer.canonical or answer.exact:
                dissenters.add(domain)
                far |= {domain} if distance > 2 else set()
            else:
                others.add(domain)
        for domain in dissenters:
            del backers[domain]
        unheard = others - dissenters - backers.keys()
        return Tally(answer, backers, dissenters, unheard, frozenset(dissenters - far))
