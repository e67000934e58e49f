import re
import subprocess
import sys
from pathlib import Path

import pytest

VAWS = Path(sys.executable).with_name("vaws")
README = Path(__file__).parents[2] / "README.md"


def demo(*files):
    return subprocess.run([VAWS, "demo", *files], capture_output=True, text=True)


def test_the_demo_shows_a_wrong_answer_a_right_one_and_the_exclusion(tmp_path):
    (tmp_path / "_one, two [3].txt").write_text("naïve words here\r\n" * 300, encoding="utf-8-sig")
    (tmp_path / "one line.txt").write_text("word " * 3000)
    done = demo(*tmp_path.iterdir())
    assert (done.returncode, done.stderr) == (0, "")
    assert re.search(r"Plain Spark: +3,8\d\d words  WRONG", done.stdout)
    assert re.search(r"Verified: +3,900 words  right", done.stdout)
    assert "Excluded: executor 2." in done.stdout
    assert "runs only on executors 0, 1, 3, 4." in done.stdout


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "No such file"), (b" \n", "no words"), ("é".encode("utf-16"), "not UTF-8")],
)
def test_unusable_text_is_refused_by_its_cause(tmp_path, monkeypatch, content, message):
    monkeypatch.chdir(tmp_path)
    if content is not None:
        Path("t").write_bytes(content)
    done = demo("t")
    assert done.returncode != 0
    assert message in done.stderr


def test_the_readme_example_runs(tmp_path):
    (tmp_path / "books").mkdir()
    (tmp_path / "books" / "one.txt").write_text("to be or not to be\n")
    (example,) = re.findall(r"```python\n(.*?)```", README.read_text(), re.DOTALL)
    output = subprocess.check_output([sys.executable, "-c", example], cwd=tmp_path, text=True)
    assert "('be', 2)" in output
    assert "0 convictions" in output
