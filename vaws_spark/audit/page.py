"""The report as HTML: where each mark goes. `report.html` has the markup, and escapes all text."""

import math
from collections import defaultdict
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import jinja2

if TYPE_CHECKING:
    from vaws_spark.audit.report import Report

_LINES_DRAWN = 400  # of each kind; more would only be a solid colour
_NAMES_DRAWN = 60
_RADIUS = 230
_GUILTY = ("convicted", "excluded")


def render(report: "Report", *, whole_page: bool) -> str:
    from vaws_spark.audit.report import listed, printable

    environment = jinja2.Environment(
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {"listed": listed, "number": "{:,}".format}
    template = environment.from_string((files("vaws_spark.audit") / "report.html").read_text())
    verdicts = {row.domain: row.verdict for row in report.executors}
    trials = defaultdict(list)
    for conviction in report.convictions:
        trials[conviction.stage, conviction.partition, conviction.backers].append(conviction)
    return template.render(
        report=report,
        whole_page=whole_page,
        rows=sorted(report.executors, key=lambda row: row.verdict not in _GUILTY),
        guilty=[domain for domain, verdict in verdicts.items() if verdict in _GUILTY],
        trials=list(trials.values())[::-1],
        ticks=_timeline(report),
        **_graph(report, verdicts),
    )


def _graph(report: "Report", verdicts: dict[str, str]) -> dict[str, Any]:
    """Domains on a circle, the convicted together, so that their conflicts cross it."""
    order = sorted(verdicts, key=lambda domain: verdicts[domain] not in _GUILTY)
    nodes = {}
    for number, domain in enumerate(order):
        angle = math.tau * number / len(order)
        nodes[domain] = {
            "name": domain,
            "verdict": verdicts[domain],
            "x": round(_RADIUS * math.cos(angle), 1),
            "y": round(_RADIUS * math.sin(angle), 1),
            "degrees": round(math.degrees(angle), 1),
        }
    lines, totals = {}, {}
    for kind in "agreement", "conflict":
        edges = [
            e for e in report.edges if e.relationship == kind and {e.one, e.other} <= nodes.keys()
        ]
        totals[kind] = len(edges)
        spread = sorted(
            edges, key=lambda edge: hash((nodes[edge.one]["x"], nodes[edge.other]["y"]))
        )
        lines[kind] = [(nodes[edge.one], nodes[edge.other]) for edge in spread[:_LINES_DRAWN]]
    size = max(1.3, min(9, 2.6 * _RADIUS / max(1, len(order))))
    named = len(order) <= _NAMES_DRAWN
    return {"nodes": nodes.values(), "lines": lines, "totals": totals, "size": size, "named": named}


def _timeline(report: "Report") -> list[tuple[float, Any]]:
    """Each dispute, and how far along the axis it is, in percent."""
    if not report.disputes:
        return []
    start, end = report.disputes[0].time, report.disputes[-1].time
    return [
        (round(2 + 96 * ((each.time - start) / (end - start) if end > start else 0.5), 2), each)
        for each in report.disputes
    ]
