"""The running totals and recent history that a report is made from."""

import json
import logging
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Set
from dataclasses import asdict, dataclass
from itertools import combinations, pairwise, product

from vaws_spark.audit.events import (
    Alert,
    Conviction,
    Disputed,
    Event,
    Executed,
    Pardoned,
    RanOnce,
    RanOutside,
    Released,
    Settled,
    plain,
)

logger = logging.getLogger("vaws_spark.events")

RELEASES_KEPT = 10_000
_ALIKE_KEPT = 1000


@dataclass(frozen=True)
class Doubt:
    """A result that was released before the conviction of a domain that vouched for it."""

    job: str
    one_backer_left: int  # partitions
    no_backer_left: int


@dataclass(frozen=True)
class ExecutorRow:
    executor: str
    host: str
    domain: str
    executions: int
    failures: int
    disputes: int
    verdict: str  # clear, trusted, convicted, excluded or pardoned


@dataclass(frozen=True)
class Edge:
    one: str
    other: str
    relationship: str  # "agreement", "conflict" or "same wrong answer"
    count: int


class Journal:
    def __init__(
        self, listener: Callable[[Event], None] | None = None, kept: int | None = RELEASES_KEPT
    ) -> None:
        self.executions: Counter[str] = Counter()
        self.failures: Counter[str] = Counter()
        self.disputes: Counter[str] = Counter()
        self.convictions: list[Conviction] = []
        self.pardoned: set[str] = set()
        self.partitions = self.unchecked = self.inexact = 0
        self.disputed: deque[Disputed] = deque(maxlen=kept)
        self.ran_once: deque[str] = deque(maxlen=kept)
        self.ran_outside: dict[str, list[str]] = defaultdict(list)  # by place in the program
        self._releases: deque[Released] = deque(maxlen=kept)
        self._listener = listener

    def record(self, event: Event) -> None:
        """Take in something that has just happened."""
        self.tally(event)
        if isinstance(event, Alert):
            logger.warning(_log_line(event))
        if self._listener:
            self._listener(event)

    def tally(self, event: Event) -> None:
        match event:
            case Executed(executor, _, answered, count):
                (self.executions if answered else self.failures)[executor] += count
            case Settled(_, partitions, unchecked, inexact):
                self.partitions += partitions
                self.unchecked += unchecked
                self.inexact += inexact
            case Disputed():
                self.disputes.update(event.executors)
                self.disputed.append(event)
            case Conviction():
                self.convictions.append(event)
                self.pardoned.discard(event.domain)
            case Pardoned(domain, mistrial=False):
                self.pardoned.add(domain)
            case Pardoned(domain):
                for conviction in [c for c in self.convictions if c.domain == domain][-1:]:
                    self.convictions.remove(conviction)
            case RanOnce(stage):
                self.ran_once.append(stage)
            case RanOutside(job) if len(alike := self.ran_outside[event.place]) < _ALIKE_KEPT:
                alike.append(job)
            case Released():
                self._releases.append(event)

    def row(self, executor: str, host: str, domain: str, verdict: str) -> ExecutorRow:
        counts = self.executions[executor], self.failures[executor], self.disputes[executor]
        return ExecutorRow(executor, host, domain, *counts, verdict)

    def edges(self) -> Iterator[Edge]:
        """Many that gave one answer are joined in a chain, and not each with each."""
        counts: Counter[tuple[str, str, str]] = Counter()
        backings = {
            id(each): each for release in self._releases for each in release.backing.values()
        }
        for backing in backings.values():
            for backers, partitions in backing.items():
                for one, other in pairwise(sorted(backers)):
                    counts[one, other, "agreement"] += partitions
        for dispute in self.disputed:
            for side in dispute.sides:
                plots = pairwise(side.domains if side.wrong else ())
                counts.update((one, other, "same wrong answer") for one, other in plots)
            for left, right in combinations(dispute.sides, 2):
                if left.wrong != right.wrong:
                    couples = map(sorted, product(left.domains, right.domains))
                    counts.update(
                        (one, other, "conflict") for one, other in couples if one != other
                    )
        return (Edge(*key, count) for key, count in counts.items())

    def doubts(self, convicted: Set[str], trusted: Set[str]) -> list[Doubt]:
        """The released results that convictions have left with fewer than two backers."""
        jobs: dict[str, Counter[int]] = defaultdict(Counter)
        for release in self._releases if convicted else ():
            for backing in release.backing.values():
                for backers, partitions in backing.items():
                    if backers & convicted and not backers & trusted:
                        jobs[release.job][len(backers - convicted)] += partitions
        return [Doubt(job, left[1], left[0]) for job, left in jobs.items() if left[1] or left[0]]


def _log_line(alert: Alert) -> str:
    """JSON. Logs travel further than reports, so it has none of the user's records."""
    fields = {key: value for key, value in asdict(alert).items() if key != "difference"}
    name = {Disputed: "dispute", Conviction: "conviction", Pardoned: "pardon"}[type(alert)]
    return json.dumps({"event": name, **fields}, default=plain)
