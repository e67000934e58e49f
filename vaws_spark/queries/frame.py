"""`VerifiedDataFrame`: PySpark builds the plans, and every action goes through a `Query`."""

from collections.abc import Callable, Iterator
from functools import cached_property, wraps
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NoReturn

from pyspark import RDD, StorageLevel
from pyspark.sql import DataFrame, GroupedData, Row
from pyspark.sql.pandas.group_ops import PandasCogroupedOps

from vaws_spark.errors import UnsupportedOperationError, UnverifiableInputError
from vaws_spark.queries import explain, jvm, operators, statistics, surface
from vaws_spark.queries.held import Basis, Held
from vaws_spark.queries.local import local_frame
from vaws_spark.queries.query import Query, replanning
from vaws_spark.replication.callsite import call_site
from vaws_spark.replication.job import Job
from vaws_spark.replication.plan import Plan
from vaws_spark.replication.rdd import VerifiedRDD
from vaws_spark.replication.tolerance import EXACT, Tolerance

if TYPE_CHECKING:
    from vaws_spark.queries.writer import VerifiedWriter

_UNCACHED = StorageLevel(False, False, False, False, 1)


class VerifiedDataFrame(DataFrame):
    """A DataFrame whose every stage runs on two failure domains. Make one with `vaws.verify`."""

    def __new__(cls, *arguments: Any) -> "VerifiedDataFrame":
        return object.__new__(cls)

    def __init__(self, bench: jvm.Workbench, plain: DataFrame, basis: Basis) -> None:
        self._bench, self._plain, self._basis = bench, plain, basis
        self._uncached = plain, basis
        self._cache: Held | None = None
        self._level = _UNCACHED

    @classmethod
    def of(cls, bench: jvm.Workbench, frame: DataFrame) -> "VerifiedDataFrame":
        if isinstance(frame, cls):
            return frame
        _require_batch(frame)
        operators.require_not_run(bench.nodes(jvm.plan_as_given(frame)))
        return cls(bench, frame, Basis())

    @classmethod
    def once(cls, bench: jvm.Workbench, frame: DataFrame) -> "VerifiedDataFrame":
        _require_batch(frame)
        plain, rests_on = (frame._plain, frame._basis) if isinstance(frame, cls) else (frame, None)
        held = Held(bench, plain, call_site(), rests_on, once=True)
        return cls(bench, held.stand_in, held.basis)

    # Actions

    def collect(self) -> list[Row]:
        return list(self._locally(lambda rows: rows.collect()))

    def toPandas(self) -> Any:
        return self._locally(lambda rows: rows.toPandas())

    def toArrow(self) -> Any:
        return self._locally(lambda rows: rows.toArrow())

    def count(self) -> int:
        return int(self.groupBy().count().collect()[0][0])

    def take(self, num: int) -> list[Row]:
        return self.limit(num).collect()

    def tail(self, num: int) -> list[Row]:
        return list(self._wrap(self._bench.tail(self._plain, num)).collect())

    def head(self, n: int | None = None) -> Any:
        return next(iter(self.take(1)), None) if n is None else self.take(n)

    def first(self) -> Any:
        return self.head()

    def isEmpty(self) -> bool:
        return not self.select().take(1)

    def show(self, n: int = 20, truncate: bool | int = True, vertical: bool = False) -> None:
        self._preview(n)._locally(lambda rows: rows.show(n, truncate, vertical))

    def toLocalIterator(self, prefetchPartitions: bool = False) -> Iterator[Row]:
        """The result is sealed on the executors, and comes over one partition at a time."""
        name, sealed = call_site(), self.localCheckpoint()
        job, query = Job(self._bench.engine, name), Query(self._bench, sealed._plain, name)
        stage = replanning(lambda: query.last_stage(job))

        def rows() -> Iterator[Row]:
            step = 2 if prefetchPartitions else 1
            for start in stage.all[::step]:
                with job.settled(stage, partitions := stage.all[start : start + step]):
                    job.release(stage, partitions)
                    local = DataFrame(query.local(stage, partitions), self.sparkSession)
                    stage.drop_blocks(partitions)
                    stage.sink.destination.discard()
                yield from local.collect()

        return rows()

    def foreach(self, f: Callable[[Row], None]) -> None:
        self.rdd.foreach(f)

    def foreachPartition(self, f: Callable[[Any], None]) -> None:
        self.rdd.foreachPartition(f)

    @cached_property
    def rdd(self) -> RDD[Row]:
        """A `VerifiedRDD` of the rows, which are computed and sealed now."""
        job, held = Job(self._bench.engine, call_site()), self._cache or self._hold()
        stage: Any = replanning(lambda: held.stage(job))
        rows = self._bench.reading(self._plain, stage.sink.blocks, "sealed").rdd
        return VerifiedRDD(
            Plan(self._bench.engine, rows, inputs={stage: True}, tolerance=self._basis.tolerance)
        )

    @property
    def write(self) -> "VerifiedWriter":
        from vaws_spark.queries.writer import VerifiedWriter

        return VerifiedWriter(self._settled())

    approxQuantile = statistics.approxQuantile
    corr, cov, crosstab = statistics.corr, statistics.cov, statistics.crosstab

    # Caching

    def persist(self, storageLevel: StorageLevel = StorageLevel.DISK_ONLY) -> "VerifiedDataFrame":
        """Keep the verified blocks, on the executors' disks whatever the level."""
        if not self._cache:
            self._cache, self._level = self._hold(), storageLevel
            self._plain, self._basis = self._cache.stand_in, self._cache.basis
        return self

    def cache(self) -> "VerifiedDataFrame":
        return self.persist()

    def unpersist(self, blocking: bool = False) -> "VerifiedDataFrame":
        if self._cache:
            self._cache.clear(blocking=blocking)
        (self._plain, self._basis), self._cache, self._level = self._uncached, None, _UNCACHED
        return self

    def localCheckpoint(self, eager: bool = True, storageLevel: Any = None) -> "VerifiedDataFrame":
        """A cached copy. The lineage stays, so that a conviction can reopen it."""
        held = self._cache or self._hold()
        if eager:
            job = Job(self._bench.engine, call_site())
            replanning(lambda: held.stage(job))
        return VerifiedDataFrame(self._bench, held.stand_in, held.basis)

    @property
    def is_cached(self) -> bool:  # type: ignore[override]
        return self._cache is not None

    @property
    def storageLevel(self) -> StorageLevel:
        return self._level

    # Description

    def explain(self, extended: bool | str | None = None, mode: str | None = None) -> None:
        """Print the stages, and how each is checked. There is one form, whatever the mode."""
        name, engine = call_site(), self._bench.engine
        job, query = Job(engine, name), Query(self._bench, self._plain, name)
        fragments = replanning(lambda: query.fragments(job, sized=False))
        print(explain.describe(fragments, engine.settings.replicas))

    def transform(self, func: Callable[..., DataFrame], *args: Any, **kwargs: Any) -> DataFrame:
        return VerifiedDataFrame.of(self._bench, func(self, *args, **kwargs))

    @property
    def na(self) -> Any:
        return type(self._plain.na)(self)

    @property
    def stat(self) -> Any:
        return type(self._plain.stat)(self)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "_plain":
            raise AttributeError(name)
        return self._plain.__getattr__(name)

    def __dir__(self) -> list[str]:
        return dir(self._plain)

    def __repr__(self) -> str:
        return f"VerifiedDataFrame[{', '.join(f'{name}: {kind}' for name, kind in self.dtypes)}]"

    def _repr_html_(self) -> str | None:
        """As in plain Spark, a notebook shows rows if spark.sql.repl.eagerEval.enabled is set."""
        setting = self.sparkSession.conf.get
        if str(setting("spark.sql.repl.eagerEval.enabled")).lower() != "true":
            return None
        shown = self._preview(int(str(setting("spark.sql.repl.eagerEval.maxNumRows"))))
        return str(shown._locally(lambda rows: rows._repr_html_()))

    def _ipython_key_completions_(self) -> list[str]:
        return self.columns

    # Helpers

    @property
    def _jdf(self) -> NoReturn:
        raise UnsupportedOperationError(
            "Plain Spark was given a verified DataFrame, which would leave it unverified. Put a "
            "verified one first, as in vaws.verify(plain).join(verified), and write "
            "df.hint('broadcast') for broadcast(df), and a semi join for isin(df)."
        )

    _get_object_id = _jdf  # what Py4J asks of an argument

    def _locally(self, action: Callable[[DataFrame], Any]) -> Any:
        name = call_site()
        job = Job(self._bench.engine, name)
        query = Query(self._bench, self._plain, name, tolerance=self._basis.tolerance)
        _, rows = replanning(lambda: query.result(job))
        with self._bench.driver_only():
            return action(local_frame(self._bench, rows, self.sparkSession))

    def _preview(self, rows: int) -> Any:
        """One more than is shown, so that Spark can say whether there are more."""
        return self.limit(min(max(rows, 0), 2**31 - 2) + 1) if type(rows) is int else self.limit(0)

    def _tolerating(self, tolerance: Tolerance) -> "VerifiedDataFrame":
        return VerifiedDataFrame(self._bench, self._plain, Basis(self._basis.held, tolerance))

    def _settled(self) -> "VerifiedDataFrame":
        """Files are matched exactly, so floats under a tolerance are sealed before a write."""
        return (
            self.localCheckpoint(eager=False)._tolerating(EXACT) if self._basis.tolerance else self
        )

    def _hold(self) -> Held:
        return Held(self._bench, self._plain, call_site(), self._basis)

    def _call(self, method: Any, *arguments: Any, **keywords: Any) -> Any:
        """Call a plain method with the plain forms of the arguments, and verify what it returns."""
        basis = self._basis

        def unwrap(value: Any) -> Any:
            nonlocal basis
            if isinstance(value, DataFrame):
                value = VerifiedDataFrame.of(self._bench, value)
            if not isinstance(value, (VerifiedDataFrame, VerifiedGroups)):
                return value
            basis |= value._basis
            return value._plain

        result = method(*map(unwrap, arguments), **{k: unwrap(v) for k, v in keywords.items()})
        return VerifiedDataFrame(self._bench, self._plain, basis)._wrap(result)

    def _wrap(self, result: Any) -> Any:
        if isinstance(result, DataFrame):
            return VerifiedDataFrame(self._bench, result, self._basis)
        if isinstance(result, (GroupedData, PandasCogroupedOps)):
            return VerifiedGroups(self, result)
        return [*map(self._wrap, result)] if isinstance(result, list) else result


