import json
import subprocess
import sys
from dataclasses import replace
from datetime import timedelta
from html.parser import HTMLParser

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake
from helpers import HOSTILE, history
from typer.testing import CliRunner

from vaws_spark.audit.events import Conviction, Difference, Pardoned, now
from vaws_spark.audit.ledger import Ledger
from vaws_spark.cli.main import app


def vaws(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments)])
    return result.exit_code, result.output


@pytest.fixture
def ledger(tmp_path):
    ledger = Ledger(tmp_path / "ledger")
    ledger.append("app-1", history(), with_samples=True)
    return ledger


def test_events_come_back_as_they_went_in(tmp_path):
    events = history()
    Ledger(tmp_path).append("app-1", events, with_samples=True)
    report = Ledger(tmp_path).report()
    assert list(report.convictions) == [e for e in events if type(e).__name__ == "Conviction"]
    assert [dispute.wrong for dispute in report.disputes] == [[HOSTILE, "b"], ["c", "d"], ["e"]]
    assert (report.partitions, report.unchecked) == (7, 2)
    assert [doubt.no_backer_left for doubt in report.doubts] == [2]


def test_applications_append_at_the_same_time(tmp_path):
    script = (
        "import sys; from vaws_spark.audit.ledger import Ledger\n"
        "from vaws_spark.audit.events import Settled\n"
        "for _ in range(5): Ledger(sys.argv[1]).append('app', [Settled('stage', 1, 0)])"
    )
    rivals = [subprocess.Popen([sys.executable, "-c", script, tmp_path / "new"]) for _ in range(3)]
    assert [rival.wait() for rival in rivals] == [0, 0, 0]
    assert Ledger(tmp_path / "new").report().partitions == 15


def test_a_pardon_lifts_one_conviction(ledger):
    assert vaws("pardon", ledger.path, "b") == (0, "Pardoned b.\n")
    assert ledger.convicted() == {HOSTILE, "c", "d", "e"}
    code, output = vaws("pardon", ledger.path, "b")
    assert code == 1
    assert "'b' is not convicted" in output


def conviction(**changes):
    return replace(Conviction("a", "stage 1", 0, ("b",), 24, Difference(1, 2)), **changes)


def test_a_mistrial_voids_only_its_own_applications_conviction(tmp_path):
    ledger = Ledger(tmp_path)
    ledger.append("unlucky", [conviction(stage="void")])
    ledger.append("sound", [conviction()])
    ledger.append("unlucky", [Pardoned("a", mistrial=True)])
    assert ledger.convicted() == {"a"}
    assert [each.stage for each in ledger.report().convictions] == ["stage 1"]


def test_a_pardon_holds_against_a_clock_that_was_ahead(tmp_path):
    Ledger(tmp_path).append("app", [conviction(time=now() + timedelta(hours=1))])
    Ledger(tmp_path).pardon("a")
    assert Ledger(tmp_path).convicted() == set()


@pytest.mark.parametrize("path", ["file:{}/x", "file://{}/x", "~/x"])
def test_a_path_can_be_spelled_as_spark_or_a_shell_would(tmp_path, monkeypatch, path):
    monkeypatch.setenv("HOME", str(tmp_path))
    Ledger(path.format(tmp_path)).append("app", [conviction(stage="undecodable \udcff")])
    assert Ledger(path.format(tmp_path)).convicted() == Ledger(tmp_path / "x").convicted() == {"a"}


def test_a_damaged_file_gets_a_message(ledger, tmp_path):
    next(tmp_path.rglob("*.parquet")).write_bytes(b"damaged")
    code, output = vaws("report", ledger.path)
    assert (code, output[:6]) == (1, "Error:")


def test_the_report_as_text_and_as_json(ledger):
    _, text = vaws("report", ledger.path)
    assert "5 convictions" in text
    assert "\x1b" not in text
    assert len(json.loads(vaws("report", ledger.path, "--json")[1])["convictions"]) == 5
    assert (
        "app-1, job 1, stage 1: 5 vouched for with good-1"
        in vaws("report", ledger.path, "--host", "b")[1]
    )


def test_the_page_is_self_contained_and_text_stays_text(ledger, tmp_path):
    class Page(HTMLParser):
        tags, attributes, text = set(), set(), ""

        def handle_starttag(self, tag, attributes):
            self.tags.add(tag)
            self.attributes.update(dict(attributes))

        def handle_data(self, data):
            self.text += data

    assert vaws("report", ledger.path, "--html", tmp_path / "page.html")[0] == 0
    (page := Page()).feed((tmp_path / "page.html").read_text())
    assert {"svg", "circle", "line", "details"} <= page.tags
    assert not page.tags & {"script", "img", "link"}
    assert not page.attributes & {"src", "href", "onerror"}
    assert page.text.count("<img src=x onerror=alert(1)>") > 3


def test_what_is_not_a_ledger_of_ours_is_refused(ledger, tmp_path):
    write_deltalake(tmp_path / "other", pa.table({"x": [1]}))
    rows = DeltaTable(ledger.path).to_pyarrow_dataset().to_table().slice(0, 1)
    write_deltalake(
        ledger.path, rows.set_column(0, "format", pa.array([2], pa.int32())), mode="append"
    )
    for path, message in [
        (tmp_path / "nothing", "no ledger"),
        (tmp_path / "other", "is not a ledger"),
        (ledger.path, "Upgrade"),
        (tmp_path / "copy [1]" / "ledger", "a path with ["),
    ]:
        code, output = vaws("report", path)
        assert code == 1
        assert message in output
    assert not (tmp_path / "nothing").exists()
