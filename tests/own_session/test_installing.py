"""A user's own project, outside the checkout, with only our wheel installed."""

import shutil
import subprocess
import sys
import venv

import pytest
from examples import ROOT, blocks, fill


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    home = tmp_path_factory.mktemp("project")
    venv.create(home / "venv", with_pip=True)
    fill(home)

    def run(program, *arguments):
        command = [home / "venv/bin" / program, *arguments]
        done = subprocess.run(command, cwd=home, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout

    subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", ROOT], cwd=home, check=True
    )
    (wheel,) = home.glob("vaws_spark-*-py3-none-any.whl")
    extras = "" if shutil.which("java") else "[java]"
    run("pip", "install", "-c", ROOT / "constraints.txt", f"{wheel}{extras}", "pytest")
    (home / "test_job.py").write_text(*blocks(ROOT / "docs/testing.md", "python"))
    return run


def test_the_demo_runs(run):
    assert "Excluded: executor 2." in run("vaws", "demo")


def test_the_readme_example_runs(run):
    output = run("python", "-c", *blocks(ROOT / "README.md", "python"))
    assert "('w4', 37)" in output
    assert "0 convictions" in output


def test_the_documented_test_passes(run):
    assert "1 passed" in run("pytest", "test_job.py")


def test_a_missing_extra_is_named(run):
    program = """
import vaws_spark as vaws
for name in "Ledger", "WindowTable":
    try:
        getattr(vaws, name)
    except vaws.ConfigurationError as error:
        print(error)
"""
    assert run("python", "-c", program).count("`delta` extra") == 2
    for name, extra in ("sketches", "sketches"), ("sites", "sites"), ("detect", "delta"):
        program = f"try: import vaws_spark.{name}\nexcept Exception as error: print(error)"
        assert f"`{extra}` extra" in run("python", "-c", program)
