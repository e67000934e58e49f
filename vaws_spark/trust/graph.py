"""The Integrity Attestation Graph."""

from collections.abc import Iterable
from itertools import product

import networkx as nx


class AttestationGraph:
    """Who has agreed with whom, and who has contradicted whom.

    The paper's graph is complete, with weight 1 until a conflict sets it to 0. Here only couples
    that have met have an edge.
    """

    def __init__(self) -> None:
        self.agreements: nx.Graph[str] = nx.Graph()
        self.conflicts: nx.Graph[str] = nx.Graph()

    def have_met(self, one: str, other: str) -> bool:
        return self.agreements.has_edge(one, other)

    def attest(self, primary: str, witnesses: Iterable[str]) -> None:
        _count(self.agreements, product([primary], witnesses))

    def contradict(self, dissenters: Iterable[str], backers: Iterable[str]) -> None:
        _count(self.conflicts, product(dissenters, backers))

    def forget_conflicts(self, domain: str) -> None:
        self.conflicts.remove_nodes_from([domain])

    def merged(self) -> "nx.Graph[str]":
        """A copy whose edges have `agreements`, `conflicts` and the paper's `weight`."""
        merged: nx.Graph[str] = nx.Graph()
        merged.add_edges_from([*self.agreements.edges, *self.conflicts.edges])
        for one, other, data in merged.edges(data=True):
            for name, graph in ("agreements", self.agreements), ("conflicts", self.conflicts):
                data[name] = graph[one][other]["count"] if graph.has_edge(one, other) else 0
            data["weight"] = int(not data["conflicts"])
        return merged


def _count(graph: "nx.Graph[str]", couples: Iterable[tuple[str, str]]) -> None:
    for one, other in couples:
        if graph.has_edge(one, other):
            graph[one][other]["count"] += 1
        else:
            graph.add_edge(one, other, count=1)
