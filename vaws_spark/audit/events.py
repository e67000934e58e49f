"""What the rest of the package tells the journal."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timezone


def now() -> datetime:
    return datetime.now(timezone.utc)


def plain(value: datetime | frozenset[str]) -> str | list[str]:
    """For `json.dumps`."""
    return value.isoformat() if isinstance(value, datetime) else sorted(value)


@dataclass(frozen=True, slots=True)
class Executed:
    executor: str
    domain: str
    answered: bool
    count: int = 1


@dataclass(frozen=True)
class Settled:
    """Partitions got an accepted answer, some without a check and some within a tolerance."""

    stage: str
    partitions: int
    unchecked: int
    inexact: int = 0


@dataclass(frozen=True)
class Side:
    """The domains that gave one answer. It is `wrong` only if a verdict says so."""

    domains: tuple[str, ...]
    wrong: bool


@dataclass(frozen=True)
class Disputed:
    stage: str
    partition: int
    sides: tuple[Side, ...]
    executors: frozenset[str]
    time: datetime = field(default_factory=now)

    @property
    def domains(self) -> list[str]:
        return sorted({domain for side in self.sides for domain in side.domains})

    @property
    def wrong(self) -> list[str]:
        return sorted({domain for side in self.sides if side.wrong for domain in side.domains})


@dataclass(frozen=True)
class Difference:
    """How one output differs from another. The records are text that executors supplied."""

    records: int
    expected_records: int
    missing: tuple[str, ...] = ()
    unexpected: tuple[str, ...] = ()

    @property
    def text(self) -> str:
        return "\n".join(self.lines())

    def lines(self) -> list[str]:
        lines = [f"{self.records:,} records against {self.expected_records:,}"]
        if self.records == self.expected_records and (self.missing or self.unexpected):
            lines = []  # they say nothing, and those of a write are of its files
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
    time: datetime = field(default_factory=now)


@dataclass(frozen=True)
class Pardoned:
    domain: str
    mistrial: bool = False  # the job turned out to be nondeterministic
    time: datetime = field(default_factory=now)


@dataclass(frozen=True)
class RanOnce:
    stage: str


@dataclass(frozen=True)
class RanOutside:
    """A plain Spark job in a protected application."""

    job: str  # such as "Spark job 3 (json at etl.py:4)"

    @property
    def place(self) -> str:
        return self.job.partition("(")[2].rpartition(")")[0]


@dataclass(frozen=True)
class Released:
    """A result went to the user. For each stage: how many partitions each set of domains backed."""

    job: str
    backing: Mapping[str, Mapping[frozenset[str], int]]
    time: datetime = field(default_factory=now)


Alert = Disputed | Conviction | Pardoned
Event = Alert | Executed | Settled | RanOnce | RanOutside | Released
