"""The ledger as a graph, with the GraphFrames jar, which Spark fetches from Maven."""

from importlib.metadata import version

from helpers import HOSTILE, cluster_with_jar, history

import vaws_spark as vaws

JAR = f"io.graphframes:graphframes-spark4_2.13:{version('graphframes-py')}"


def test_collusion_groups_are_the_components_of_shared_wrong_answers(tmp_path):
    (ledger := vaws.Ledger(tmp_path / "ledger")).append("app-1", history())
    with cluster_with_jar(JAR, 1, tmp_path, {"spark.sql.shuffle.partitions": 2}) as spark:
        graph = ledger.graph_frame(spark)
        assert graph.vertices.where("verdict = 'convicted'").count() == 5
        assert (
            graph.filterEdges("relationship = 'conflict'").degrees.where("degree = 5").count() == 2
        )
        groups = dict(ledger.collusion_groups(spark).collect())
    assert groups == {HOSTILE: HOSTILE, "b": HOSTILE, "c": "c", "d": "c"}
