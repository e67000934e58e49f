"""Heavy flows in a DataFrame: a pass that names suspects, and one that counts them exactly."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import IntegralType

from vaws_spark.errors import ConfigurationError, SketchError
from vaws_spark.queries.columns import column
from vaws_spark.sketches import frames, stages

LEAST_SHARE = 1e-4  # the suspects are broadcast, and their number grows as this shrinks
_FLOW, _SUSPECT = "vaws_flow_key", "vaws_suspect"


@dataclass(frozen=True)
class Shares:
    flow: Sequence[str]
    size: str
    share: float

    def __post_init__(self) -> None:
        if not isinstance(self.share, int | float) or not LEAST_SHARE <= self.share < 1:
            raise ConfigurationError(
                f"The share is {self.share!r}, but must be at least {LEAST_SHARE} and below 1. "
                "For 4%, give 0.04."
            )
        if not self.flow:
            raise ConfigurationError("Name at least one column that tells flows apart.")

    def of_suspects(self, packets: DataFrame, *per: str) -> DataFrame:
        """Each group's bytes for each suspect, and for all other flows together.

        The groups may be added together afterwards: no flow that is heavy then is left out.
        """
        for name in *self.flow, *per:
            frames.type_of(packets, name)
        if not isinstance(kind := frames.type_of(packets, self.size), IntegralType):
            raise SketchError(f"Sizes are whole numbers, and {self.size} is {kind.simpleString()}.")
        size = column(self.size).cast("long")
        packets = packets.where(size.isNotNull())
        flow = frames.group_hash(packets, self.flow)
        suspects = packets.select(frames.group_hash(packets, per), flow, size).toDF("a", "b", "c")
        suspects = suspects.mapInArrow(
            partial(stages.suspects, share=self.share), f"{_SUSPECT} long"
        )
        joined = packets.join(
            suspects.distinct().hint("broadcast"), flow == F.col(_SUSPECT), "left"
        )
        key = F.when(F.col(_SUSPECT).isNotNull(), F.struct(*map(column, self.flow))).alias(_FLOW)
        return joined.groupBy(*map(column, per), key).agg(F.sum(size).alias(self.size))

    def above(self, sums: DataFrame, *per: str) -> DataFrame:
        groups, size = [*map(column, per)], column(self.size)
        sums = sums.groupBy(*groups, _FLOW).agg(F.sum(size).alias(self.size))
        total = F.sum(size).over(Window.partitionBy(*groups or [size.isNull()]))
        shares = sums.withColumn("vaws_share", F.try_divide(size, total))
        heavy = shares.where(F.col(_FLOW).isNotNull() & (F.col("vaws_share") > self.share))
        return heavy.select(*groups, f"{_FLOW}.*", size, F.col("vaws_share").alias("share"))
