"""The roster as one job sees it: how many may be faulty, and whom to draw."""

import random
from collections import Counter
from collections.abc import Callable, Set

from vaws_spark.trust.case import Tally
from vaws_spark.trust.conviction import find_faulty
from vaws_spark.trust.roster import Roster

# A draw takes the best of this many uniform picks. So every domain has a chance, and none can
# raise its own to more than this many times the uniform one, by being idle or in any other way.
_PICKS = 3


class Jury:
    def __init__(
        self, roster: Roster, max_faulty: int | None = None, dice: random.Random | None = None
    ) -> None:
        self.roster = roster
        self.dice = dice or random.SystemRandom()
        self._stated = max_faulty
        self._convicted_before = frozenset(roster.convicted)
        self._most_domains = 0
        self.max_faulty = 0  # the design's f
        self._answers = 0
        self._strikes: Counter[str] = Counter()
        self._benched_until: dict[str, int] = {}
        self.recount()

    def recount(self) -> None:
        """Follow the roster: f rises as domains join and falls with convictions, not departures."""
        roster = self.roster
        caught = len(roster.convicted - self._convicted_before)
        untrusted = len(roster.slots.keys() - roster.trusted)
        self._most_domains = max(self._most_domains, untrusted + caught)
        bound = (self._most_domains - 1) // 2
        if self._stated is not None:
            uncaught = self._stated - len(self._convicted_before & roster.convicted)
            bound = max(uncaught, min(self._stated, bound))
        self.max_faulty = max(0, max(1, bound) - caught)

    @property
    def size(self) -> int:
        """The most untrusted domains that the job has had, convicted ones included."""
        return self._most_domains + len(self._convicted_before)

    @property
    def quorum(self) -> int:
        return max(2, self.max_faulty + 1)

    def is_decided(self, tally: Tally) -> bool:
        """Whether one of the backers must be honest."""
        return len(tally.backers) >= self.quorum or not self.roster.trusted.isdisjoint(
            tally.backers
        )

    def draw(self, barred: Set[str], cost: Callable[[str], float]) -> str | None:
        """Draw a domain that is not barred, leaning to a low cost. None if there is none."""
        pool = self.roster.available
        if 2 * len(barred) >= len(pool):
            pool = [domain for domain in pool if domain not in barred]
        picks: list[str] = []
        while pool and len(picks) < _PICKS:
            if (pick := self.dice.choice(pool)) not in barred:
                picks.append(pick)
        return min(picks, key=lambda pick: (self.is_benched(pick), cost(pick)), default=None)

    def convict(self, tally: Tally) -> set[str]:
        """Enter a settled dispute in the graph, and convict whom it proves faulty."""
        roster = self.roster
        roster.graph.contradict(tally.dissenters, tally.backers)
        if tally.backers.keys() & roster.trusted:
            faulty = set(tally.dissenters)
        else:
            conflicts = roster.graph.conflicts
            standing = conflicts.subgraph(conflicts.nodes - roster.convicted).copy()
            faulty = find_faulty(standing, self.max_faulty)
        roster.convict(faulty)
        return faulty

    def count_answer(self) -> None:
        self._answers += 1

    def bench(self, domain: str) -> None:
        """Give little work, for a while, to a domain that failed or hung where others answered."""
        benched = [other for other in self._benched_until if self.is_benched(other)]
        if domain not in benched and len(benched) < self.quorum - 1:
            self._strikes[domain] += 1
            rest = len(self.roster.slots) * 4 ** (self._strikes[domain] + 1)
            self._benched_until[domain] = self._answers + rest

    def is_benched(self, domain: str) -> bool:
        return self._benched_until.get(domain, 0) > self._answers
