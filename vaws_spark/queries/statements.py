"""`vaws.sql`: deciding from the parsed statement, before Spark can run it."""

from collections.abc import Mapping
from functools import reduce
from operator import or_
from typing import Any, NoReturn

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.sql_formatter import SQLStringFormatter

from vaws_spark.errors import UnsupportedOperationError
from vaws_spark.queries import columns, jvm, operators, tables
from vaws_spark.queries.frame import VerifiedDataFrame
from vaws_spark.queries.held import Basis

# These move no rows, though a view or table of files may have Spark infer its schema.
_CATALOG_ONLY = """
    AddArchivesCommand AddColumns AddFilesCommand AddJarsCommand ClearCacheCommand$ CreateFunction
    CreateFunctionCommand CreateNamespace CreateTable CreateTempViewUsing CreateView
    CreateViewCommand DescribeColumn DescribeFunction DescribeNamespace DescribeRelation
    DropFunction DropFunctionCommand DropNamespace DropTable DropView RefreshTable RenameTable
    ResetCommand SetCatalogAndNamespace SetCatalogCommand SetCommand SetNamespaceCommand
    SetTableProperties ShowColumns ShowCreateTable ShowFunctions ShowNamespaces
    ShowNamespacesCommand ShowPartitions ShowTableProperties ShowTables ShowViews UncacheTable
"""
_INSERT_FIELDS = {"table", "partitionSpec", "userSpecifiedCols", "query", "overwrite", "byName"}


def run(
    bench: jvm.Workbench, spark: SparkSession, text: str, args: Any, frames: Mapping[str, Any]
) -> DataFrame:
    given = [each for each in frames.values() if isinstance(each, DataFrame)]
    basis = reduce(or_, (VerifiedDataFrame.of(bench, each)._basis for each in given), Basis())
    plain = {k: v._plain if isinstance(v, VerifiedDataFrame) else v for k, v in frames.items()}
    formatter = SQLStringFormatter(spark)
    try:
        text = formatter.format(text, **plain) if frames else text
        statement = jvm.parse(spark, text)
        acting = [operators.short_name(n) for n in bench.nodes(statement) if operators.acts(n)]
        if statement.nodeName() == "PlanWithUnresolvedIdentifier":
            _refuse("a command on a computed name", "Write the name out")
        if not acting:
            return VerifiedDataFrame(bench, spark.sql(text, args), basis)
        if acting[0] in _CATALOG_ONLY.split() and len(acting) == 1 and not frames:
            return jvm.detached(spark.sql(text, args))
        if args:
            _refuse("parameters in a write", "Pass a query as a DataFrame: {name}")
        _Write(bench, spark, basis, statement).run(acting)
        return spark.createDataFrame([], "struct<>")
    finally:
        formatter.clear()


def _refuse(what: str, advice: str = "Use vaws.verify(df).write") -> NoReturn:
    raise UnsupportedOperationError(f"vaws.sql cannot verify {what}, so nothing was run. {advice}.")


class _Write:
    def __init__(
        self, bench: jvm.Workbench, spark: SparkSession, basis: Basis, statement: Any
    ) -> None:
        self._bench, self._spark, self._basis = bench, spark, basis
        self._with = statement if statement.nodeName() == "UnresolvedWith" else None
        self._node = statement.child() if self._with else statement

    def run(self, acting: list[str]) -> None:
        kind = self._node.nodeName()
        if acting != [kind]:
            _refuse(f"a statement with several parts ({', '.join(acting)})", "Run one at a time")
        if kind == "InsertIntoStatement":
            self._insert()
        elif kind in ("CreateTableAsSelect", "ReplaceTableAsSelect"):
            self._create(replacing=kind == "ReplaceTableAsSelect")
        else:
            _refuse(f"the command {kind}", "It verifies queries, INSERT and CREATE TABLE ... AS")

    def _rows(self) -> VerifiedDataFrame:
        query = self._node.query()
        plan = jvm.with_child(self._spark, self._with, query) if self._with else query
        return VerifiedDataFrame(self._bench, self._bench.frame(self._spark, plan), self._basis)

    def _insert(self) -> None:
        node, target = self._node, self._node.table()
        if target.nodeName() != "UnresolvedRelation" or any(
            key[0] != "_" for key in target.options()
        ):
            _refuse("an INSERT with options, or into a computed name")
        if node.partitionSpec().values().mkString("").replace("None", ""):
            _refuse("an INSERT with static partition values", "Select them as columns")
        if extras := self._bench.filled_fields(node) - _INSERT_FIELDS:
            _refuse(f"an INSERT with {min(extras)}")
        name = _quoted(jvm.items(target.multipartIdentifier()))
        rows: Any = self._rows()._settled()
        table = tables.Table.existing(self._bench, self._spark, name)
        if not node.byName():
            rows = columns.by_position(
                rows, jvm.items(node.userSpecifiedCols()) or table.schema().names
            )
        writer = rows.write.mode("overwrite" if node.overwrite() else "append")
        tables.insert(rows, writer._request(table.format), table)

    def _create(self, *, replacing: bool) -> None:
        node, details = self._node, self._node.tableSpec()
        if node.name().nodeName() != "UnresolvedIdentifier":
            _refuse("a table with a computed name")
        if extras := self._bench.filled_fields(details) - {"provider", "location", "external"}:
            _refuse(f"a CREATE TABLE with {min(extras)}")
        transforms = jvm.items(node.partitioning())
        if odd := [each.name() for each in transforms if each.name() != "identity"]:
            _refuse(f"a table laid out by {odd[0]}")
        name = _quoted(jvm.items(node.name().nameParts()))
        partition_by = [".".join(each.references()[0].fieldNames()) for each in transforms]
        rows, find = self._rows(), tables.Table.find
        if replacing and not node.orCreate():
            find = tables.Table.existing
        table = find(self._bench, self._spark, name)
        if replacing and table.format == "delta" and not table.is_shaped_like(rows, partition_by):
            _refuse("replacing a Delta table's columns or partitioning", "Drop the table first")
        mode = "overwrite" if replacing else "ignore" if node.ignoreIfExists() else "error"
        rows.write.saveAsTable(
            name,
            jvm.optional(details.provider()),
            mode,
            partition_by,
            path=jvm.optional(details.location()),
            partitionOverwriteMode="static" if table.format == "delta" else None,
        )


def _quoted(parts: list[str]) -> str:
    return ".".join(map(columns.quoted, parts))