class VerifiedGroups(GroupedData):
    """What `groupBy`, `cube`, `rollup` and `cogroup` return."""

    def __init__(self, frame: VerifiedDataFrame, plain: Any) -> None:
        self._frame, self._plain, self._basis, self._call = frame, plain, frame._basis, frame._call

    def pivot(self, pivot_col: str, values: list[Any] | None = None) -> Any:
        if values is None:
            values = pivot_values(self._frame, pivot_col)
        return self._call(self._plain.pivot, pivot_col, values)

    def __repr__(self) -> str:
        return f"Verified{self._plain!r}"

    @property
    def _jgd(self) -> Any:
        return self._frame._jdf  # which is refused

    _df: Any = _jgd


def pivot_values(frame: VerifiedDataFrame, column: str) -> Any:
    """They stay in the JVM, since Python has no types for some."""
    most = int(str(frame.sparkSession.conf.get("spark.sql.pivotMaxValues")))
    distinct: Any = frame.select(column).distinct().toDF("value").orderBy("value").limit(most + 1)
    values = distinct._locally(frame._bench.first_column)
    if len(values) > most:
        raise UnsupportedOperationError(
            f"The column {column} has more than {most} values to pivot on. Pass the values, or "
            "raise spark.sql.pivotMaxValues."
        )
    return values


def _require_batch(frame: DataFrame) -> None:
    if frame.isStreaming:
        raise UnverifiableInputError(
            "This DataFrame is a stream. Verify its micro-batches with "
            "df.writeStream.foreachBatch(vaws.delta_sink(spark, path))."
        )


def _delegate(owner: type, name: str, *, pins: bool = False) -> None:
    def method(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if pins:
            self._bench.pinned |= self._basis.held
        return self._call(getattr(self._plain, name), *arguments, **keywords)

    if original := getattr(owner, name, None):
        method.__code__ = method.__code__.replace(co_name=name)  # for tracebacks and stage names
        setattr(owner, name, wraps(original)(method))


for _name in surface.LAZY + surface.SUBQUERIES:
    _delegate(VerifiedDataFrame, _name, pins=_name in surface.SUBQUERIES)
for _name in surface.DESCRIPTIONS:
    setattr(VerifiedDataFrame, _name, property(attrgetter(f"_plain.{_name}")))
for _name in surface.GROUPED:
    _delegate(VerifiedGroups, _name)
surface.refuse_the_rest(VerifiedDataFrame, DataFrame)
surface.refuse_the_rest(VerifiedGroups, GroupedData)
