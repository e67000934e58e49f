"""The docs' examples and the notebooks. Those that need a session of their own are run there."""

import runpy
import tempfile
from contextlib import nullcontext

import pytest
from examples import GUESSER, PAGES, ROOT, SCANNER, blocks, commands, fill
from helpers import history
from typer.testing import CliRunner

import vaws_spark as vaws
from vaws_spark.cli.main import app

# The README's starts a cluster, and testing.md has a test module: see test_installing.py.
# Those of sites.md are run by test_sites.py.
PYTHON = [p for p in PAGES if blocks(p, "python") and p.stem not in ("README", "testing", "sites")]
COMMANDS = [words for words in commands("vaws") if not {"demo", "--master", "sites"} & set(words)]


@pytest.fixture
def workspace(tmp_path, monkeypatch, spark):
    """Spark resolves relative paths against its own directory, which is not the test's."""
    fill(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("page", PYTHON, ids=lambda page: page.stem)
def test_the_python_examples_run(spark, control, workspace, page):
    names = {"spark": spark, "vaws": vaws}
    for block in blocks(page, "python"):
        exec(compile(block.replace('"/data/', f'"{workspace}/'), page, "exec"), names)
    assert not control.report().convictions


@pytest.mark.parametrize("words", COMMANDS, ids=" ".join)
def test_the_commands_run(spark, workspace, monkeypatch, words):
    monkeypatch.setattr("vaws_spark.cli.sessions.session", lambda _: nullcontext(spark))
    vaws.Ledger("ledger").append("app", history())
    if words[1] == "check":
        vaws.verify(spark.range(0, 1, 1, 1)).write.parquet(str(workspace / words[2]))
    done = CliRunner().invoke(app, [word.replace("10.0.0.7", "b") for word in words[1:]])
    assert done.exit_code == 0, done.output
    if words[1] == "detect":
        assert (GUESSER if words[2] == "brute-force" else SCANNER) in done.output


def test_every_other_command_is_one_that_some_test_runs():
    assert {words[0] for words in commands()} == {"vaws", "spark-submit", "pip"}


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        ("catch_a_liar", ["Plain Spark counts 99,", "it counts 100,000.", "Excluded: ['"]),
        ("verified_sql", ["|Accra|1349", "== Verified Plan ==", "cannot verify the command"]),
        ("windows_and_detection", ["(12 revised)", f"{SCANNER} touched 150 ports"]),
    ],
)
@pytest.mark.usefixtures("workspace")
def test_the_notebooks_run(spark, control, capsys, name, lines):
    path = ROOT / f"notebooks/{name}.py"
    assert path.read_text().startswith("# Databricks notebook source\n")
    assert runpy.run_path(str(path), {"spark": spark})["spark"] is spark
    output = capsys.readouterr().out
    assert [line for line in lines if line not in output] == [], output
    assert control.excluded == set()
