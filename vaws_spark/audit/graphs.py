"""A report as a GraphFrame, for questions about a fleet's history."""

from typing import Any

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from vaws_spark.audit.report import Report
from vaws_spark.errors import ConfigurationError

try:
    from graphframes import GraphFrame
except ImportError as error:
    raise ConfigurationError(
        "Graphs need the package's `graphs` extra, pip install '.[graphs]', and a jar."
    ) from error


def graph_frame(spark: SparkSession, report: Report) -> Any:
    """Vertices are domains. Each edge has a `relationship` (see `Report.edges`) and a `count`."""
    vertices = [(row.domain, row.verdict, row.executions, row.disputes) for row in report.executors]
    edges = [(edge.one, edge.other, edge.relationship, edge.count) for edge in report.edges]
    frames = (
        spark.createDataFrame(
            vertices, "id string, verdict string, executions long, disputes long"
        ),
        spark.createDataFrame(edges, "src string, dst string, relationship string, count long"),
    )
    try:
        return GraphFrame(*frames)
    except Exception as error:
        if "ClassNotFoundException" not in str(error):
            raise
        raise ConfigurationError(
            "The session lacks the GraphFrames jar. Add io.graphframes:graphframes-spark4_2.13 "
            "to spark.jars.packages, in the version of graphframes-py."
        ) from error


def collusion_groups(graph: Any) -> DataFrame:
    """The connected components of "same wrong answer", each named after its first member."""
    plots = graph.filterEdges("relationship = 'same wrong answer'").dropIsolatedVertices()
    components: DataFrame = plots.connectedComponents(algorithm="graphx")
    names = components.groupBy("component").agg(F.min("id").alias("group"))
    return components.join(names, "component").select("id", "group")
