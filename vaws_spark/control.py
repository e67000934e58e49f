"""The controller: one for each application, wiring the parts together."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import networkx as nx
from pyspark import SparkContext
from pyspark.sql import DataFrame, SparkSession

from vaws_spark.audit.events import Alert
from vaws_spark.audit.report import Report
from vaws_spark.cluster.bridge import hadoop_settings, require_running
from vaws_spark.errors import ConfigurationError
from vaws_spark.queries.frame import VerifiedDataFrame
from vaws_spark.queries.jvm import Workbench
from vaws_spark.replication.callsite import call_site
from vaws_spark.replication.engine import Engine
from vaws_spark.replication.plan import Plan
from vaws_spark.replication.rdd import VerifiedRDD
from vaws_spark.replication.tolerance import Tolerance
from vaws_spark.settings import Settings

logger = logging.getLogger("vaws_spark")

_PATROL_SECONDS = 0.5
_creation = threading.RLock()


class Controller:
    """Who has been convicted in one application, and why. Get it from `vaws.controller`.

    It is safe to use from any thread.
    """

    def __init__(self, sc: SparkContext) -> None:
        self._sc: Any = sc
        self._startup_settings = Settings.parse(dict(sc.getConf().getAll()))
        self.guard: Any = None  # internal; set by `vaws.protect`
        self._session: Any = None
        self._engine: Engine | None = None
        self._workbench: Workbench | None = None

    @classmethod
    def of(cls, sc: SparkContext) -> "Controller":
        with _creation:
            if "_vaws_controller" not in vars(sc):
                require_running(sc)
                vars(sc)["_vaws_controller"] = cls(sc)
        controller: Controller = vars(sc)["_vaws_controller"]
        return controller

    @property
    def settings(self) -> Settings:
        """The `spark.vaws.*` settings, as the next job will see them."""
        require_running(self._sc)
        session: Any = SparkSession._instantiatedSession
        if session and session._sc is self._sc:
            self._session = session
        if not self._session:
            return self._startup_settings
        entries = self._session._jsparkSession.conf().getAll().mkString("\0").split("\0")
        return Settings.parse(dict(entry.split(" -> ", 1) for entry in entries if " -> " in entry))

    @property
    def engine(self) -> Engine:
        """Internal. Made on first use, so that `spark.vaws.mode=off` leaves Spark untouched."""
        with _creation:
            if self._engine is None:
                self._engine = Engine(
                    self._sc,
                    lambda: self.settings,
                    lambda: hadoop_settings(self._session or self._sc),
                )
                threading.Thread(None, _patrol, "vaws-patrol", [self._engine], daemon=True).start()
            return self._engine

    @property
    def workbench(self) -> Workbench:
        """Internal. Made when the first DataFrame is verified."""
        with _creation:
            self._workbench = self._workbench or Workbench(self.engine)
            return self._workbench

    @property
    def excluded(self) -> set[str]:
        """The ids of the executors that are excluded for lying."""
        if not (engine := self._surveyed()):
            return set()
        return set(engine.fleet.excluded)

    @property
    def graph(self) -> "nx.Graph[str]":
        """A copy of the Integrity Attestation Graph.

        Its nodes are failure domains, with a `verdict`. Two that have answered on the same
        partition have an edge, with counts of `agreements` and `conflicts`, and a `weight` of 1 if
        they have never been in conflict and 0 if they have.
        """
        if not (engine := self._surveyed()):
            return nx.Graph()
        with engine.lock:
            graph = engine.roster.graph.merged()
            for executor in engine.fleet.known.values():
                graph.add_node(executor.domain, verdict=_verdict(engine, executor.domain))
        return graph

    def report(self) -> Report:
        """What each executor has done, and the evidence for each conviction."""
        if not (engine := self._surveyed()):
            return Report("off")
        mode = (self.settings if self._sc._jsc else engine.settings).mode
        with engine.lock:
            journal, roster = engine.journal, engine.roster
            rows = [
                journal.row(*e, _verdict(engine, e.domain)) for e in engine.fleet.known.values()
            ]
            return replace(
                Report.of(journal, mode, rows, roster.convicted, roster.trusted),
                single_process=engine.fleet.is_local,
                ledger_problem=" ".join(engine.courier.problems.values()) or None,
            )

    def on_event(self, callback: Callable[[Alert], object]) -> None:
        """Call a function with each `Disputed`, `Conviction` and `Pardoned`, in order.

        It runs on a thread of its own, and an action waits up to 5 seconds for it. If it raises,
        that is logged.
        """
        if self.settings.mode != "off":
            self.engine.courier.callbacks.append(callback)

    def pardon(self, *names: str | int) -> None:
        """Lift convictions, given executor ids, hosts or domains, and forget their conflicts."""
        engine = self.engine
        with engine.lock:
            engine.survey()
            convicted = engine.roster.convicted
            domains: set[str] = set()
            for name in map(str, names):
                found = {e.domain for e in engine.fleet.known.values() if name in e} & convicted
                if not found:
                    raise ConfigurationError(
                        f"{name!r} is not a convicted executor, host or domain. The convicted "
                        f"are: {', '.join(sorted(convicted)) or 'none'}."
                    )
                domains |= found
            for domain in domains:
                engine.pardon(domain)
        engine.courier.deliver()

    def verify(self, data: Any, rel_tol: float = 0, abs_tol: float = 0) -> Any:
        """See `vaws.verify`."""
        tolerance = Tolerance(rel_tol, abs_tol)
        if self.settings.mode == "off":
            return data
        if isinstance(data, DataFrame):
            frame = VerifiedDataFrame.of(self.workbench, data)
            return frame._tolerating(tolerance) if tolerance else frame
        if not isinstance(data, VerifiedRDD):
            data = VerifiedRDD(Plan.of_plain(self.engine, data, checked=True))
        return VerifiedRDD(replace(data._plan, tolerance=tolerance)) if tolerance else data

    def once(self, data: Any) -> Any:
        """See `vaws.once`."""
        if isinstance(data, VerifiedRDD):
            return VerifiedRDD(data._plan.once(call_site()))
        if self.settings.mode == "off" and not isinstance(data, VerifiedDataFrame):
            return data
        if isinstance(data, DataFrame):
            return VerifiedDataFrame.once(self.workbench, data)
        return VerifiedRDD(Plan.of_plain(self.engine, data, checked=False).once(call_site()))

    def _surveyed(self) -> Engine | None:
        """After the application has stopped, its last known state."""
        if self._sc._jsc and (self._engine or self.settings.mode != "off"):
            self.engine.survey()
            self.engine.note_plain_jobs()
        return self._engine


def _verdict(engine: Engine, domain: str) -> str:
    if domain in engine.roster.convicted:
        return "excluded" if domain in engine.banned else "convicted"
    if domain in engine.roster.trusted:
        return "trusted"
    return "pardoned" if domain in engine.journal.pardoned else "clear"


def _patrol(engine: Engine) -> None:
    """Delete unused blocks, deliver events, and exclude new executors on convicted machines."""
    while not engine.bridge.is_stopped:
        try:
            while engine.chores:
                engine.chores.popleft()()
            engine.note_plain_jobs()
            engine.courier.deliver()
            if engine.banned or engine.wanted:
                engine.survey()
        except Exception:
            logger.debug("The patrol failed, as it does while Spark stops.", exc_info=True)
        time.sleep(_PATROL_SECONDS)
