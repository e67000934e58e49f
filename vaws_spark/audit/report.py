"""The report on one application or on a ledger, as text, JSON and HTML."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import asdict, dataclass, fields
from itertools import chain

from vaws_spark.audit.events import Conviction, Disputed, RanOutside, plain
from vaws_spark.audit.journal import Doubt, Edge, ExecutorRow, Journal

_NAMES_SHOWN = 10
_ROWS_SHOWN = 40


@dataclass(frozen=True, repr=False)
class Report:
    """Prints in a terminal and renders in a notebook."""

    mode: str  # spark.vaws.mode, or "ledger"
    executors: tuple[ExecutorRow, ...] = ()
    convictions: tuple[Conviction, ...] = ()
    doubts: tuple[Doubt, ...] = ()
    ran_once: tuple[str, ...] = ()
    disputes: tuple[Disputed, ...] = ()
    edges: tuple[Edge, ...] = ()
    partitions: int = 0
    unchecked: int = 0  # partitions that a spot check passed over
    inexact: int = 0  # partitions whose replicas agreed only within a tolerance
    ran_outside: tuple[str, ...] = ()  # plain jobs, in a protected application
    single_process: bool = False
    ledger_problem: str | None = None

    @classmethod
    def of(
        cls,
        journal: Journal,
        mode: str,
        rows: Iterable[ExecutorRow],
        convicted: Set[str],
        trusted: Set[str],
    ) -> "Report":
        return cls(
            mode,
            tuple(sorted(rows, key=lambda row: row.executor.zfill(9))),
            tuple(journal.convictions),
            tuple(journal.doubts(convicted, trusted)),
            tuple(journal.ran_once),
            tuple(journal.disputed),
            tuple(journal.edges()),
            journal.partitions,
            journal.unchecked,
            journal.inexact,
            tuple(chain.from_iterable(journal.ran_outside.values())),
        )

    def to_json(self) -> str:
        return json.dumps(asdict(self), default=plain)

    def to_html(self) -> str:
        """A whole page, which loads nothing from elsewhere."""
        from vaws_spark.audit.page import render

        return render(self, whole_page=True)

    def _repr_html_(self) -> str:
        from vaws_spark.audit.page import render

        return render(self, whole_page=False)

    def __str__(self) -> str:
        paragraphs = [self.headline(), self._table()]
        for title, details in [*self._evidence(), *self.notes()]:
            paragraphs.append("\n  ".join(map(printable, [title, *details])))
        return "\n\n".join(filter(None, paragraphs))

    __repr__ = __str__

    def headline(self) -> str:
        if self.mode == "off":
            return "vaws-spark: verification is off (spark.vaws.mode=off)"
        executions = sum(row.executions for row in self.executors)
        workers = _count(len(self.executors), "domain" if self.mode == "ledger" else "executor")
        cost = (
            f" ({executions / self.partitions:.2f} for each partition)" if self.partitions else ""
        )
        return (
            f"vaws-spark ({self.mode}): {_count(executions, 'execution')} on {workers}{cost}, "
            f"{_count(len(self.convictions), 'conviction')}"
        )

    def columns(self) -> list[str]:
        """Those of the table of work. A ledger knows only domains."""
        return [field.name for field in fields(ExecutorRow)][2 * (self.mode == "ledger") :]

    def notes(self) -> list[tuple[str, list[str]]]:
        """What was not verified, or is in doubt: each a title and its details."""
        notes: list[tuple[str, list[str]]] = []
        if self.ledger_problem:
            notes.append((self.ledger_problem, []))
        if self.single_process:
            notes.append(
                (
                    "There was one trusted process. Running twice checked only for nondeterminism.",
                    [],
                )
            )
        elif trusted := sorted({row.domain for row in self.executors if row.verdict == "trusted"}):
            notes.append((f"Tasks on trusted hosts ran once: {listed(trusted)}", []))
        if self.unchecked:
            share = f"{self.unchecked:,} of {_count(self.partitions, 'partition')}"
            notes.append((f"{share} ran once, unchecked (spark.vaws.checkRate).", []))
        if self.inexact:
            share = f"{self.inexact:,} of {_count(self.partitions, 'partition')}"
            notes.append((f"{share} agreed only within the float tolerance.", []))
        if self.doubts:
            notes.append(("Released before a conviction:", _latest([*map(_describe, self.doubts)])))
        if self.ran_once:
            notes.append(("Ran once, unverified, as asked:", _latest([*self.ran_once])))
        if self.ran_outside:
            notes.append(("Ran outside our control, unverified:", _grouped(self.ran_outside)))
        return notes

    def _table(self) -> str:
        rows = self.executors
        if len(rows) > _ROWS_SHOWN:
            rows = tuple(sorted(rows, key=lambda row: row.verdict == "clear")[:_ROWS_SHOWN])
        names = self.columns()
        lines = [aligned([names, *([str(getattr(row, name)) for name in names] for row in rows)])]
        hidden = len(self.executors) - len(rows)
        return "\n".join(lines + [f"({hidden:,} more, in the JSON and the HTML)"] * bool(hidden))

    def _evidence(self) -> list[tuple[str, list[str]]]:
        earlier = len(self.convictions) - _NAMES_SHOWN
        return [(f"({_count(earlier, 'earlier conviction')})", [])] * (earlier > 0) + [
            (
                f"Convicted {each.domain} on partition {each.partition} of {each.stage}",
                [
                    f"contradicted by {listed(each.backers)}, who agreed in {each.runs} runs",
                    *each.difference.lines(),
                ],
            )
            for each in self.convictions[-_NAMES_SHOWN:]
        ]


def printable(text: str) -> str:
    """Executors supply host names and records, which must not steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def aligned(rows: Iterable[Sequence[str]]) -> str:
    table = [[*map(printable, row)] for row in rows]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)


def listed(names: Sequence[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {more:,} more" if more > 0 else "")


def _describe(doubt: Doubt) -> str:
    if doubt.no_backer_left:
        return (
            f"{doubt.job}: only convicted domains vouched for "
            f"{_count(doubt.no_backer_left, 'partition')}. Run it again."
        )
    return f"{doubt.job}: {_count(doubt.one_backer_left, 'partition')} left with one backer"


def _latest(lines: list[str]) -> list[str]:
    earlier = len(lines) - _NAMES_SHOWN
    return [f"({earlier:,} earlier)", *lines[-_NAMES_SHOWN:]] if earlier > 0 else lines


def _grouped(jobs: Sequence[str]) -> list[str]:
    """A line for each place in the program, however often it ran."""
    by_place = defaultdict(list)
    for job in jobs:
        by_place[RanOutside(job).place].append(job)
    return [
        first + f", and {len(rest):,} more like it" * bool(rest)
        for first, *rest in by_place.values()
    ]


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
