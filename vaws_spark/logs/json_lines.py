"""One JSON object to a line, with flat, dotted or nested names."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from vaws_spark.errors import LogError
from vaws_spark.logs.columns import Wanted
from vaws_spark.logs.files import Block, read_blocks, read_lines
from vaws_spark.logs.rows import Rows, RowsBuilder

_RECORDS_SAMPLED = 1_000
_RECORDS_SEARCHED = 100_000  # while a column that is needed has not turned up
_DEEPEST = 8
_KINDS = {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
_OTHER_LINE = re.compile(r"\n[^{]")


@dataclass(frozen=True)
class _Field:
    keys: tuple[str, ...]
    kind: pa.DataType  # of its first value


def read_json_lines(path: Path, wanted: Wanted) -> Iterator[Rows]:
    fields = _find_fields(path, wanted)
    names = {ours: ".".join(field.keys) for ours, field in fields.items()}
    for block in read_blocks(path):
        yield _read_at_once(block, fields, names) or _read_one_by_one(block, fields, names)


def _parse_object(line: str) -> dict[str, Any] | None:
    try:
        record = json.loads(line.rstrip(", "))
    except (ValueError, RecursionError):
        return None
    return record if isinstance(record, dict) else None


def _find_fields(path: Path, wanted: Wanted) -> dict[str, _Field]:
    """The first record to have a column names it, so later records cannot change earlier rows."""
    seen: dict[str, _Field] = {}
    fields: dict[str, _Field] = {}
    for count, (_, line) in enumerate(read_lines(path)):
        if count >= (_RECORDS_SEARCHED if wanted.missing(fields) else _RECORDS_SAMPLED):
            break
        leaves = {".".join(leaf.keys): leaf for leaf in _leaves(_parse_object(line) or {})}
        if new := [name for name in leaves if name not in seen]:
            seen |= leaves
            fields = {ours: seen[name] for ours, name in wanted.match(new).items()} | fields
    if not seen:
        raise LogError("no line is a JSON object. Put one on each line, as `jq -c '.[]'` does.")
    wanted.refuse_missing(fields, list(seen))
    if "attempts" in fields:  # Zeek leaves this out until it knows of an outcome
        keys = (*fields["attempts"].keys[:-1], "auth_success")
        fields.setdefault("outcome", _Field(keys, pa.bool_()))
    return fields


def _leaves(record: dict[str, Any], above: tuple[str, ...] = ()) -> Iterator[_Field]:
    for key, value in record.items():
        if not isinstance(value, dict):
            yield _Field((*above, key), _KINDS.get(type(value), pa.string()))
        elif len(above) < _DEEPEST:
            yield from _leaves(value, (*above, key))


def _read_at_once(
    block: Block, fields: Mapping[str, _Field], names: Mapping[str, str]
) -> Rows | None:
    """None unless each line is one object, whose values are of the expected kinds."""
    if not block.text.startswith("{") or _OTHER_LINE.search(block.text):
        return None
    content = block.text.encode()
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(content),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(content) + 1),
            pyarrow.json.ParseOptions(
                explicit_schema=pa.schema(_nested(list(fields.values()))),
                unexpected_field_behavior="ignore",
            ),
        )
        if len(table) != len(block.numbers):
            return None
        cells = {ours: _column(table, field.keys) for ours, field in fields.items()}
    except (pa.ArrowException, UnicodeError):
        return None
    return Rows(names, cells, block.numbers)


def _nested(fields: list[_Field]) -> list[tuple[str, pa.DataType]]:
    members = []
    for key in dict.fromkeys(field.keys[0] for field in fields):
        below = [_Field(field.keys[1:], field.kind) for field in fields if field.keys[0] == key]
        is_object = all(field.keys for field in below)
        members.append((key, pa.struct(_nested(below)) if is_object else below[0].kind))
    return members


def _column(table: pa.Table, keys: tuple[str, ...]) -> pa.Array:
    column = table[keys[0]].combine_chunks()
    return pc.struct_field(column, list(keys[1:])) if keys[1:] else column


def _read_one_by_one(block: Block, fields: Mapping[str, _Field], names: Mapping[str, str]) -> Rows:
    rows = RowsBuilder(names)
    for number, line in block.lines():
        if (record := _parse_object(line)) is not None:
            rows.add(number, [_cell(record, field.keys) for field in fields.values()])
        elif line.strip("[] \t") and not line.startswith(("#", "//")):
            rows.reject(number, "not a whole JSON object")
    return rows.build()


def _cell(value: Any, keys: tuple[str, ...]) -> str | None:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    if isinstance(value, float):
        return f"{value:.6f}"
    # JSON can spell half a surrogate pair, which Arrow cannot hold.
    return None if value is None else str(value).encode(errors="replace").decode()
