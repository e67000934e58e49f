"""What the doctor says."""

import json
import textwrap
from dataclasses import asdict, dataclass
from typing import Literal

from vaws_spark.audit.report import printable

Level = Literal["ok", "warning", "problem"]


@dataclass(frozen=True)
class Finding:
    level: Level
    topic: str
    text: str
    fix: str = ""


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """A problem stops verified jobs, or gets honest machines blamed. A warning weakens them."""

    findings: tuple[Finding, ...]

    @property
    def problems(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.level == "problem"]

    def to_json(self) -> str:
        return json.dumps([*map(asdict, self.findings)])

    def __str__(self) -> str:
        lines = []
        for each in self.findings:
            head = f"{each.level:<9}{each.topic:<17}"
            for text in filter(None, [each.text, each.fix and f"Fix: {each.fix}"]):
                for line in textwrap.wrap(printable(text), 74, break_long_words=False):
                    lines.append(head + line)
                    head = " " * len(head)
        return "\n".join(lines)

    __repr__ = __str__
