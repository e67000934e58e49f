"""What work and shipping cost: in seconds, or as QueryGuard reckons it."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from vaws_spark.errors import ConfigurationError
from vaws_spark.sites.catalogue import MEGABIT, Catalogue
from vaws_spark.sites.planning.sizes import Floats

Planner = Literal["latency", "paper"]

HANDLING_SECONDS = 0.010  # for a site to start on what it has received


@dataclass(frozen=True)
class Costs:
    sites: list[str]
    per_row: Floats  # at each site
    delay: Floats  # from each site to each other
    per_byte: Floats
    intake: (
        Floats  # the part of that which a site's own connection takes, for all its inputs in turn
    )
    handling: float
    is_paper: bool

    @classmethod
    def of(cls, catalogue: Catalogue, planner: Planner) -> "Costs":
        """The paper has no fixed delay, and weighs each byte by the arctangent of the distance."""
        if planner not in ("latency", "paper"):
            raise ConfigurationError(f"The planner is {planner!r}, but must be latency or paper.")
        sites, is_paper = list(catalogue.sites), planner == "paper"
        delay, per_byte = np.zeros((2, len(sites), len(sites)))
        for a, b in zip(*np.triu_indices(len(sites), 1), strict=True):
            route = catalogue.route(sites[a], sites[b])
            weight = math.atan(max(1, route.miles or math.inf)) * 2 / math.pi if is_paper else 1
            delay[a, b] = delay[b, a] = 0 if is_paper else route.seconds
            per_byte[a, b] = per_byte[b, a] = weight * route.seconds_per_byte
        per_row = np.array([1 / site.rows_per_second for site in catalogue.sites.values()])
        fastest = np.where(per_byte > 0, per_byte, 1).min(axis=0)
        own = [1 / (s.mbps * MEGABIT) if s.mbps else 1 for s in catalogue.sites.values()]
        handling = 0 if is_paper else HANDLING_SECONDS
        return cls(sites, per_row, delay, per_byte, np.minimum(fastest, own), handling, is_paper)

    def both(self, first: Any, second: Any) -> Any:
        """The two inputs of a join are awaited at the same time. The paper adds them up."""
        return first + second if self.is_paper else np.maximum(first, second)

    def shipping(self, size: Floats, site: int) -> Floats:
        """Of each size, between this site and each of the sites."""
        fixed = np.where(np.arange(len(self.sites)) == site, 0, self.delay[site] + self.handling)
        return np.asarray(size[:, None] * self.per_byte[site] + fixed)
