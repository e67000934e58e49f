"""Fitting a DataFrame's columns to those of a table."""

from collections import Counter
from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import (
    ArrayType,
    AtomicType,
    BinaryType,
    DataType,
    MapType,
    NullType,
    StructField,
    StructType,
)

from vaws_spark.errors import UnsupportedOperationError, WriteError

# Column metadata that asks something of a writer.
_DEMANDS = {
    "__CHAR_VARCHAR_TYPE_STRING": "a length limit",
    "delta.generationExpression": "a generated value",
    "delta.identity.start": "an identity",
    "delta.invariants": "an invariant",
}


def column(name: str) -> Column:
    """The column of this very name, dots and all."""
    return F.col(quoted(name))


def quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def require_distinct(frame: DataFrame) -> None:
    counts = Counter(name.lower() for name in frame.columns)
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise WriteError(f"The column {repeated[0]} appears twice. Rename one before writing.")


def partition_columns(schema: StructType, names: Sequence[str]) -> list[str]:
    """These names, as the schema spells them."""
    fields = {field.name.lower(): field for field in schema}
    for name in names:
        if not (field := fields.get(name.lower())):
            raise WriteError(f"Cannot partition by {name}. The columns are {schema.names}.")
        kind = field.dataType
        if not isinstance(kind, AtomicType) or kind.typeName() in (
            BinaryType.typeName(),
            "variant",
        ):
            raise WriteError(f"Cannot partition by {name}, which is {kind.simpleString()}.")
    if len({name.lower() for name in names}) < len(names) or len(names) >= len(schema):
        raise WriteError("Partition columns must be distinct, and leave one column for the files.")
    return [fields[name.lower()].name for name in names]


def by_position(frame: DataFrame, names: Sequence[str]) -> DataFrame:
    if len(frame.columns) != len(names):
        raise WriteError(
            f"The insert has {len(frame.columns)} columns, {frame.columns}, but needs "
            f"{len(names)}, {list(names)}."
        )
    return frame.toDF(*names)


def fitted(frame: DataFrame, table: StructType, *, casts: bool) -> DataFrame:
    """The table's columns, by name. With `casts`, simple values are converted as by INSERT."""
    require_distinct(frame)
    given = {field.name.lower(): field for field in frame.schema}
    if extra := given.keys() - {name.lower() for name in table.names}:
        raise WriteError(f"The table has no column {min(extra)}. Its columns are {table.names}.")
    columns = []
    for field in table:
        for key in _DEMANDS.keys() & field.metadata.keys():
            raise UnsupportedOperationError(
                f"Verified writes do not support {_DEMANDS[key]}, as the column {field.name} has."
            )
        own = given.get(field.name.lower())
        if own is None and "CURRENT_DEFAULT" in field.metadata:
            raise WriteError(f"Give a value for {field.name}: defaults are not filled in.")
        if own and own.dataType.typeName() != "void":
            _require_compatible(own, field, casts=casts)
            columns.append(column(own.name).alias(field.name))
        else:
            columns.append(F.lit(None).cast(nullable(field.dataType)).alias(field.name))
    fit = frame.select(*columns).to(nullable(table))
    required = [
        (column(f.name).isNotNull(), f"NOT NULL on {f.name}") for f in table if not f.nullable
    ]
    return checked(fit, required)


def conformed(frame: DataFrame, table: StructType) -> DataFrame:
    """Like `fitted`, for a table that allows nulls. It is quick if there is nothing to do."""
    return frame if nullable(frame.schema) == table else fitted(frame, table, casts=False)


def checked(frame: DataFrame, conditions: Sequence[tuple[Column, str]]) -> DataFrame:
    """Fail on a row that breaks a condition. A filter could be pushed down to rows not written."""
    if not conditions:
        return frame
    name, *others = frame.columns
    first = column(name)
    for condition, description in conditions:
        failure = F.raise_error(F.lit(f"A row violates {description}."))
        first = F.when(condition, first).otherwise(failure)
    return frame.select(first.alias(name), *map(column, others))


def nullable(kind: DataType) -> StructType:
    """The same type with nulls allowed everywhere, and no metadata."""
    if isinstance(kind, StructType):
        return StructType([StructField(field.name, nullable(field.dataType)) for field in kind])
    if isinstance(kind, ArrayType):
        kind = ArrayType(nullable(kind.elementType))
    elif isinstance(kind, MapType):
        kind = MapType(nullable(kind.keyType), nullable(kind.valueType))
    return kind  # type: ignore[return-value]


def _require_compatible(own: StructField, field: StructField, *, casts: bool) -> None:
    given, wanted = own.dataType, field.dataType
    if given == wanted:
        return
    if nullable(given) != nullable(wanted) and not (casts and _has_the_shape(given, wanted)):
        raise WriteError(
            f"The column {field.name} is {given.simpleString()}, but {wanted.simpleString()} in "
            "the table. Cast it first."
        )
    if '":false' in wanted.json():
        raise WriteError(f"The column {field.name} may hold nulls where the table forbids them.")


def _has_the_shape(given: DataType, wanted: DataType) -> bool:
    """Whether only simple values differ. `DataFrame.to` would drop a field in silence."""
    if isinstance(given, ArrayType) and isinstance(wanted, ArrayType):
        return _has_the_shape(given.elementType, wanted.elementType)
    if isinstance(given, MapType) and isinstance(wanted, MapType):
        return _has_the_shape(given.keyType, wanted.keyType) and _has_the_shape(
            given.valueType, wanted.valueType
        )
    if isinstance(given, StructType) and isinstance(wanted, StructType):
        return given.names == wanted.names and all(
            _has_the_shape(f.dataType, wanted[f.name].dataType) for f in given
        )
    return isinstance(given, (AtomicType, NullType)) and isinstance(wanted, AtomicType)
