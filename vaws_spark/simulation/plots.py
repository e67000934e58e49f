"""Drawing the evaluation's figures."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from vaws_spark.errors import ConfigurationError
from vaws_spark.simulation.figures import Figure, Role

try:
    import matplotlib.figure
except ImportError as error:
    raise ConfigurationError(
        "Plots need the package's `plots` extra: pip install '.[plots]'"
    ) from error

_STYLES: dict[Role, dict[str, Any]] = {
    "paper": {"linestyle": "--"},
    "ours": {"linewidth": 2.5},
    "equation": {"linestyle": ":"},
    "corrected": {"linestyle": "--"},
    "other": {"linestyle": "", "marker": "o"},
}


def draw(figures: Iterable[Figure], directory: Path) -> Iterator[Path]:
    """Write each as a picture, with its numbers beside it, and yield the picture's path."""
    directory.mkdir(parents=True, exist_ok=True)
    for figure in figures:
        canvas = matplotlib.figure.Figure(figsize=(9, 4.5), layout="constrained")
        axes = canvas.subplots()
        cases = list(dict.fromkeys(series.case for series in figure.series))
        for series in figure.series:
            label = ": ".join(filter(None, [series.case, series.name]))
            colour = f"C{cases.index(series.case)}"
            axes.plot(series.x, series.y, color=colour, label=label, **_STYLES[series.role])
        title = f"Figure {figure.number}. {figure.title}"
        axes.set(title=title, xlabel=figure.x_label, ylabel=figure.y_label)
        axes.grid(alpha=0.3)
        canvas.legend(loc="outside right center", fontsize="small")
        path = directory / f"figure-{figure.number:02}.png"
        canvas.savefig(path)
        path.with_suffix(".json").write_text(json.dumps(asdict(figure), default=list))
        yield path
