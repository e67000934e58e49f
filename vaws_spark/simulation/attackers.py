"""What each simulated worker answers."""

import random
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from vaws_spark.simulation.scenario import Scenario
from vaws_spark.trust.agenda import Assignment

RIGHT = b"right"


class Workers:
    """The malicious come first, and the trusted last."""

    def __init__(self, scenario: Scenario, dice: random.Random) -> None:
        self._scenario, self._dice = scenario, dice
        self.names = [str(number) for number in range(scenario.workers)]
        self.trusted = frozenset(self.names[scenario.workers - scenario.trusted :])
        loners = scenario.malicious if scenario.attack == "independent" else scenario.loners
        self.group_of = {
            name: f"alone {name}" if number < loners else f"group {number % scenario.groups}"
            for number, name in enumerate(self.names[: scenario.malicious])
        }
        self._plots: dict[int, dict[str, bool]] = defaultdict(dict)  # by task, and then by group

    def start_afresh(self, task: int) -> None:
        """The task goes to a new couple, and each group decides about it anew."""
        self._plots.pop(task, None)

    def answer(self, wave: Collection[Assignment]) -> Iterator[bytes]:
        """The digests of executions that run at the same time."""
        together = Counter((self.group_of.get(work.domain), work.partition) for work in wave)
        for work in wave:
            group = self.group_of.get(work.domain)
            lies = group and self._dares(work, together[group, work.partition] > 1)
            yield group.encode() if group and lies and self._plots_against(group, work) else RIGHT

    def _dares(self, work: Assignment, with_accomplice: bool) -> bool:
        if self._scenario.attack == "shy":
            return not work.evidence  # which is asked for only in a dispute
        return with_accomplice or self._scenario.attack != "strategic"

    def _plots_against(self, group: str, work: Assignment) -> bool:
        coin = self._dice.random() < self._scenario.misbehave
        return self._plots[work.partition].setdefault(group, coin)
