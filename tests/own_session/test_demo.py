import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from helpers import eventually

VAWS = Path(sys.executable).with_name("vaws")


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


def test_ctrl_c_ends_a_command_quietly_and_leaves_nothing(tmp_path):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen([VAWS, "demo"], env=env, start_new_session=True, **pipes) as command:
        family = psutil.Process(command.pid).children
        assert eventually(lambda: len([p for p in family(True) if p.name() == "java"]) > 2)
        processes = family(True)
        os.killpg(command.pid, signal.SIGINT)  # as a terminal does
        assert (command.communicate()[1].strip(), command.returncode) == ("", 130)
    assert [p for p in processes if p.is_running() and p.status() != psutil.STATUS_ZOMBIE] == []
    assert list(tmp_path.iterdir()) == []
