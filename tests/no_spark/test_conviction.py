import random
from itertools import combinations

import networkx as nx
from hypothesis import given, settings
from hypothesis import strategies as st

from vaws_spark.trust.conviction import find_faulty


def by_clique_search(conflicts, max_faulty):
    cliques = nx.find_cliques(nx.complement(conflicts))
    large = [clique for clique in cliques if len(clique) >= len(conflicts) - max_faulty]
    return set(conflicts).difference(*large)


@st.composite
def conflict_graphs(draw):
    graph = nx.empty_graph(draw(st.integers(2, 11)))
    graph.add_edges_from(draw(st.sets(st.sampled_from(list(combinations(graph, 2))))))
    return graph


@settings(max_examples=400)
@given(conflict_graphs(), st.data())
def test_conviction_agrees_with_brute_force_clique_search(conflicts, data):
    max_faulty = data.draw(st.integers(0, len(conflicts) - 1))
    assert find_faulty(conflicts, max_faulty) == by_clique_search(conflicts, max_faulty)


def test_conviction_agrees_with_clique_search_where_liars_are_planted():
    for seed in range(150):
        dice = random.Random(seed)
        conflicts = nx.empty_graph(15)
        for _ in range(dice.randint(5, 40)):
            liar, other = dice.randrange(7), dice.randrange(15)
            if liar != other:
                conflicts.add_edge(liar, other)
        faulty = find_faulty(conflicts, 7)
        assert faulty == by_clique_search(conflicts, 7)
        assert faulty <= set(range(7))


def test_the_papers_figure_3_convicts_m3_and_m5():
    consistent = nx.Graph([("M1", "M2"), ("M2", "M4"), ("M1", "M4"), ("M3", "M5")])
    assert find_faulty(nx.complement(consistent), max_faulty=2) == {"M3", "M5"}


def test_disjoint_conflicts_convict_nobody_however_many_cliques_they_make():
    conflicts = nx.Graph([(2 * i, 2 * i + 1) for i in range(499)])
    assert find_faulty(conflicts, max_faulty=499) == set()
