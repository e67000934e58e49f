"""What a protected application needs to pass between plain objects and verified ones."""

import threading
from typing import Any

from pyspark import RDD
from pyspark.sql import DataFrame

from vaws_spark.control import Controller
from vaws_spark.queries.caches import Caches
from vaws_spark.queries.frame import VerifiedDataFrame
from vaws_spark.queries.held import Held
from vaws_spark.queries.jvm import Workbench
from vaws_spark.replication.rdd import VerifiedRDD


class Guard:
    def __init__(self, control: Controller) -> None:
        self._control, self._lock = control, threading.Lock()
        self._lent: list[tuple[Any, Held]] = []  # each with a weak reference to its plain stand-in
        control.engine.watch_plain_jobs(True)

    def lift(self) -> None:
        self._control.guard = None
        self._control.engine.watch_plain_jobs(False)
        self.bench.caches = None

    def note_plain_jobs(self) -> None:
        self._control.engine.note_plain_jobs()
        self._control.engine.courier.deliver()

    @property
    def bench(self) -> Workbench:
        bench = self._control.workbench
        with self._lock:
            bench.caches = bench.caches or Caches(bench)
        return bench

    def rdd(self, rdd: RDD[Any]) -> VerifiedRDD[Any]:
        verified: VerifiedRDD[Any] = self._control.verify(rdd)
        return verified

    def frame(self, frame: DataFrame) -> VerifiedDataFrame:
        return VerifiedDataFrame.of(self.bench, frame)

    def plain(self, result: Any) -> Any:
        """A plain DataFrame can go where a verified one cannot, such as into a view."""
        if not isinstance(result, VerifiedDataFrame):
            return result
        self.bench.pinned |= result._basis.held
        return result._plain

    def lend(self, held: Held) -> DataFrame:
        """A plain DataFrame of these sealed rows, which are kept while any plan refers to it."""
        bench = self.bench
        frame = bench.reading(held.stand_in, None, held.name)
        with self._lock:
            self._lent = [each for each in self._lent if each[0].get() is not None]
            self._lent.append((bench.weak_reference(frame), held))
        return frame
