"""The executions that have been asked for and have not ended."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(eq=False, slots=True)
class Assignment:
    partition: int
    domain: str
    epoch: int
    keep: bool  # store the blocks, not only report their digest
    canonical: bool
    evidence: bool
    process: int = 0
    overdue: bool = False


class Agenda:
    def __init__(self) -> None:
        self.load: Counter[str] = Counter()
        self.withdrawn: list[Assignment] = []  # for the caller to stop, and to clear
        self._by_partition: dict[int, list[Assignment]] = {}
        self._queues: dict[str, deque[Assignment]] = defaultdict(deque)

    def __iter__(self) -> Iterator[Assignment]:
        return iter([each for listed in self._by_partition.values() for each in listed])

    def __len__(self) -> int:
        """The number of partitions that have work out."""
        return len(self._by_partition)

    def __contains__(self, assignment: Assignment) -> bool:
        return assignment in self._by_partition.get(assignment.partition, ())

    def on(self, partition: int) -> list[Assignment]:
        return list(self._by_partition.get(partition, ()))

    def add(self, assignment: Assignment, *, urgent: bool) -> None:
        self._by_partition.setdefault(assignment.partition, []).append(assignment)
        self.load[assignment.domain] += 1
        queue = self._queues[assignment.domain]
        (queue.appendleft if urgent else queue.append)(assignment)

    def take(self, domain: str) -> Assignment | None:
        """The domain's next assignment, which stays on the agenda until it is removed."""
        queue = self._queues[domain]
        while queue:
            if (assignment := queue.popleft()) in self:
                return assignment
        return None

    def remove(self, assignment: Assignment) -> bool:
        """Return whether it was still wanted."""
        if assignment not in self:
            return False
        listed = self._by_partition[assignment.partition]
        listed.remove(assignment)
        if not listed:
            del self._by_partition[assignment.partition]
        self.load[assignment.domain] -= 1
        return True

    def withdraw(self, assignment: Assignment) -> None:
        self.remove(assignment)
        self.withdrawn.append(assignment)
