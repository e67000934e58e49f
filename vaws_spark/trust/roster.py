"""The failure domains of one application, and their standing."""

from collections import Counter
from collections.abc import Iterable, Mapping

from vaws_spark.trust.graph import AttestationGraph

_STREAK_FOR_SPOT_CHECKS = 10  # as in BOINC


class Roster:
    def __init__(self) -> None:
        self.graph = AttestationGraph()
        self.trusted: frozenset[str] = frozenset()
        self.convicted: set[str] = set()
        self.streaks: Counter[str] = Counter()  # clean verifications in a row
        self.lapses: Counter[str] = Counter()  # how often each has lost its right to spot checks
        self.slots: dict[str, int] = {}  # of the domains that can be given work
        self.available: list[str] = []  # their names, to draw from
        self.running: Counter[str] = Counter()  # executions, of all jobs together
        self.version = 0  # rises with any change
        self.epoch = 0  # rises with each conviction
        self._present: Mapping[str, int] = {}
        self._last_conviction: dict[str, int] = {}

    def update(self, slots: Mapping[str, int], trusted: frozenset[str] = frozenset()) -> None:
        """Say which domains are present, and how many tasks each runs at once."""
        if (slots, trusted) != (self._present, self.trusted):
            self._present, self.trusted = dict(slots), trusted
            self._changed()

    def convict(self, domains: Iterable[str]) -> None:
        self.epoch += 1
        for domain in domains:
            self.convicted.add(domain)
            del self.streaks[domain]
            self._last_conviction[domain] = self.epoch
        self._changed()

    def pardon(self, domain: str) -> None:
        """Let a domain work again. What it said before its conviction stays void."""
        self.convicted.discard(domain)
        self.graph.forget_conflicts(domain)
        self._changed()

    def has_earned_spot_checks(self, domain: str) -> bool:
        return self.streaks[domain] >= _STREAK_FOR_SPOT_CHECKS

    def end_streak(self, domain: str) -> None:
        """Not every lie ends in a conviction, so a mismatch is enough to void unchecked work."""
        if self.has_earned_spot_checks(domain):
            self.lapses[domain] += 1
            self.version += 1
        del self.streaks[domain]

    def counts(self, domain: str, epoch: int) -> bool:
        """Whether the answer to work that the domain was given in `epoch` still counts."""
        return self._last_conviction.get(domain, 0) <= epoch

    def _changed(self) -> None:
        self.slots = {d: n for d, n in self._present.items() if n and d not in self.convicted}
        self.available = list(self.slots)
        self.version += 1
