"""How many failed logins each row stands for."""

import re

import pyarrow as pa
import pyarrow.compute as pc

from vaws_spark.errors import LogError
from vaws_spark.logs.aliases import folded
from vaws_spark.logs.endpoints import whole_number
from vaws_spark.logs.options import option
from vaws_spark.logs.rows import Rows, map_distinct, mask

_TRUTHS = {"true": 1, "t": 1, "yes": 1, "y": 1, "false": 0, "f": 0, "no": 0, "n": 0}
_SUCCESSES = "success successful succeeded ok accepted accept allowed allow granted passed pass"
_FAILURES = """failure failed fail unsuccessful denied deny rejected reject refused invalid
    invalidpassword invaliduser invalidcredentials badpassword wrongpassword locked blocked"""
_FAILURES_BY_WORD = dict.fromkeys(_SUCCESSES.split(), 0) | dict.fromkeys(_FAILURES.split(), 1)
_NAMES_SUCCESS = re.compile(r"succe|authenticated|accepted|^ok$")
_NAMES_FAILURE = re.compile(r"fail|denied|reject|unsucce|error")


def read_failures(rows: Rows) -> pa.Array:
    if "failures" in rows.cells and "outcome" not in rows.cells:
        return _counts(rows, "failures")
    outcomes = rows.text("outcome")
    failures = map_distinct(outcomes, lambda value: _failures(value, outcomes, rows), pa.int32())
    is_unread = mask(failures.is_null())
    if "attempts" in rows.cells:
        # Zeek has a row for each connection. Every attempt failed, except one that succeeded.
        is_unread &= mask(outcomes.is_valid())
        attempts = _counts(rows, "attempts", may_be_absent=True).fill_null(0)
        successes = pc.equal(failures, 0).fill_null(False).cast(pa.int32())
        failures = pc.max_element_wise(pc.subtract(attempts, successes), failures)
    rows.reject(is_unread, "outcome", outcomes, "is cut short")
    return failures


def _counts(rows: Rows, ours: str, may_be_absent: bool = False) -> pa.Array:
    text = rows.text(ours)
    counts = map_distinct(text, _count, pa.int32())
    is_unread = mask(counts.is_null())
    rows.reject(
        is_unread & mask(text.is_valid()) if may_be_absent else is_unread, f"count of {ours}", text
    )
    return counts


def _count(text: str) -> int | None:
    return _TRUTHS.get(text.lower(), whole_number(text))


def _failures(value: str, outcomes: pa.Array, rows: Rows) -> int | None:
    """None for the start of a word that we know, which is what a cut line ends with."""
    name = rows.names["outcome"]
    word = re.sub(r"^(?:login|logon|auth|authentication)(?=.)", "", folded(value))
    if word in _FAILURES_BY_WORD:
        return _FAILURES_BY_WORD[word]
    if (truth := _count(value)) in (0, 1):
        if _NAMES_FAILURE.search(name.lower()):
            return truth
        # A status of 0 may be an exit code or a false, so only the column's name can tell.
        if word in _TRUTHS or _NAMES_SUCCESS.search(name.lower()):
            return int(not truth)
    if word and any(known.startswith(word) for known in (*_FAILURES_BY_WORD, *_TRUTHS)):
        return None
    raise LogError(
        f"line {rows.lines[pc.index(outcomes, value).as_py()]}: {value[:60]!r} in the column "
        f"{name!r} is not known to be a success or a failure. Write those words, or choose another "
        f"column with {option('columns', 'outcome=NAME')}, or one that counts failed logins with "
        "failures=NAME."
    )
