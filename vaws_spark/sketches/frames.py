"""Sketches and DataFrames. Executors hash the keys with Spark's own `xxhash64`."""

from collections.abc import Iterator, Sequence, Set
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from vaws_spark.errors import SketchError
from vaws_spark.queries.columns import column
from vaws_spark.sketches import bits, stages
from vaws_spark.sketches.bits import Hashes, U
from vaws_spark.sketches.keys import RULE, Hashed, Kind

# So that executors need neither this package nor Numba.
cloudpickle.register_pickle_by_value(bits)
cloudpickle.register_pickle_by_value(stages)

_STRINGS = T.StringType, T.CharType, T.VarcharType, T.BinaryType


def hashed(frame: DataFrame, *, distinct: bool) -> Hashed:
    if len(frame.columns) != 1:
        raise SketchError(f"Select one column of keys. This DataFrame has {frame.columns}.")
    (name,) = frame.columns
    kind = kind_of(frame, name)
    hashes = frame.where(column(name).isNotNull()).select(_hash(name, kind))
    values = _collected(hashes.distinct() if distinct else hashes)[0].to_numpy()
    return _as_hashed(values, kind)


def hashed_by(frame: DataFrame, group: str, name: str) -> Iterator[tuple[str, Hashed]]:
    type_of(frame, group)
    kind = kind_of(frame, name)
    rows = frame.where(column(name).isNotNull() & column(group).isNotNull())
    pairs = rows.select(column(group).cast("string"), _hash(name, kind)).toDF("set", "hash")
    sets = _collected(pairs.groupBy("set").agg(F.collect_set("hash")))
    for each, hashes in zip(sets[0].to_pylist(), sets[1], strict=True):
        yield each, _as_hashed(hashes.values.to_numpy(), kind)


def filtered(
    frame: DataFrame,
    name: str,
    parts: list[tuple[Hashes, Hashes]],
    kinds: Set[str],
    *,
    invert: bool,
) -> DataFrame:
    if (kind := kind_of(frame, name)) not in kinds and kinds:
        raise SketchError(
            f"The column {name} holds {kind}, and the filter has only {min(kinds)}, so nothing "
            "would match. Cast the column."
        )
    found_in = bits.found_in

    def might_contain(hashes: pd.Series) -> pd.Series:
        return pd.Series(found_in(parts, hashes.to_numpy().view(np.uint64)))

    found = F.pandas_udf(might_contain, "boolean")(_hash(name, kind))  # type: ignore[call-overload]
    return frame.where(column(name).isNotNull()).where(~found if invert else found)


def group_hash(frame: DataFrame, names: Sequence[str]) -> Column:
    """Spark groups 0.0 with -0.0, and `xxhash64` alone would not tell (null, 1) from (1, null)."""
    fields = [
        column(name) + 0.0 if isinstance(type_of(frame, name), T.FractionalType) else column(name)
        for name in names
    ]
    return F.xxhash64(F.lit(0), *fields, *(field.isNull() for field in fields))


def kind_of(frame: DataFrame, name: str) -> Kind:
    if isinstance(kind := type_of(frame, name), T.IntegralType):
        return "integers"
    if isinstance(kind, _STRINGS):
        return "strings"
    raise SketchError(f"{RULE}, and the column {name} is {kind.simpleString()}. Cast it first.")


def type_of(frame: DataFrame, name: str) -> T.DataType:
    if not isinstance(name, str) or name.lower() not in map(str.lower, frame.columns):
        raise SketchError(f"There is no column {name!r}. Name one of {frame.columns}.")
    return frame.select(column(name)).schema[0].dataType


def _hash(name: str, kind: Kind) -> Column:
    return F.xxhash64(column(name).cast("long" if kind == "integers" else "binary"))


def _as_hashed(values: Any, kind: Kind) -> Hashed:
    return Hashed(np.array(values, np.int64).view(U), kind if len(values) else None)


def _collected(frame: DataFrame) -> pa.Table:
    if hasattr(DataFrame, "toArrow"):
        return frame.toArrow()
    return pa.Table.from_pandas(frame.toPandas())  # on Spark 3.5
