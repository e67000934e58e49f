"""Events as rows of the ledger, and back. docs/operations.md describes the format."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from itertools import groupby
from typing import Any

import pyarrow as pa

from vaws_spark.audit.events import (
    Conviction,
    Difference,
    Disputed,
    Event,
    Executed,
    Pardoned,
    RanOnce,
    RanOutside,
    Released,
    Settled,
    Side,
    now,
)
from vaws_spark.audit.report import printable

FORMAT = 1
SCHEMA = pa.schema(
    {
        "format": pa.int32(),
        "time": pa.timestamp("us", "UTC"),
        "application": pa.string(),
        "kind": pa.string(),
        "job": pa.string(),
        "stage": pa.string(),
        "partition": pa.int32(),
        "domains": pa.list_(pa.string()),
        "count": pa.int64(),
        "detail": pa.string(),
    }
)

Row = dict[str, Any]


def to_rows(application: str, events: Iterable[Event], *, with_samples: bool) -> pa.Table:
    rows: list[Row] = []
    work: Counter[tuple[str, bool]] = Counter()
    for event in events:
        if isinstance(event, Executed):
            work[event.domain, event.answered] += event.count
        else:
            time = getattr(event, "time", now())
            rows += ({"time": time, **row} for row in _rows(event, with_samples))
    for (domain, answered), count in work.items():
        kind = "executions" if answered else "failures"
        rows.append({"time": now(), "kind": kind, "domains": [domain], "count": count})
    for row in rows:
        row.update({key: printable(row[key]) for key in row.keys() & {"job", "stage"}})
        row.update(format=FORMAT, application=application, detail=json.dumps(row.get("detail", {})))
    return pa.Table.from_pylist(rows, SCHEMA)


def _rows(event: Event, with_samples: bool) -> Iterator[Row]:
    match event:
        case Released(job, backing):
            for stage, counts in backing.items():
                for backers, count in counts.items():
                    where = {"job": job, "stage": stage}
                    yield {
                        "kind": "attestation",
                        **where,
                        "domains": sorted(backers),
                        "count": count,
                    }
        case Disputed(stage, partition, sides):
            for side in sides:
                detail: Row = {"wrong": side.wrong}
                place = {"stage": stage, "partition": partition}
                yield {"kind": "dispute", **place, "domains": side.domains, "detail": detail}
        case Conviction(domain, stage, partition, backers, runs, difference):
            if not with_samples:
                difference = replace(difference, missing=(), unexpected=())
            detail = {"backers": backers, **asdict(difference)}
            place = {"stage": stage, "partition": partition}
            yield {
                "kind": "conviction",
                **place,
                "domains": [domain],
                "count": runs,
                "detail": detail,
            }
        case Pardoned(domain, mistrial):
            yield {"kind": "pardon", "domains": [domain], "detail": {"mistrial": mistrial}}
        case Settled(stage, partitions, unchecked, inexact):
            detail = {"unchecked": unchecked, "inexact": inexact}
            yield {"kind": "stage", "stage": stage, "count": partitions, "detail": detail}
        case RanOnce(stage):
            yield {"kind": "once", "stage": stage}
        case RanOutside(job):
            yield {"kind": "outside", "job": job}


def to_events(rows: list[Row]) -> Iterator[Event]:
    """In order of time. The rows of one event have one time."""

    def identity(row: Row) -> tuple[Any, ...]:
        return row["time"], row["application"], row["kind"]

    rows = _without_mistrials(sorted(rows, key=identity))
    for (time, application, kind), same in groupby(rows, identity):
        group = [{**row, **json.loads(row["detail"])} for row in same]
        first = group[0]
        if kind == "attestation":
            backing: dict[str, dict[frozenset[str], int]] = {}
            for row in group:
                backing.setdefault(row["stage"], {})[frozenset(row["domains"])] = row["count"]
            yield Released(f"{first['job']} of {application}", backing, time)
        elif kind == "dispute":
            sides = tuple(Side(tuple(r["domains"]), r["wrong"]) for r in group)
            everyone = frozenset(domain for side in sides for domain in side.domains)
            yield Disputed(first["stage"], first["partition"], sides, everyone, time)
        else:
            yield from map(_single, group)


def _without_mistrials(rows: list[Row]) -> list[Row]:
    """A mistrial voids the conviction in its own application, and none of another's."""
    latest: dict[tuple[str, str], int] = {}
    void: set[int | None] = set()
    for number, row in enumerate(rows):
        if row["kind"] == "conviction":
            latest[row["application"], row["domains"][0]] = number
        elif row["kind"] == "pardon" and json.loads(row["detail"])["mistrial"]:
            void |= {number, latest.get((row["application"], row["domains"][0]))}
    return [row for number, row in enumerate(rows) if number not in void]


def _single(row: Row) -> Event:
    kind, (domain, *_) = row["kind"], row["domains"] or [""]
    if kind == "conviction":
        samples = tuple(row["missing"]), tuple(row["unexpected"])
        difference = Difference(row["records"], row["expected_records"], *samples)
        where = row["stage"], row["partition"]
        return Conviction(
            domain, *where, tuple(row["backers"]), row["count"], difference, row["time"]
        )
    if kind == "pardon":
        return Pardoned(domain, row["mistrial"], row["time"])
    if kind == "stage":
        return Settled(row["stage"], row["count"], row["unchecked"], row["inexact"])
    if kind == "once":
        return RanOnce(row["stage"])
    if kind == "outside":
        return RanOutside(f"{row['job']} of {row['application']}")
    return Executed(domain, domain, kind == "executions", row["count"])
