"""The running totals and recent history that a report is made from."""

import logging
from collections import Counter, deque
from collections.abc import Set
from dataclasses import dataclass

from vaws_spark.audit.events import (
    Conviction,
    Disputed,
    Event,
    Executed,
    Pardoned,
    RanOnce,
    Released,
)

logger = logging.getLogger("vaws_spark")

RELEASES_KEPT = 10_000


@dataclass(frozen=True)
class Doubt:
    """A result that was released before the conviction of a domain that vouched for it."""

    job: str
    one_backer_left: int  # partitions
    no_backer_left: int


class Journal:
    def __init__(self) -> None:
        self.executions: Counter[str] = Counter()
        self.failures: Counter[str] = Counter()
        self.disputes: Counter[str] = Counter()
        self.convictions: list[Conviction] = []
        self.pardoned: set[str] = set()
        self.ran_once: deque[str] = deque(maxlen=RELEASES_KEPT)
        self._releases: deque[Released] = deque(maxlen=RELEASES_KEPT)

    def record(self, event: Event) -> None:
        match event:
            case Executed(executor, answered):
                (self.executions if answered else self.failures)[executor] += 1
            case Disputed(executors):
                self.disputes.update(executors)
            case Conviction():
                self.convictions.append(event)
                self.pardoned.discard(event.domain)
                logger.warning(
                    "Convicted %s: it contradicted %s on partition %d of %s.",
                    *(event.domain, ", ".join(event.backers), event.partition, event.stage),
                )
            case Pardoned(domain, mistrial=False):
                self.pardoned.add(domain)
            case Pardoned(domain):
                self.convictions.remove([c for c in self.convictions if c.domain == domain][-1])
                logger.warning(
                    "Withdrew the conviction of %s: the job is nondeterministic.", domain
                )
            case RanOnce(stage):
                self.ran_once.append(stage)
            case Released():
                self._releases.append(event)

    def doubts(self, convicted: Set[str], trusted: Set[str]) -> list[Doubt]:
        """The released results that convictions have left with fewer than two backers."""
        stages: dict[tuple[str, str, int], Counter[int]] = {}
        for release in self._releases if convicted else ():
            for stage, backing in release.backing.items():
                # An iterator releases many times, and shares what it says of earlier stages.
                if (key := (release.job, stage, id(backing))) not in stages:
                    stages[key] = Counter()
                    for backers, partitions in backing.items():
                        if backers & convicted and not backers & trusted:
                            stages[key][len(backers - convicted)] += partitions
        jobs: dict[str, Counter[int]] = {}
        for (job, _, _), left in stages.items():
            jobs.setdefault(job, Counter()).update(left)
        return [Doubt(job, left[1], left[0]) for job, left in jobs.items() if left[1] or left[0]]
