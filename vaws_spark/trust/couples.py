"""The paper's bookkeeping: Algorithm 1 after every k verifications, and Algorithm 2 for couples."""

import random
from collections.abc import Collection

from vaws_spark.trust.conviction import find_faulty
from vaws_spark.trust.roster import Roster

Couple = tuple[str, str]


class Couples:
    """One for a whole application. The paper's own values are k = 10 and epsilon = 1."""

    def __init__(
        self, roster: Roster, dice: random.Random | None = None, k: int = 10, epsilon: float = 1
    ) -> None:
        self._roster, self._dice = roster, dice or random.SystemRandom()
        self._k, self._epsilon = k, epsilon
        self._batch: list[Couple] = []
        self._verifications = self._conflicts_seen = 0
        self._calls_without_news = 0

    def next(self) -> Couple:
        """A primary and its witness. At least two domains must be available."""
        while True:
            self._batch = self._batch or self._select()
            if all(domain in self._roster.slots for domain in self._batch[-1]):
                return self._batch.pop()
            self._batch.pop()

    def count_verification(self, max_faulty: int) -> set[str]:
        """Return the domains newly identified, if it is time to look."""
        self._verifications += 1
        if self._verifications % self._k:
            return set()
        found: set[str] = set()
        conflicts = self._roster.graph.conflicts
        if self._conflicts_seen != conflicts.number_of_edges():
            self._conflicts_seen = conflicts.number_of_edges()
            found = find_faulty(conflicts, max_faulty) - self._roster.convicted
        self._calls_without_news = 0 if found else self._calls_without_news + 1
        return found

    def _select(self) -> list[Couple]:
        """Guided while identifications are recent, as the paper's prose has it.

        Its pseudocode says the opposite, and would guide when there is least left to go on.
        """
        conflicts, live = self._roster.graph.conflicts, self._roster.available
        known = sorted(self._roster.convicted & conflicts.nodes)
        if not known or self._calls_without_news >= 1 / self._epsilon:
            return [self._at_random() for _ in range(self._k)]
        everyone = len(live) + len(self._roster.convicted)
        influence = [everyone - 1 - len(conflicts[liar]) for liar in known]
        guides = self._dice.choices(known, [max(1, each) for each in influence], k=self._k)
        return [self._across(conflicts[liar]) for liar in guides]

    def _across(self, opposed: Collection[str]) -> Couple:
        """One from a liar's collusive set, and one from its opposed set."""
        live = self._roster.available
        sides = [d for d in live if d not in opposed], [d for d in live if d in opposed]
        if not all(sides):
            return self._at_random()
        return self._dice.choice(sides[0]), self._dice.choice(sides[1])

    def _at_random(self) -> Couple:
        primary, witness = self._dice.sample(self._roster.available, 2)
        return primary, witness
