"""`vaws.delta_sink`: verifying the micro-batches of a Structured Streaming query."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame

from vaws_spark.errors import UnsupportedOperationError
from vaws_spark.queries import operators
from vaws_spark.queries.frame import VerifiedDataFrame
from vaws_spark.queries.jvm import Workbench


@dataclass(frozen=True)
class DeltaSink:
    """With no `bench`, verification is off, and delta-spark writes the batch."""

    bench: Workbench | None
    path: str
    transform: Callable[[DataFrame], DataFrame] | None
    partition_by: Sequence[str]

    def __call__(self, batch: DataFrame, batch_id: int) -> None:
        query_id, batch = verified_batch(self.bench, batch)
        rows = batch.transform(self.transform) if self.transform else batch
        partition_by = (
            [self.partition_by] if isinstance(self.partition_by, str) else self.partition_by
        )
        rows.write.save(
            self.path, "delta", "append", list(partition_by), txnAppId=query_id, txnVersion=batch_id
        )


def verified_batch(bench: Workbench | None, batch: DataFrame) -> tuple[str, DataFrame]:
    """Within `foreachBatch`: the id of the query, and its batch."""
    # The id is kept in the checkpoint, so it outlives a restart and not a fresh start.
    query_id = batch.sparkSession.sparkContext.getLocalProperty("sql.streaming.queryId")
    if not query_id:
        raise UnsupportedOperationError("Pass the sink to writeStream.foreachBatch(...).")
    if not bench:
        return query_id, batch
    steps, batch = bench.micro_batch(batch, query_id)
    operators.require_narrow_stream(steps)
    return query_id, VerifiedDataFrame.of(bench, batch)
