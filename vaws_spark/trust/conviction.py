"""Algorithm 1 of the VAWS paper, on the sparse graph of conflicts."""

from typing import Any

import networkx as nx


def find_faulty(conflicts: "nx.Graph[str]", max_faulty: int) -> set[str]:
    """Return the nodes that fit in no consistent clique of all but `max_faulty` nodes.

    The paper lists the maximal cliques of the attestation graph, of which 20 disjoint conflicts
    already make 2^20. What such a clique leaves out is a vertex cover of the conflicts, so a node
    is faulty when its neighbours and a minimum cover of the rest exceed `max_faulty`. Degrees and
    matchings decide nearly every node; the rest take an integer program, exponential at worst.

    >>> sorted(find_faulty(nx.Graph([("a", "liar"), ("b", "liar")]), max_faulty=1))
    ['liar']
    """
    degrees = dict(conflicts.degree)
    faulty: set[str] = set()
    while obvious := [
        node for node, degree in degrees.items() if degree > max_faulty - len(faulty)
    ]:
        faulty.update(obvious)
        for node in obvious:
            del degrees[node]
        for node in obvious:
            for neighbour in conflicts[node].keys() & degrees.keys():
                degrees[neighbour] -= 1
    budget = max_faulty - len(faulty)
    suspects = [node for node, degree in degrees.items() if degree]
    if budget < 0 or (subtle := _in_every_cover(conflicts, suspects, budget)) is None:
        return set(conflicts)
    return faulty | subtle


def _in_every_cover(conflicts: "nx.Graph[str]", nodes: list[str], budget: int) -> set[str] | None:
    """The nodes that every cover within the budget includes, or None if there is no such cover."""
    if len(nodes) <= budget:
        return set()
    from vaws_spark.trust.covers import cover_within  # SciPy is slow to import, and seldom needed

    edges: Any = nx.to_scipy_sparse_array(conflicts, nodes, weight=None, format="csr")
    cover = cover_within(edges, budget)
    if cover is None:
        return None
    forced = set()
    cleared = ~cover
    for index, node in enumerate(nodes):
        if cleared[index]:
            continue
        # A cover without this node has all its neighbours.
        neighbours = edges.indices[edges.indptr[index] : edges.indptr[index + 1]]
        if cover.sum() - 1 + (~cover[neighbours]).sum() <= budget:
            continue
        rest = cover | ~cover
        rest[neighbours] = False
        other = cover_within(edges[rest][:, rest], budget - len(neighbours))
        if other is None:
            forced.add(node)
        else:
            cleared[rest] |= ~other
    return forced
