"""Executors, the failure domains they belong to, and Spark's exclude list."""

import logging
import pkgutil
from collections import Counter
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from typing import NamedTuple

from vaws_spark.cluster.bridge import Bridge
from vaws_spark.errors import ConfigurationError

logger = logging.getLogger("vaws_spark")

DRIVER = "driver"


class Executor(NamedTuple):
    id: str
    host: str
    domain: str


class Fleet:
    def __init__(self, bridge: Bridge, failure_domain: str | None) -> None:
        master = bridge.sc.master
        self.is_local = is_local(master)
        self.failure_domain = "executor" if self.is_local else _choose(failure_domain, master)
        self.known: dict[str, Executor] = {}  # past and present
        self.slots: dict[str, int] = {}  # of each live executor; none if Spark will not use it
        self.excluded: set[str] = set()
        self._scheduler = bridge.scheduler
        self._machine_of = _mapping(self.failure_domain)
        self._exclusions = bridge.scheduler.exclusions()
        self.has_exclude_list = self._exclusions.enabled()
        self._excluded_hosts: set[str] = set()
        self.unmapped: set[str] = set()
        self._has_advised = False

    def refresh(self) -> None:
        slots = {}
        for entry in filter(None, self._scheduler.executors().split(";")):
            executor, host, count = entry.split(" ")
            if executor in self.known or self._admit(executor, host):
                slots[executor] = int(count)
        self.slots = slots

    def slots_by_domain(self) -> Counter[str]:
        slots: Counter[str] = Counter()
        for executor, count in self.slots.items():
            slots[self.known[executor].domain] += count
        return slots

    def domains_named(self, names: Set[str]) -> frozenset[str]:
        """The domains with one of these names, or with a host of one of these names."""
        return frozenset(e.domain for e in self.known.values() if names & {e.host, e.domain})

    def exclude_exactly(self, domains: Set[str]) -> None:
        """Put the executors of these domains on Spark's exclude list, and take our others off."""
        executors = {e for e in self.excluded.union(self.slots) if self.known[e].domain in domains}
        # A mapped name may be a pod's address, which an honest machine's pod can have next.
        hosts = set(domains) if self.failure_domain == "host" else set()
        if self.has_exclude_list:
            for host in hosts ^ self._excluded_hosts:
                self._exclusions.setHost(host, host in hosts)
            for changed in executors ^ self.excluded:
                self._exclusions.setExecutor(
                    changed, self.known[changed].host, changed in executors
                )
        elif executors and not self._has_advised:
            self._has_advised = True
            logger.warning(
                "Only verified jobs avoid convicted executors. Start the session with "
                "spark.excludeOnFailure.enabled=true to keep plain jobs off them too."
            )
        self.excluded, self._excluded_hosts = executors, hosts

    @contextmanager
    def briefly_excluded(self, executor: str) -> Iterator[None]:
        host = self.known[executor].host
        self._exclusions.setExecutor(executor, host, True)
        try:
            yield
        finally:
            self._exclusions.setExecutor(executor, host, executor in self.excluded)

    def _admit(self, executor: str, host: str) -> bool:
        domain = executor if self.failure_domain == "executor" else self._machine_of(host)
        if domain:
            self.known[executor] = Executor(executor, host, domain)
        elif host not in self.unmapped:
            self.unmapped.add(host)
            logger.warning(
                "spark.vaws.failureDomain names no machine for %s, so it gets no verified work.",
                host,
            )
        return bool(domain)


def is_local(master: str) -> bool:
    """Whether tasks run within the driver's own JVM."""
    return master == "local" or master.startswith("local[")


def _choose(failure_domain: str | None, master: str) -> str:
    if master.startswith("k8s://") and failure_domain in (None, "host", "executor"):
        raise ConfigurationError(
            "On Kubernetes a host is a pod, and two pods can share a machine. Set "
            "spark.vaws.failureDomain to module:function, a function from pod address to node."
        )
    return failure_domain or ("executor" if master.startswith("local-cluster") else "host")


def _mapping(failure_domain: str) -> Callable[[str], str | None]:
    if failure_domain in ("host", "executor"):
        return str
    if "=" in failure_domain:
        return dict(pair.split("=") for pair in "".join(failure_domain.split()).split(",")).get
    try:
        function: Callable[[str], str | None] = pkgutil.resolve_name(failure_domain)
    except (ImportError, AttributeError, ValueError) as error:
        raise ConfigurationError(
            f"spark.vaws.failureDomain names {failure_domain}, which cannot be imported: {error}"
        ) from error
    return function
