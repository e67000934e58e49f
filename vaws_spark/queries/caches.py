"""Under `vaws.protect`, sealed rows stand in for the entries of Spark's cache, which stay empty.

Spark still decides what is cached, and drops or renews an entry after `unpersist` or a write.
"""

import threading

from pyspark.sql import DataFrame

from vaws_spark.queries.held import Basis, Held
from vaws_spark.queries.jvm import Workbench


class Caches:
    def __init__(self, bench: Workbench) -> None:
        self._bench, self._java = bench, bench.java.caches()
        self._lock = threading.Lock()
        self._held: dict[str, Held] = {}

    def applied_to(self, frame: DataFrame, filling: str) -> tuple[DataFrame, list[Held]]:
        """The frame, reading every cache but the one named, and what must outlive its planning."""
        spark = frame.sparkSession
        with self._lock:
            names = filter(None, self._java.names(frame._jdf).split(","))
            self._held = {name: self._held.get(name) or self._hold(name, frame) for name in names}
            if self._held:
                frame = DataFrame(self._java.applied(frame._jdf, filling), spark)
            return frame, [*self._held.values()]

    def _hold(self, name: str, frame: DataFrame) -> Held:
        cached = DataFrame(self._java.frame(frame._jdf, name), frame.sparkSession)
        return Held(self._bench, cached, "a cache", Basis(), name=name)
