"""One local cluster for a whole test session, lent to one test at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pyspark.sql import SparkSession

from vaws_spark.api import controller, local_cluster
from vaws_spark.audit.journal import Journal
from vaws_spark.cluster import ambient
from vaws_spark.settings import PREFIX
from vaws_spark.trust.couples import Couples
from vaws_spark.trust.graph import AttestationGraph


class SharedCluster:
    """It is PySpark's current session only while it is lent, so a suite can have its own too."""

    def __init__(self, executors: int) -> None:
        self._executors = executors
        self._ambient = ambient.NOTHING
        self._spark: Any = None

    @contextmanager
    def lend(self) -> Iterator[SparkSession]:
        with self._current():
            self._spark = local_cluster(self._executors)
            self._spark.await_executors()  # an earlier test may have killed one
            try:
                yield self._spark
            finally:
                if self._spark._sc._jsc:
                    self._wipe_the_record()

    def stop(self) -> None:
        if self._spark:
            with self._current():
                self._spark.stop()

    @contextmanager
    def _current(self) -> Iterator[None]:
        outer = ambient.swap(self._ambient)
        try:
            yield
        finally:
            self._ambient = ambient.swap(outer)

    def _wipe_the_record(self) -> None:
        keys = self._spark._jsparkSession.conf().getAll().keys().mkString("\0").split("\0")
        for key in keys:
            if key.lower().startswith(PREFIX):
                self._spark.conf.unset(key)
        control = controller(self._spark)
        engine = control.engine
        engine.reread_settings()  # so that the test's ledger gets no pardons
        engine.courier.callbacks.clear()
        if control.guard:
            control.guard.lift()
        control.pardon(*engine.roster.convicted)
        engine.faults, engine.journal = (), Journal(engine.courier.post)
        engine.roster.graph, engine.couples = AttestationGraph(), Couples(engine.roster)
        for record in engine.wanted, engine.roster.streaks, engine.mismatches:
            record.clear()
