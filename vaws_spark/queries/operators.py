"""Which sources and physical operators a task can be trusted to repeat from its input alone."""

from collections.abc import Iterable

from vaws_spark.errors import UnsupportedOperationError, UnverifiableInputError

_SPARK = "org.apache.spark.sql.execution."

_SAFE_NAMES = """
    EmptyRelation ExternalRDDScan FileSourceScan LocalTableScan OneRowRelation RDDScan Range
    Coalesce ColumnarToRow Expand Filter Generate Project Sample Sort Union SubqueryBroadcast
    CollectLimit CollectTail GlobalLimit LocalLimit TakeOrderedAndProject
    aggregate.HashAggregate aggregate.ObjectHashAggregate aggregate.SortAggregate
    aggregate.MergingSessions aggregate.UpdatingSessions window.Window window.WindowGroupLimit
    joins.BroadcastHashJoin joins.BroadcastNestedLoopJoin joins.CartesianProduct
    joins.ShuffledHashJoin joins.SortMergeJoin
    AppendColumns AppendColumnsWithObject CoGroup DeserializeToObject MapElements MapGroups
    MapPartitions SerializeFromObject
    python.BatchEvalPython python.ArrowEvalPython python.BatchEvalPythonUDTF
    python.ArrowEvalPythonUDTF python.MapInPandas python.MapInArrow python.PythonMapInArrow
    python.AggregateInPandas python.ArrowAggregatePython python.WindowInPandas
    python.ArrowWindowPython python.FlatMapGroupsInPandas python.FlatMapGroupsInArrow
    python.FlatMapCoGroupsInPandas python.FlatMapCoGroupsInArrow
"""
_SAFE = {f"{_SPARK}{name}Exec" for name in _SAFE_NAMES.split()}

# What a stream may do before its sink. Its sources replay a batch by contract.
_NARROW = {"ColumnarToRow", "Expand", "Filter", "Generate", "Project", "Union"}
_NARROW |= {"FileSourceScan", "LocalTableScan", "MicroBatchScan", "RDDScan", "EventTimeWatermark"}
_NARROW |= {"BatchEvalPython", "ArrowEvalPython", "MapInPandas", "MapInArrow", "PythonMapInArrow"}

_ONCE = "To take it on trust, pass that part of the query to vaws.once(...)."
_REASONS = {
    "AttachDistributedSequence": "it counts rows in a job of its own",
    "BatchScan": "its source promises no snapshot",
    "CollectMetrics": "observed metrics would be one executor's word",
    "HiveTableScan": "Hive's readers promise no snapshot",
    "RowDataSourceScan": "a database or a custom source can change between replicas",
    "UnionLoop": "a recursive query runs jobs of its own",
}
# The driver made these lists of files, or `java/sql/Sources.java` has it make them again.
_FILE_LISTS = {"DeltaLogFileIndex", "MetadataLogFileIndex"}
_FILE_LISTS |= {"CatalogFileIndex", "InMemoryFileIndex", "TahoeLogFileIndex"}
_ALREADY_RUN = {
    "Call",
    "CommandResult",
    "MultiResult",
    "CompoundBody",
    "ExecuteImmediateQuery",
    "UnresolvedExecuteImmediate",
}


def short_name(operator: str) -> str:
    return operator.rpartition(".")[2].removesuffix("Exec")


def require_safe(operators: Iterable[str]) -> None:
    for operator in operators:
        if operator not in _SAFE:
            name = short_name(operator)
            reason = _REASONS.get(name, "it is not known to be repeatable")
            error = UnverifiableInputError if "Scan" in name else UnsupportedOperationError
            raise error(f"The operator {name} cannot be verified: {reason}. {_ONCE}")


def require_known_file_lists(classes: Iterable[str]) -> None:
    for name in map(short_name, classes):
        if name not in _FILE_LISTS:
            raise UnverifiableInputError(
                f"The source {name} cannot be verified: executors may have listed its files. "
                + _ONCE
            )


def acts(node: str) -> bool:
    """Whether Spark runs this node of a logical plan as soon as it is analysed."""
    return node.startswith("!") or node.endswith("Statement") or short_name(node) in _ALREADY_RUN


def require_not_run(nodes: Iterable[str]) -> None:
    if any(map(acts, nodes)):
        raise UnsupportedOperationError(
            "This DataFrame is the result of a command, which Spark has already run, unverified. "
            "Pass the statement to vaws.sql(spark, text), which verifies or refuses it first."
        )


def require_narrow_stream(operators: Iterable[str]) -> None:
    for name in map(short_name, operators):
        if name == "misreported":
            raise UnverifiableInputError(
                "The files of this micro-batch are not as Spark listed them. Restart the query."
            )
        if name == "DeltaSnapshot":
            raise UnverifiableInputError(
                "Executors list the first snapshot of a Delta stream, unverified. Set the option "
                "startingVersion, so that the driver reads each commit."
            )
        if name not in _NARROW:
            raise UnverifiableInputError(
                f"The stream has the operator {name} before its sink, where Spark runs it "
                "unverified. Move joins and aggregations into the sink's `transform`."
            )
