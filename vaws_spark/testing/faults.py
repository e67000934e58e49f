"""Making chosen executors misbehave."""

import random
import tempfile
from typing import get_args

from pyspark.sql import SparkSession

from vaws_spark.api import controller
from vaws_spark.errors import ConfigurationError
from vaws_spark.worker.sabotage import Fault, Kind, Stages, Style


class Faults:
    """Fault injection for a local or standalone cluster."""

    def __init__(self, spark: SparkSession) -> None:
        self._engine = controller(spark).engine
        self._scratch = self._engine.bridge.sc._temp_dir

    @property
    def executors(self) -> list[str]:
        """The ids of the live executors, lowest first."""
        self._engine.survey()
        return sorted(self._engine.fleet.slots, key=lambda executor: executor.zfill(9))

    def inject(
        self,
        kind: Kind,
        *executors: str,
        probability: float = 1.0,
        style: Style = "alone",
        stages: Stages = "all",
    ) -> set[str]:
        """Make executors misbehave in every verified job from now on, and return their ids.

        kind
            "drop", "alter" or "duplicate" one record in 50 of a task's output; "corrupt_block",
            "withhold_block" or "repeat_block" after reporting the right digest; "crash" the Python
            worker; or "hang".
        executors
            Their ids. By default, the first executor.
        probability
            The chance of misbehaving in each task.
        style
            "alone": each decides, and lies, in its own way. "colluding": all tell the same lies on
            the same partitions. "strategic": they do so only when two hold a partition at once.
        stages
            "reduce" for those that read a shuffle, "map" for the others, or "all".
        """
        fault = self._make(kind, executors, probability, style, stages)
        self._engine.faults += (fault,)
        return set(fault.executors)

    def step(
        self, kind: Kind, *executors: str, probability: float = 1.0, style: Style = "alone"
    ) -> Fault:
        """A function for `mapPartitionsWithIndex` that misbehaves there, in plain jobs too."""
        if kind.endswith("_block"):
            raise ConfigurationError(f"A step has no blocks. Use inject({kind!r}).")
        return self._make(kind, executors, probability, style, "all")

    def clear(self) -> None:
        """Withdraw all that was injected."""
        self._engine.faults = ()

    def _make(
        self, kind: Kind, ids: tuple[str, ...], probability: float, style: Style, stages: Stages
    ) -> Fault:
        live = self.executors
        if self._engine.fleet.is_local:
            raise ConfigurationError(
                "A local master has no executors to misbehave. Use vaws_cluster."
            )
        ids = tuple(map(str, ids or live[:1]))
        for name, value, allowed in [
            ("kind", kind, get_args(Kind)),
            ("style", style, get_args(Style)),
            ("stages", stages, get_args(Stages)),
            *(("executor", each, live) for each in ids),
        ]:
            if value not in allowed:
                raise ConfigurationError(
                    f"{name} is {value!r}, but must be one of {', '.join(allowed)}."
                )
        if not 0 <= probability <= 1:
            raise ConfigurationError(f"probability is {probability!r}, but must be from 0 to 1.")
        rendezvous = tempfile.mkdtemp(dir=self._scratch) if style == "strategic" else ""
        seed = random.SystemRandom().getrandbits(32)
        return Fault(kind, frozenset(ids), probability, style, stages, seed, rendezvous)
