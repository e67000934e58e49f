"""The text of `VerifiedDataFrame.explain`."""

from collections.abc import Sequence
from textwrap import indent

from vaws_spark.queries.jvm import Fragment, Kind

_SEALED = "Each reader checks its blocks against the agreed digests."
_CHECKED = "The driver checks its blocks against the agreed digests"
_HOW: dict[Kind, str] = {
    "shuffle": f"shuffled. {_SEALED}",
    "range": f"split into ranges, which the driver fixes from a verified sample. {_SEALED}",
    "limit": f"cut short and gathered in one partition. {_SEALED}",
    "broadcast": f"broadcast. {_CHECKED}, and builds the table.",
    "subquery": f"a subquery. {_CHECKED}, and puts the value in the plan.",
    "held": f"cached, or admitted by vaws.once. {_SEALED}",
    "result": f"the result. {_CHECKED}.",
}


def describe(fragments: Sequence[Fragment], replicas: int) -> str:
    lines = [
        "== Verified Plan ==",
        f"Each step is a stage, whose every partition runs on {replicas} failure domains.",
    ]
    for fragment in fragments:
        lines += ["", f"Step {fragment.number}: {_HOW[fragment.kind]}"]
        lines.append(indent(fragment.java.text().rstrip(), "  "))
    return "\n".join(lines)
