"""A site's Spark: it reads the site's tables, and runs fragments."""

import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, cast

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema
from sqlglot import exp

from vaws_spark import api
from vaws_spark.cluster.bridge import hadoop_settings
from vaws_spark.cluster.fleet import is_local
from vaws_spark.errors import ClusterError, ConfigurationError, QueryError
from vaws_spark.queries.columns import quoted
from vaws_spark.queries.delta_reads import read_files
from vaws_spark.queries.frame import VerifiedDataFrame
from vaws_spark.sites import dialect
from vaws_spark.sites.catalogue import Catalogue
from vaws_spark.sites.messages import Fragment
from vaws_spark.storage.delta import DeltaLog
from vaws_spark.storage.places import Storage

# All sites must read a query alike, and none may reach past its tables.
_SETTINGS = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.caseSensitive": "false",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.runSQLOnFiles": "false",
    "spark.sql.variable.substitute": "false",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
}


class Engine:
    def __init__(self, spark: SparkSession, catalogue: Catalogue, site: str) -> None:
        if spark.version.startswith("3."):
            raise ClusterError(f"A site needs Spark 4, and this is {spark.version}.")
        self._spark, self._catalogue, self._site = spark.newSession(), catalogue, site
        for key, value in _SETTINGS.items():
            self._spark.conf.set(key, value)
        self._has_cluster = not is_local(str(spark.sparkContext.master))
        for name, table in catalogue.tables.items():  # so that a mistake shows at once
            if site in table.replicas:
                self._table(name, self.held_columns(name))

    @property
    def verifies(self) -> bool:
        return self._has_cluster and api.controller(self._spark).settings.mode != "off"

    def held_columns(self, table: str) -> list[str]:
        """A replica need not have the columns that its site may not see."""
        rules, objections = self._catalogue.rules, self._catalogue.objections
        columns = self._catalogue.tables[table].columns
        return [name for name in columns if not objections(rules(table, [name]), self._site)]

    @contextmanager
    def result(
        self, fragment: Fragment, text: str, inputs: Mapping[str, tuple[Path, Any]], query: str
    ) -> Iterator[DataFrame]:
        """`inputs` are Parquet files with their Arrow schemas. Run any action within the block."""
        self._spark.sparkContext.setJobGroup(query, f"fragment {fragment.name}", True)
        frames = {name: self._table(name, columns) for name, columns in fragment.reads.items()}
        for name, (path, schema) in inputs.items():
            frames[name] = self._spark.read.schema(from_arrow_schema(schema, True)).parquet(
                f"file:{path}"
            )
        views = {name: f"v{uuid.uuid4().hex}" for name in frames}
        try:
            with self._as_query_errors():
                for name, view in views.items():
                    frames[name].createTempView(view)
                names = ", ".join(f"{quoted(n)} AS (SELECT * FROM {v})" for n, v in views.items())
                rows = self._spark.sql(f"WITH {names}, {text}")
                yield api.verify(rows) if self._has_cluster else rows
        finally:
            for view in views.values():
                self._spark.catalog.dropTempView(view)

    def cancel(self, query: str) -> None:
        context: Any = self._spark.sparkContext
        context._jsc.sc().cancelJobGroupAndFutureJobs(query)

    def names_of(self, query: exp.Select) -> list[str]:
        """The answer's column names. Spark analyses the query, on tables that have no rows."""
        empties = []
        for name in {table.name.lower() for table in query.find_all(exp.Table)}:
            columns = self._catalogue.tables[name].columns.items()
            nulls = ", ".join(f"CAST(NULL AS {c.type}) AS {quoted(n)}" for n, c in columns)
            empties.append(f"{quoted(name)} AS (SELECT {nulls})")
        with self._as_query_errors():
            return self._spark.sql(f"WITH {', '.join(empties)} {dialect.sql(query)}").columns

    def type_of(self, text: str) -> str:
        with self._as_query_errors():
            return self._spark.sql(text).schema[0].dataType.simpleString()

    def _table(self, name: str, columns: list[str]) -> DataFrame:
        table, key = self._catalogue.tables[name], f"tables.{name}"
        try:
            rows = read_table(self._spark, self._catalogue.home, table.replicas[self._site])
        except PySparkException as error:
            cause = str(error).splitlines()[0]
            raise ConfigurationError(f"{key}.replicas.{self._site}: {cause}") from None
        found = {name.lower(): kind for name, kind in rows.dtypes}
        for column in columns:
            if (kind := found.get(column.lower())) != table.columns[column].type:
                fact = f"has it as {kind}" if kind else "has no such column"
                raise ConfigurationError(
                    f"{key}.columns.{column}: the replica at {self._site} {fact}."
                )
        return rows.select(*map(quoted, columns))

    @contextmanager
    def _as_query_errors(self) -> Iterator[None]:
        try:
            yield
        except (PySparkException, Py4JError) as error:
            cause = str(getattr(error, "java_exception", error)).strip().splitlines()[0]
            raise QueryError(f"Spark at {self._site} says: {cause}") from None


def read_table(spark: SparkSession, home: Path, path: str) -> DataFrame:
    """Parquet, or Delta, such as a window table's events. The log is read on the driver."""
    location = path if "://" in path else str(home / Path(path).expanduser())
    place = Storage(partial(hadoop_settings, spark)).at(location)
    if not (place / "_delta_log").exists():
        return spark.read.parquet(place.for_hadoop)
    (log := DeltaLog(place)).require_plain_files()
    rows = read_files(api.controller(spark).workbench, spark, log, place.for_hadoop, log.files())
    return cast(VerifiedDataFrame, rows)._plain
