"""The state that all verified jobs of one application share."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import Any

from pyspark import SparkContext

from vaws_spark.audit.courier import Courier
from vaws_spark.audit.events import Conviction, Pardoned, RanOutside
from vaws_spark.audit.journal import Journal
from vaws_spark.cluster.bridge import Bridge
from vaws_spark.cluster.fleet import DRIVER, Fleet
from vaws_spark.errors import ConfigurationError
from vaws_spark.settings import Settings
from vaws_spark.trust.case import Case
from vaws_spark.trust.couples import Couples
from vaws_spark.trust.roster import Roster
from vaws_spark.worker.sabotage import Fault

NOBODY = "(verification off)"


class Engine:
    """`lock` guards all of it, and the cases of every stage."""

    def __init__(
        self, sc: SparkContext, read_settings: Callable[[], Settings], hadoop: Callable[[], Any]
    ) -> None:
        self.lock = threading.RLock()
        self.settings = settings = read_settings()
        self._read_settings = read_settings
        self.bridge = Bridge(sc)
        self.fleet = Fleet(self.bridge, settings.failure_domain)
        self.roster = Roster()
        self.couples = Couples(self.roster)  # these two serve only the paper's policy
        self.mismatches: dict[str, tuple[str, Case]] = {}  # each domain's last, with its stage
        self.courier = Courier(sc.applicationId, hadoop)
        self.journal = Journal(self.courier.post)
        self.faults: tuple[Fault, ...] = ()
        self.chores: deque[Callable[[], Any]] = deque()  # left by finalizers, which must not block
        self.stage_numbers, self.job_numbers = count(1), count(1)
        self.max_failures: int = self.bridge.scheduler.maxTaskFailures()
        self.memory = self.bridge.sc.emptyRDD()._memory_limit() << 19  # half, in bytes
        self._watches_plain_jobs = False
        self.banned: set[str] = set()  # convicted other than under `observe`
        self.wanted: set[str] = set()  # convicted in the ledger, and not seen here yet
        self.reread_settings()

    def reread_settings(self) -> Settings:
        settings = self._read_settings()
        if settings.failure_domain not in (self.settings.failure_domain, self.fleet.failure_domain):
            raise ConfigurationError(
                f"spark.vaws.failureDomain is fixed once the application has used it, here as "
                f"{self.fleet.failure_domain}. Unset it, or start a new session."
            )
        self.settings = replace(settings, failure_domain=self.settings.failure_domain)
        convicted = self.courier.use_ledger(settings.ledger, with_samples=settings.ledger_samples)
        with self.lock:
            self.wanted |= convicted
        return self.settings

    def survey(self) -> None:
        """Bring the roster and Spark's exclude list up to date with the executors."""
        with self.lock:
            fleet = self.fleet
            fleet.refresh()
            if self.wanted and (arrived := self.wanted & fleet.slots_by_domain().keys()):
                self.wanted -= arrived
                self.roster.convict(arrived)
                self.banned |= set() if self.settings.mode == "observe" else arrived
            fleet.exclude_exactly(self.banned)
            names = {DRIVER} if fleet.is_local else self.settings.trusted_hosts
            self.roster.update(fleet.slots_by_domain(), fleet.domains_named(names))

    def watch_plain_jobs(self, watch: bool) -> None:
        self.bridge.scheduler.watchPlainJobs(watch)
        self._watches_plain_jobs = watch

    def note_plain_jobs(self) -> None:
        if not self._watches_plain_jobs:
            return
        with self.lock:
            for entry in filter(None, self.bridge.scheduler.takePlainJobs().split("\0")):
                number, name = entry.split(" ", 1)
                event = RanOutside(f"Spark job {number} ({name})")
                if event.job not in self.journal.ran_outside[event.place]:  # by an earlier stage
                    self.journal.record(event)

    def suspects(self) -> set[str]:
        """Those whose word does not count: the convicted, here or in the ledger, and `NOBODY`."""
        with self.lock:
            return self.roster.convicted | self.wanted | ({NOBODY} - self.stand_ins())

    def stand_ins(self) -> set[str]:
        """To add to the backers of what is computed now."""
        return {NOBODY} if self.settings.mode == "off" else set()

    def sentence(self, conviction: Conviction) -> None:
        with self.lock:
            self.journal.record(conviction)
            if self.settings.mode != "observe":
                self.banned.add(conviction.domain)
            self.survey()

    def pardon(self, domain: str, *, mistrial: bool = False) -> None:
        with self.lock:
            self.roster.pardon(domain)
            self.banned.discard(domain)
            self.journal.record(Pardoned(domain, mistrial))
            self.fleet.exclude_exactly(self.banned)
            self.survey()
