"""Planning a whole query: its subqueries, its joins, and the delivery of its answer."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime, timezone

import numpy as np
from sqlglot import exp

from vaws_spark.errors import PolicyError, SiteDownError
from vaws_spark.sites import dialect
from vaws_spark.sites.catalogue import Catalogue
from vaws_spark.sites.planning import drawing
from vaws_spark.sites.planning.binding import bind
from vaws_spark.sites.planning.blocks import Block
from vaws_spark.sites.planning.costs import Costs, Planner
from vaws_spark.sites.planning.search import Options, Search
from vaws_spark.sites.planning.sizes import Sizes
from vaws_spark.sites.planning.steps import Step


@dataclass(frozen=True, repr=False)
class Plan:
    """It prints as a drawing, with what each site gets to see."""

    root: Step  # which is at the site that gets the answer
    is_exact: bool
    planner: Planner
    query: exp.Select
    catalogue: Catalogue

    @property
    def cost(self) -> float:
        """The estimated seconds or, from the paper's planner, its own cost."""
        return self.root.cost

    def __repr__(self) -> str:
        method = "the cheapest of all" if self.is_exact else "found by iterative search"
        price = f"{self.cost * 1000:,.0f} ms"
        price = f"the paper's cost is {price}" if self.planner == "paper" else f"about {price}"
        heading = f"Plan for {self.root.site}: {price}, {method}."
        return "\n\n".join(
            [heading, drawing.tree(self.root), drawing.views(self.root, self.catalogue)]
        )


def plan(
    catalogue: Catalogue,
    text: str,
    site: str,
    *,
    planner: Planner = "latency",
    now: datetime | None = None,
    down: Collection[str] = (),
) -> Plan:
    """`site` gets the answer. The sites that are `down` take no part."""
    query = dialect.parse(text)
    costs = Costs.of(catalogue, planner)
    block = bind(query, catalogue, now or datetime.now(timezone.utc), infers=not costs.is_paper)
    # If it may, then all else can be shipped to it too.
    rules = block.rules(block.everything, catalogue)
    catalogue.require_lawful(rules, site, f"No plan is lawful, as the answer cannot go to {site}")
    sizes = Sizes(block, catalogue, groups_early=not costs.is_paper)
    planning, home = _Planning(catalogue, costs, down), costs.sites.index(site)

    def delivered(origin: int, step: Step) -> Step:
        rows, size = sizes.result
        cost = step.cost + costs.delay[origin, home] + size * costs.per_byte[origin, home]
        shipped = Step("ship", site, block, step.mask, float(cost), rows, (step,), size)
        return step if origin == home else shipped

    answers = [delivered(n, step) for n, step in enumerate(planning.finish(sizes)) if step]
    best = min(answers, key=lambda step: step.cost)
    return Plan(best, planning.is_exact, planner, query, catalogue)


@dataclass
class _Planning:
    catalogue: Catalogue
    costs: Costs
    down: Collection[str]
    is_exact: bool = field(default=True, init=False)

    def finish(self, sizes: Sizes) -> Options:
        block, numbers = sizes.block, range(len(sizes.block.relations))
        is_lawful = np.array([self._lawful_sites(block, number) for number in numbers])
        search = Search(sizes, self.costs, is_lawful)
        joined = search.run([self._read(sizes, number, is_lawful[number]) for number in numbers])
        self.is_exact &= search.is_exact
        rows = sizes.result[0]
        return [
            s and Step("finish", s.site, block, s.mask, s.cost + s.rows * per_row, rows, (s,))
            for s, per_row in zip(joined, self.costs.per_row.tolist(), strict=True)
        ]

    def _lawful_sites(self, block: Block, number: int) -> list[bool]:
        rules = block.rules(1 << number, self.catalogue)
        return [
            site not in self.down and not self.catalogue.objections(rules, site)
            for site in self.costs.sites
        ]

    def _read(self, sizes: Sizes, number: int, is_lawful: list[bool]) -> Options:
        block, relation, mask = sizes.block, sizes.block.relations[number], 1 << number
        inputs: list[tuple[Step, ...] | None]
        if isinstance(table := relation.source, Block):
            inputs = [(step,) if step else None for step in self.finish(sizes.inner[relation])]
        else:
            replicas = self.catalogue.tables[table].replicas
            usable = [
                s in replicas and ok for s, ok in zip(self.costs.sites, is_lawful, strict=True)
            ]
            inputs = [() if each else None for each in usable]
            if not any(usable):
                raise self._no_replica(table, block, mask)
        rows, options = float(sizes.of(np.array([mask])).rows[0]), Options()
        for site, per_row, below in zip(self.costs.sites, self.costs.per_row, inputs, strict=True):
            cost = float(sum(step.cost for step in below or ()) + sizes.stored[number] * per_row)
            options.append(
                None if below is None else Step("read", site, block, mask, cost, rows, below)
            )
        return options

    def _no_replica(self, table: str, block: Block, mask: int) -> Exception:
        rules, replicas = block.rules(mask, self.catalogue), self.catalogue.tables[table].replicas
        objections = {site: self.catalogue.objections(rules, site) for site in replicas}
        if lost := [site for site in replicas if not objections[site]]:
            return SiteDownError(
                f"{' and '.join(lost)} cannot be reached, and no other site can supply {table}."
            )
        reasons = "; ".join(reason for each in objections.values() for reason in each)
        return PolicyError(f"No plan is lawful, as no replica of {table} may be read: {reasons}.")
