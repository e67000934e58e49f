"""Vertex covers of a graph given as a symmetric sparse matrix."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.sparse.csgraph import maximum_bipartite_matching

Mask = NDArray[np.bool_]


def cover_within(edges: Any, budget: int) -> Mask | None:
    """Return a cover of at most `budget` nodes, or None if there is none.

    The minimum cover of the bipartite double of a graph is an optimal fractional cover of it. The
    nodes it takes whole are in some minimum cover, and only those it takes by half are in doubt
    (the Nemhauser-Trotter theorem).
    """
    partner = maximum_bipartite_matching(edges, perm_type="column")
    if (partner >= 0).sum() > 2 * budget:
        return None
    left, right = _konig_cover(edges, partner)
    cover, doubtful = left | right, left ^ right
    if cover.sum() > budget and doubtful.any():
        cover[doubtful] = _minimum_cover(edges[doubtful][:, doubtful])
    return cover if cover.sum() <= budget else None


def _konig_cover(edges: Any, partner: Any) -> tuple[Mask, Mask]:
    """Follow alternating paths from the unmatched rows."""
    reached = partner < 0
    while True:
        columns = edges @ reached > 0
        further = reached | columns[partner]
        if (further == reached).all():
            return ~reached, columns
        reached = further


def _minimum_cover(edges: Any) -> Mask:
    ends = sparse.triu(edges).nonzero()
    rows, ones = np.tile(np.arange(len(ends[0])), 2), np.ones(edges.shape[0])
    incidence = sparse.csr_array(
        (np.ones(len(rows)), (rows, np.concatenate(ends))), shape=(len(ends[0]), len(ones))
    )
    solution = milp(
        ones,
        integrality=ones,
        bounds=Bounds(0, 1),
        constraints=LinearConstraint(incidence, lb=1),
        options={"mip_rel_gap": 0},
    )
    return np.asarray(solution.x > 0.5)
