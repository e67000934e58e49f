"""A whole evaluation, at a small scale. It is too long for the quick tests."""

import json

from vaws_spark.simulation import figures, plots


def test_every_figure_is_drawn(tmp_path):
    drawn = [*plots.draw(figures.Evaluation(seeds=1, scale=0.01).figures(), tmp_path)]
    assert [path.name for path in drawn] == [f"figure-{n:02}.png" for n in range(4, 15)]
    for path in drawn:
        series = json.loads(path.with_suffix(".json").read_text())["series"]
        assert "ours" in {each["role"] for each in series}
