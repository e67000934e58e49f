"""The four metrics of multi-flow rolling, for each window that is computed."""

import uuid

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake.transaction import AddAction
from pyspark.sql.pandas.types import from_arrow_schema

from vaws_spark.durations import SECOND
from vaws_spark.storage.delta import add_action
from vaws_spark.windows.events import now
from vaws_spark.windows.layout import Layout
from vaws_spark.windows.methods import Work
from vaws_spark.windows.store import Store

DIRECTORY = "_metrics"
_TIME = pa.timestamp("us", "UTC")


def record(table: Store, layout: Layout, work: Work, began: int) -> tuple[str, list[AddAction]]:
    """Write the rows for a job that has just ended, for `Store.commit` to forward."""
    windows, ended = work.windows.keys, now()
    ends = layout.start(windows + layout.slides)
    filed = np.array([max((file[2] for file in files), default=began) for files in work.inputs])
    needed = layout.slides + (windows[-1] - windows[0] if len(work.inputs) == 1 else 0)
    read = [
        max((file[1] for file in files), default=0) - min((file[0] for file in files), default=0)
        for files in work.inputs
    ]
    columns = {
        "window_start": pa.array(layout.start(windows), _TIME),
        "window_end": pa.array(ends, _TIME),
        "computed_at": pa.array(np.full(len(windows), ended), _TIME),
        "events": work.windows.values,
        "files": [len(files) for files in work.inputs],
        "file_latency": (filed - ends) / SECOND,
        "wait_latency": (began - filed) / SECOND,
        "computation_latency": (ended - began) / SECOND,
        "time_efficiency": needed / np.maximum(read, needed),
    }
    rows = pa.table(
        {
            name: values if isinstance(values, pa.Array) else np.broadcast_to(values, len(windows))
            for name, values in columns.items()
        }
    )
    table.create(from_arrow_schema(rows.schema))
    with (file := table.path / f"part-{uuid.uuid4()}.parquet").create() as content:
        pq.write_table(rows, content)
    return DIRECTORY, [add_action(file, file.name, {})]
