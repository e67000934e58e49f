"""A stage: the unit that is replicated, and what is known about each of its partitions."""

import threading
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from graphlib import TopologicalSorter
from typing import Any

from pyspark import accumulators

from vaws_spark.errors import SourceChangedError, SupersededError
from vaws_spark.replication.outcome import Outcome
from vaws_spark.replication.sinks import Sink, ToShuffle
from vaws_spark.replication.tolerance import EXACT, Tolerance
from vaws_spark.storage.source import Source
from vaws_spark.trust.case import Case
from vaws_spark.worker.codec import shipped_classes

Partitions = Collection[int]
Inputs = Mapping["Stage", bool]  # true where partition i reads only the input's partition i
Standard = tuple[object, ...]  # all that decides whether a partition has enough backers


class Stage:
    """Only the thread that holds `running` runs it. The engine's lock guards its state."""

    def __init__(
        self,
        name: str,
        tasks: Any,
        sink: Sink,
        *,
        inputs: Inputs,
        sources: Iterable[Source],
        once: bool = False,
        tolerance: Tolerance = EXACT,
    ) -> None:
        """`tasks` is a plain RDD of frames: a `worker.task.Task`, or `java/sql/Rows.java`."""
        self.name, self.tasks, self.sink = name, tasks, sink
        self.inputs, self.sources, self.once = inputs, tuple(sources), once
        self.tolerance = tolerance
        self.all = range(tasks.getNumPartitions())
        self.classes = dict(shipped_classes())
        self.running = threading.Lock()
        self.cases: dict[int, Case] = {}
        self.bad_holders: Counter[str] = Counter()
        self.changes: list[int] = []  # each partition whose sealed answer was replaced, in turn
        self.moves = 0  # rises with each change, and when blocks are given up
        self.slowest: float | None = None  # seconds
        self.counts_accumulators = True
        self.allows_spot_checks = True
        self.is_read_back = False  # whose cost counts toward the partitions that were written
        self.irreplaceable = once  # whether its answers must stand once something rests on them
        self.baked_in = False  # whether the driver has put its answers into later stages' plans
        self.depends_on_memory = False  # whether honest answers can differ where spills do
        self.superseded = False  # whether a new stage has to take its place
        self.released: set[int] = set()
        self.sizes: dict[int, bytes] = {}  # as each partition's sealed outcome gives them
        self._digests: dict[int, bytes] = {}
        self._vouched: set[int] = set()
        self._stored: set[int] = set()
        self._standard: Standard | None = None
        self._input_versions = self._current_input_versions()
        self._backing: Counter[frozenset[str]] | None = None
        self._replaced: int | None = None
        self._cleared: set[int] = set()

    def needs(self, partitions: Partitions) -> list[tuple["Stage", Partitions]]:
        return [(s, partitions if aligned else s.all) for s, aligned in self.inputs.items()]

    @property
    def is_stale(self) -> bool:
        """Whether an input has changed since the votes were cast."""
        return self._input_versions != self._current_input_versions()

    @property
    def is_shuffle(self) -> bool:
        return isinstance(self.sink, ToShuffle) and not self.sink.narrow

    @property
    def is_new(self) -> bool:
        return not self._digests

    def pending(self, partitions: Partitions, standard: Standard, *, store: bool) -> list[int]:
        """The partitions not known to have enough backers or, if `store`, to have their blocks."""
        if self.superseded:
            raise SupersededError(
                f"{self.name} has to be planned again, after a conviction or a spill, but its "
                "rows are already being read. Run the query again."
            )
        if self._replaced is not None:
            raise SourceChangedError(
                f"Partition {self._replaced} of {self.name} had to be computed again, after a loss "
                "or a conviction, and came out different from what has already been used. "
                "Create the RDD or DataFrame again."
            )
        if self.is_stale or self._standard != standard:
            return list(partitions)
        if store:
            self.drop_blocks(self.sink.lost())
        settled = self._stored if store else self._vouched
        return [] if len(settled) == len(self.all) else [p for p in partitions if p not in settled]

    def reopen(self, partitions: Partitions, standard: Standard, *, store: bool) -> list[Case]:
        """The cases that a ballot has to look at."""
        if self.is_stale:
            for (stage, aligned), seen in zip(
                self.inputs.items(), self._input_versions, strict=True
            ):
                if changes := stage.changes[seen:]:
                    for partition in changes if aligned else self.all:
                        self.cases.pop(partition, None)
            self._standard = None
            self._input_versions = self._current_input_versions()
        if self._standard != standard:
            self._standard = standard
            self._vouched, self._stored = set(), set()
        pending = self.pending(partitions, standard, store=store)
        self._vouched.difference_update(pending)
        for partition in self._cleared.intersection(pending if store else ()):
            self._cleared.remove(partition)
            self.cases.pop(partition, None)
        return [self.cases.setdefault(partition, Case(partition)) for partition in pending]

    def conclude(self, cases: Collection[Case], unsealed: Partitions) -> None:
        """Take back the cases of a ballot, finished or not."""
        sealed = [case for case in cases if case.partition not in unsealed]
        for case in sealed:
            digest = case.votes[0].answer.digest
            if self._digests.setdefault(case.partition, digest) != digest:
                self._digests[case.partition] = digest
                self.changes.append(case.partition)
                self.moves += 1
                self.superseded |= self.baked_in
                if self.irreplaceable and case.partition in self.released:
                    self._replaced = case.partition
            if sizes := case.votes[0].detail.sizes:
                self.sizes[case.partition] = sizes
            self._vouched.add(case.partition)
            if case.copies:
                self._stored.add(case.partition)
        self._backing = None
        self.sink.publish(sealed, [case for case in cases if case.partition in unsealed])

    def clear(self, *, blocking: bool) -> None:
        """Delete the blocks. If they are needed again they get new votes, as if never computed."""
        self._cleared = set(self.all)
        self.sink.clear(blocking=blocking)

    def drop_blocks(self, partitions: Iterable[int]) -> None:
        for partition in partitions:
            self.moves += 1
            self._stored.discard(partition)
            if case := self.cases.get(partition):
                case.copies.clear()

    def distrust_holders(self, partitions: Partitions) -> None:
        """These partitions' blocks arrived damaged. Give up all that their holders have.

        If it is not known which, try one holder at a time.
        """
        held = {p: copy.domain for p, case in self.cases.items() for copy in case.copies.values()}
        holders = {held[partition] for partition in partitions if partition in held}
        if held and not partitions:
            holders = {min(held.values(), key=self.bad_holders.__getitem__)}
        self.bad_holders.update(holders)
        self.drop_blocks(partition for partition, domain in held.items() if domain in holders)

    def note_spills(self, partition: int, outcome: Outcome) -> None:
        """Give the stage up if memory could explain why this answer differs from an earlier one."""
        if self.depends_on_memory:
            earlier: list[Outcome] = [vote.detail for vote in self.cases[partition].votes]
            self.superseded |= any(
                other.answer.digest != outcome.answer.digest and not outcome.is_like(other)
                for other in earlier
            )

    def outcome(self, partition: int) -> Outcome:
        outcome: Outcome = self.cases[partition].votes[0].detail
        return outcome

    def handle(self, partition: int) -> Any:
        (copy,) = self.cases[partition].copies.values()
        return copy.handle

    def tasks_of(self, partitions: Partitions) -> str:
        """The ids of the tasks whose blocks are kept, as our Java takes them."""
        return " ".join(str(self.handle(partition)) for partition in partitions)

    def backing(self, partitions: Partitions) -> Counter[frozenset[str]]:
        """How many of these partitions each set of domains vouched for."""
        whole = len(partitions) == len(self.all)
        backing = self._backing if whole else None
        backing = backing or Counter(frozenset(self.cases[p].voters) for p in partitions)
        if whole:
            self._backing = backing
        return backing

    def release(self, partitions: Partitions) -> None:
        """Apply the accumulator updates of these partitions, unless that has been done."""
        if len(self.released) == len(self.all):
            return
        registry = accumulators._accumulatorRegistry
        for partition in sorted(set(partitions) - self.released):
            self.released.add(partition)
            for aid, update in self.outcome(partition).accumulator_updates():
                if self.counts_accumulators and aid in registry:
                    registry[aid].add(update)

    def _current_input_versions(self) -> list[int]:
        return [len(stage.changes) for stage in self.inputs]


def ancestors(stages: Iterable[Stage]) -> list[Stage]:
    """These stages and all that they rest on, inputs first."""
    graph, unseen = {}, list(stages)
    while unseen:
        if (stage := unseen.pop()) not in graph:
            graph[stage] = stage.inputs
            unseen += stage.inputs
    return list(TopologicalSorter(graph).static_order())
