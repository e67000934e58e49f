"""Rows of text become events, or problems."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from vaws_spark.logs.endpoints import have_no_port, read_addresses, read_ports
from vaws_spark.logs.options import Needs
from vaws_spark.logs.outcomes import read_failures
from vaws_spark.logs.rows import Rows, mask
from vaws_spark.logs.sizes import read_sizes
from vaws_spark.logs.times import TIME, Times

SCHEMA = pa.schema(
    [
        ("time", TIME),
        ("source", pa.string()),
        ("destination", pa.string()),
        ("port", pa.int32()),
        ("failures", pa.int32()),
        ("bytes", pa.int64()),
        ("problem", pa.string()),
    ]
)


def to_events(rows: Rows, needs: Needs, times: Times) -> pa.RecordBatch:
    """Adds to `rows.problems`."""
    time = times.read(rows)
    text = {ours: rows.text(ours) for ours in ("source", "destination", "port")}
    source, destination = read_addresses(text["source"]), read_addresses(text["destination"])
    has_no_port = have_no_port(rows.text("protocol"))
    # To Zeek an ICMP code is a port. Argus has an id there, in hex, which each ping would change.
    is_code = mask(pc.match_substring_regex(text["port"], r"^\d{1,3}$"))
    port = pc.if_else(has_no_port & ~is_code, None, read_ports(text["port"]))
    failures, sizes = pa.nulls(len(rows), pa.int32()), pa.nulls(len(rows), pa.int64())

    rows.reject(mask(source.is_null()), "source", text["source"])
    if needs == "port":
        rows.reject(mask(port.is_null()) & ~has_no_port, needs, text[needs])
    elif needs == "destination":
        rows.reject(mask(destination.is_null()), needs, text[needs])
    elif needs == "failures":
        failures = read_failures(rows)
    elif needs == "bytes":
        sizes = read_sizes(rows)

    problem = _problems(rows)
    time = pc.if_else(problem.is_null(), time, None)
    events = pa.record_batch([time, source, destination, port, failures, sizes, problem], SCHEMA)
    if needs == "failures":
        return events.filter(mask(problem.is_valid()) | mask(pc.greater(failures, 0)))
    return events


def _problems(rows: Rows) -> pa.Array:
    if not rows.problems:
        return pa.nulls(len(rows), pa.string())
    problems = np.full(len(rows), None)
    for row, problem in rows.problems.items():
        problems[row] = f"line {rows.lines[row]}: {problem}"
    return pa.array(problems, pa.string())
