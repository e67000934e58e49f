"""The report on one application, as text and as HTML."""

from dataclasses import astuple, dataclass, fields
from html import escape

from vaws_spark.audit.events import Conviction
from vaws_spark.audit.journal import Doubt

_NAMES_SHOWN = 10


@dataclass(frozen=True)
class ExecutorRow:
    executor: str
    host: str
    domain: str
    executions: int
    failures: int
    disputes: int
    verdict: str  # clear, trusted, convicted, excluded or pardoned


@dataclass(frozen=True, repr=False)
class Report:
    """Prints in a terminal and renders in a notebook."""

    mode: str
    single_process: bool
    executors: tuple[ExecutorRow, ...]
    convictions: tuple[Conviction, ...]
    doubts: tuple[Doubt, ...]
    ran_once: tuple[str, ...]

    def __str__(self) -> str:
        table = self._table()
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        rows = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
        notes = ["\n  ".join(note) for note in self._notes()]
        return "\n\n".join([self._headline(), "\n".join(rows), *notes])

    __repr__ = __str__

    def _repr_html_(self) -> str:
        header, *rows = self._table()
        lines = [f"<p><b>{escape(self._headline())}</b></p>", "<table>", _html_row("th", header)]
        lines += [*(_html_row("td", row) for row in rows), "</table>"]
        for title, *details in self._notes():
            lines.append(f"<p>{escape(title)}</p>")
            if details:
                lines.append("<pre>{}</pre>".format(escape("\n".join(details))))
        return "\n".join(lines)

    def _headline(self) -> str:
        if self.mode == "off":
            return "vaws-spark: verification is off (spark.vaws.mode=off)"
        executions = sum(row.executions for row in self.executors)
        return (
            f"vaws-spark ({self.mode}): {_count(executions, 'execution')} on "
            f"{_count(len(self.executors), 'executor')}, "
            f"{_count(len(self.convictions), 'conviction')}"
        )

    def _table(self) -> list[list[str]]:
        header = [field.name for field in fields(ExecutorRow)]
        return [header, *([printable(str(c)) for c in astuple(row)] for row in self.executors)]

    def _notes(self) -> list[list[str]]:
        """Paragraphs, each a title and its details."""
        notes = []
        if self.single_process:
            notes.append(
                ["There was one trusted process. Running twice checked only for nondeterminism."]
            )
        elif trusted := sorted({row.domain for row in self.executors if row.verdict == "trusted"}):
            notes.append([f"Tasks on trusted hosts ran once: {', '.join(trusted)}"])
        for each in self.convictions:
            notes.append(
                [
                    f"Convicted {each.domain} on partition {each.partition} of {each.stage}",
                    f"contradicted by {', '.join(each.backers)}, who agreed in {each.runs} runs",
                    *each.difference.lines(),
                ]
            )
        if self.doubts:
            notes.append(
                ["Released before a conviction:", *_latest([*map(_describe, self.doubts)])]
            )
        if self.ran_once:
            notes.append(["Ran once, unverified, as asked:", *_latest([*self.ran_once])])
        return [[*map(printable, note)] for note in notes]


def printable(text: str) -> str:
    """Executors supply host names and records, which must not steer a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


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


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _html_row(tag: str, cells: list[str]) -> str:
    return "<tr>{}</tr>".format("".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells))
