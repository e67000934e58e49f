"""What the rest of the package tells the journal."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timezone


@dataclass(frozen=True)
class Executed:
    executor: str
    answered: bool


@dataclass(frozen=True)
class Disputed:
    executors: frozenset[str]


@dataclass(frozen=True)
class Difference:
    """How one output differs from another. The records are text that executors supplied."""

    records: int
    expected_records: int
    missing: tuple[str, ...] = ()
    unexpected: tuple[str, ...] = ()

    def lines(self) -> list[str]:
        lines = [f"{self.records:,} records against {self.expected_records:,}"]
        lines += [f"missing:    {record}" for record in self.missing]
        lines += [f"unexpected: {record}" for record in self.unexpected]
        return lines


@dataclass(frozen=True)
class Conviction:
    domain: str
    stage: str
    partition: int
    backers: tuple[str, ...]
    runs: int
    difference: Difference
    time: datetime = field(default_factory=lambda: datetime.now(timezone.utc))


@dataclass(frozen=True)
class Pardoned:
    domain: str
    mistrial: bool = False  # the job turned out to be nondeterministic


@dataclass(frozen=True)
class RanOnce:
    stage: str


@dataclass(frozen=True)
class Released:
    """A result went to the user. For each stage: how many partitions each set of domains backed."""

    job: str
    backing: Mapping[str, Mapping[frozenset[str], int]]


Event = Executed | Disputed | Conviction | Pardoned | RanOnce | Released
