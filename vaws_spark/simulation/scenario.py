"""What to simulate, and what came of it."""

from dataclasses import dataclass
from typing import Literal

from vaws_spark.errors import ConfigurationError

Attack = Literal["independent", "collusive", "strategic", "shy"]
Policy = Literal["quorum", "paper", "securemr", "viaf"]

MOST_WORKERS, MOST_TASKS = 10_000, 2_000_000


@dataclass(frozen=True)
class Scenario:
    workers: int = 100
    malicious: int = 30
    misbehave: float = 0.5
    attack: Attack = "collusive"
    groups: int = 1
    trusted: int = 0
    policy: Policy = "quorum"
    tasks: int = 5000
    seed: int = 0
    max_faulty: int | None = None
    k: int = 10
    epsilon: float = 1
    loners: int = 0  # malicious workers that belong to no group: the paper's 1 - c

    def __post_init__(self) -> None:
        for name, least, most in [
            ("workers", 3, MOST_WORKERS),
            ("trusted", 0, self.workers),
            ("misbehave", 0, 1),
            ("groups", 1, max(1, self.malicious)),
            ("tasks", 1, MOST_TASKS),
            ("k", 1, MOST_TASKS),
            ("epsilon", 0.001, 1),
            ("loners", 0, max(0, self.malicious)),
        ]:
            if not least <= (value := getattr(self, name)) <= most:
                raise ConfigurationError(f"{name} is {value}, but must be from {least} to {most}.")
        bound = max(0, (self.workers - self.trusted - 1) // 2)
        if self.max_faulty is not None and not 0 <= self.max_faulty <= bound:
            raise ConfigurationError(
                f"max-faulty is {self.max_faulty}, but must be from 0 to {bound}."
            )
        bound = bound if self.max_faulty is None else self.max_faulty
        if not 0 <= self.malicious <= bound:
            raise ConfigurationError(
                f"malicious is {self.malicious}, but must be from 0 to {bound}: every policy "
                "assumes that fewer than half of the untrusted workers lie, and at most max-faulty."
            )
        if self.trusted and self.policy != "quorum":
            raise ConfigurationError(f"The policy {self.policy} has no trusted workers.")


@dataclass(frozen=True)
class Result:
    tasks_to_detect_all: int | None  # tasks with an accepted answer by then; None if never
    liars_found: int
    wrong_accepted: int
    honest_excluded: int
    overhead: float  # executions for each task
    verifier_overhead: float  # executions on VIAF's trusted verifier, for each task
    waves: int
    detections: list[int]  # the executions so far, when each liar was found
