"""A written time, taken apart into its date, its time of day and its zone."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from vaws_spark.logs.rows import mask

_SECOND = 10**6

_COMPACT = r"^((?:19|20)\d{6})[T _-]?(\d\d)(\d\d)(\d\d)(\D|$)"
_WRITTEN = (
    r"(?i)^(?P<date>.*?)(?P<gap>(?: at)?[T\s,:_-]+)(?P<hour>\d\d?):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d|60)(?:[.,](?P<fraction>\d+))?)?[\s\pZ]*(?P<half>[ap]\.?m\.?)?\s*"
    r"(?P<zone>(?:Z|UTC|GMT)?(?: ?[+-]\d\d?(?::?[0-5]\d)?(?: UTC)?)?)(?P<year> \d{4})?$"
)


def written_parts(text: pa.Array) -> pa.StructArray:
    text = pc.replace_substring_regex(text, _COMPACT, r"\1 \2:\3:\4\5")
    return pc.extract_regex(text, _WRITTEN)


def date_text(parts: pa.StructArray) -> pa.Array:
    return pc.binary_join_element_wise(
        *(pc.struct_field(parts, key) for key in ("date", "year")), ""
    )


def time_of_day(parts: pa.StructArray) -> pa.Array:
    hour, minute, second = (
        pc.utf8_lpad(pc.struct_field(parts, key).fill_null(""), 1, "0").cast(pa.int64()).to_numpy()
        for key in ("hour", "minute", "second")
    )
    half = pc.struct_field(parts, "half")
    is_am, is_pm = (mask(pc.starts_with(half, letter, ignore_case=True)) for letter in "ap")
    is_wrong = (hour > 23) | (is_am & (hour > 12))
    hour = np.where(is_am | is_pm, hour % 12 + 12 * is_pm, hour)
    return pa.array(
        ((hour * 60 + minute) * 60 + second) * _SECOND + millionths(parts), mask=is_wrong
    )


def millionths(parts: pa.StructArray) -> NDArray[np.int64]:
    digits = pc.utf8_slice_codeunits(pc.struct_field(parts, "fraction").fill_null(""), 0, 6)
    return np.asarray(pc.utf8_rpad(digits, 6, "0").cast(pa.int64()))


def utc_offset(zone: str) -> int | None:
    if not (parts := re.search(r"([+-])(\d\d??):?(\d\d)?(?!:?\d)", zone)):
        return 0
    minutes = int(parts[2]) * 60 + int(parts[3] or 0)
    return int(f"{parts[1]}{minutes}") * 60 * _SECOND if minutes < 24 * 60 else None


def format_of(parts: dict[str, str], order: str) -> str:
    """The strptime format that reads a time with its date in this order."""
    letters = iter(order)
    day = re.sub(r"\d+", lambda n: "%" + ("Y" if len(n[0]) == 4 else next(letters)), parts["date"])
    clock = "%I:%M" if parts["half"] else "%H:%M"
    extras = {"second": ":%S", "fraction": ".%f", "half": " %p", "zone": "%z"}
    return day + parts["gap"] + clock + "".join(code for key, code in extras.items() if parts[key])
