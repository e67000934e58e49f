"""A plan is a tree of these."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from vaws_spark.sites.planning.blocks import Block
from vaws_spark.sites.planning.sizes import Sieve


@dataclass(frozen=True, eq=False)
class Step:
    """
    read
        One relation, filtered and projected. A subquery's plan is its input.
    join
        Its two inputs, which are at its site. An outer join's own relation is the second.
    ship
        Its input, to this site: as partial aggregates if `is_grouped`, and with a `sieve`, only
        the rows that pass a Bloom filter made from the other input of the join above.
    finish
        The block's grouping, ordering and select list.
    """

    kind: Literal["read", "join", "ship", "finish"]
    site: str
    block: Block
    mask: int
    cost: float  # of all up to here
    rows: float
    inputs: tuple["Step", ...] = ()
    bytes: float = 0
    is_grouped: bool = False
    sieve: Sieve | None = None

    def walk(self) -> Iterator["Step"]:
        yield self
        for each in self.inputs:
            yield from each.walk()
