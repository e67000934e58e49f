"""Which sets of a block's relations may be joined with which."""

from typing import Any

import networkx as nx
import numpy as np

from vaws_spark.sites.planning.blocks import members
from vaws_spark.sites.planning.sizes import Masks, Sizes


class Joins:
    def __init__(self, sizes: Sizes, *, crosses_freely: bool) -> None:
        """Otherwise there is a cross product only between relations that nothing connects."""
        block = sizes.block
        self._outer = [(1 << n, r) for n, r in enumerate(block.relations) if r.kind != "INNER"]
        graph: Any = nx.empty_graph(len(block.relations))
        for bond in sizes.bonds:
            nx.add_path(graph, members(bond))
        self._neighbours = np.full(len(block.relations), block.everything)
        for component in () if crosses_freely else nx.connected_components(graph):
            for number in component:
                self._neighbours[number] -= sum(1 << other for other in component)
                for bond in sizes.bonds:
                    self._neighbours[number] |= bond if bond >> number & 1 else 0

    def between(self, lefts: Masks, rights: Masks) -> tuple[Any, Any]:
        """The places of all pairs that may be joined in this order."""
        has = lefts[:, None] >> np.arange(len(self._neighbours)) & 1
        near = np.bitwise_or.reduce(has * self._neighbours, axis=1)
        first, second = np.nonzero(lefts[:, None] & rights == 0)
        left, right = lefts[first], rights[second]
        both, is_allowed = left | right, near[first] & right != 0
        for own, relation in self._outer:
            after, span = relation.after, relation.after | own
            is_allowed &= (left != own) & ((right != own) | (left & after == after))
            if relation.is_barrier:
                is_allowed &= (both & span == 0) | (both & ~after == 0) | (both & span == span)
                is_allowed &= (right != own) | (left == after)
        return first[is_allowed], second[is_allowed]

    def is_outer(self, rights: Masks) -> Any:
        return np.isin(rights, [own for own, _ in self._outer])
