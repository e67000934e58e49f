"""Who said what about one partition."""

import math
from collections import Counter
from collections.abc import Callable, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple

# Nobody is blamed while a coin flip would give so lopsided a record more than once in 2^22 tries.
_CERTAINTY_BITS = 22


@dataclass(frozen=True, slots=True)
class Answer:
    digest: bytes
    canonical: bool = False
    exact: bool = False  # canonical, and an honest first answer would have had this very digest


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
    waived: bool | None = None  # whether its primary escaped a spot check, once that is drawn

    @property
    def voters(self) -> set[str]:
        return {vote.domain for vote in self.votes}

    @property
    def canonical_votes(self) -> list[Vote]:
        return [vote for vote in self.votes if vote.answer.canonical]

    def keep_votes(self, counts: Callable[[str, int], bool]) -> None:
        self.votes = [vote for vote in self.votes if counts(vote.domain, vote.epoch)]

    def tally(self, trusted: Set[str]) -> Tally:
        """The tally of the leading answer: a trusted host's, or else the one most backed."""
        votes = self.canonical_votes or self.votes
        votes = [vote for vote in votes if vote.domain in trusted] or votes
        answers = dict.fromkeys(vote.answer for vote in votes)
        return max(map(self._tally, answers), key=lambda tally: len(tally.backers))

    def seal(self, tally: Tally) -> None:
        """Accept an answer, and keep only what a later check needs."""
        self.sealed = tally.answer
        digest = tally.answer.digest
        kept: Counter[str] = Counter()
        votes, self.votes = self.votes, []
        for vote in reversed(votes):
            if vote.answer.digest == digest and kept[vote.domain] < 2:
                kept[vote.domain] += 1
                self.votes.insert(0, vote)
        self.copies = {digest: self.copies[digest]} if digest in self.copies else {}
        self.failures, self.summoned = [], set()

    def _tally(self, answer: Answer) -> Tally:
        backers: Counter[str] = Counter()
        dissenters, others = set(), set()
        for domain, given, _, _ in self.votes:
            if given == answer or (not given.canonical and given.digest == answer.digest):
                backers[domain] += 1
            elif given.canonical == answer.canonical or answer.exact:
                dissenters.add(domain)
            else:
                others.add(domain)
        for domain in dissenters:
            del backers[domain]
        return Tally(answer, backers, dissenters, others - dissenters - backers.keys())
