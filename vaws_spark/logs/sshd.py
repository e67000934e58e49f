"""Failed logins in a syslog."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from vaws_spark.logs.files import read_blocks
from vaws_spark.logs.rows import Rows, RowsBuilder
from vaws_spark.logs.syslog import LINE, Calendar, first_year

_NAMES = {name: name for name in ("time", "source", "destination", "failures")}
_SSHD = re.compile(r"(?:.*/)?sshd(?:-session|-auth)?", re.IGNORECASE)
_SOLARIS_TAG = re.compile(r"^\[ID \d+ \S+\] ")
_REPEATED = re.compile(r"message repeated (\d{1,9}) times: \[ ?(.*?) ?\]?", re.IGNORECASE)
# The client chooses the user name, so only the address at the very end can be trusted.
_FAILED = re.compile(
    r"Failed (?:password|keyboard-interactive\S*) for (?:.* )?from (\S+) port \d+ ssh2",
    re.IGNORECASE,
)
_OPENINGS = ("failed password", "failed keyboard-interactive", "message repeated")
_SPLICED = re.compile(r"sshd[\w-]*\[\d+\]: (?:Failed (?:password|keyboard)|message repeated)")


def read_sshd(path: Path, year: int | None) -> Iterator[Rows]:
    calendar = None
    source = host = None  # of the last line, if it was a failed login
    for block in read_blocks(path):
        rows, skipped = RowsBuilder(_NAMES), 0
        for number, line in block.lines():
            if not (parts := LINE.match(line)):
                if not _is_remark(line):
                    rows.reject(number, "not a syslog line")
                    source = None
                continue
            time = parts["time"]
            if parts["month"] and not parts["year"]:
                calendar = calendar or Calendar(year or first_year(path))
                calendar.turn_to(parts["month"])
                time = f"{parts['month']} {parts['day']} {calendar.year} {parts['clock']}"
            if not (failures := parts["repeats"]):
                message, failures = _sshd_message(parts)
                failed = _FAILED.fullmatch(message or "")
                source, host = failed[1] if failed else None, parts["host"]
                if not failed and _is_damaged(parts, message):
                    rows.reject(number, "cut short, or not a failed login as sshd writes it")
                elif not failed:
                    skipped += 1
            if source:
                rows.add(number, (time, source, host, failures))
        yield replace(rows.build(), has_own_time_format=True, skipped=skipped)


def _sshd_message(parts: re.Match[str]) -> tuple[str | None, str]:
    """What sshd said, and how many times."""
    if not _SSHD.fullmatch(parts["program"] or ""):
        return None, "0"
    message = _SOLARIS_TAG.sub("", " ".join(parts["message"].split()))
    repeated = _REPEATED.fullmatch(message)
    return (repeated[2], repeated[1]) if repeated else (message, "1")


def _is_damaged(parts: re.Match[str], message: str | None) -> bool:
    """Whether a line that is not a failed login may have been one."""
    if (other := parts["other"]) is not None:
        return len(other.split()) <= 2 or "sshd" in other or "last m" in other
    if _SPLICED.search(parts["message"]):
        return True
    if message is None:
        return False
    message = message.lower()
    return any(opening.startswith(message[: len(opening)]) for opening in _OPENINGS)


def _is_remark(line: str) -> bool:
    """Blank, a comment, or one of journalctl's notes and indented continuations."""
    return not line or (line.startswith(("-- ", "#", " ", "\t")) and "Failed" not in line)
