"""The base commands without what only Linux has, and with the oldest libraries that we allow."""

import subprocess
import sys

import pandas as pd
import pytest

from import_graph import ROOT
from projects import BIN, Project

# Each command's results, in a process where any use of the system's default encoding by our code
# is an error, and which has no names that Windows lacks.
COMMANDS = """
import os, signal, sys, warnings

warnings.filterwarnings("error", category=EncodingWarning, module="metasense")
for name in ("fork", "getuid", "killpg", "sched_getaffinity", "symlink"):
    setattr(os, name, None)
del signal.SIGKILL, signal.SIGHUP
sys.modules["resource"] = None

from metasense.cli import main
from metasense.selection import Arbiter

for command in (
    "describe", "metad --out out", "calibration --out out", "report --out out/report.html",
    "replay --out out/choices.csv",
):
    name, *flags = command.split()
    assert main([name, "my answers.csv", *flags]) == 0
Arbiter(["模型", "other"]).save("out/arbiter.json")
assert "模型" in Arbiter.load("out/arbiter.json").experts
""".encode("ascii", "backslashreplace").decode()


@pytest.mark.slow
def test_names_survive_where_the_default_encoding_is_not_utf_8(tmp_path):
    answers = pd.read_csv(ROOT / "examples/answers.csv")
    answers.replace({answers.iloc[0, 1]: "模型"}).to_csv(tmp_path / "my answers.csv", index=False)
    user = Project(tmp_path)
    user.environment |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    user.run("python", "-X", "warn_default_encoding", "-c", COMMANDS)
    for name in ("estimates.csv", "calibration.csv", "choices.csv", "report.html"):
        assert "模型" in (tmp_path / "out" / name).read_text(encoding="utf-8")


def test_a_notebook_that_still_has_pandas_2_loaded_is_told_to_restart():
    script = "import pandas; pandas.__version__ = '2.2.2'; from metasense.trials import read_trials"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "restart the kernel" in done.stderr


@pytest.mark.slow
def test_the_oldest_libraries_that_we_allow_give_the_same_results(tmp_path):
    (user := Project(tmp_path)).run(BIN / "uv", "venv", "--python", sys.executable, "env")
    oldest = ["--resolution", "lowest-direct", "--requirement", ROOT / "pyproject.toml"]
    user.run(BIN / "uv", "pip", "install", "--python", "env", *oldest)
    user.run(BIN / "uv", "pip", "install", "--python", "env", "--no-deps", ROOT)
    old, answers = tmp_path / "env/bin/metasense", ROOT / "examples/answers.csv"
    for command in ("metad", "calibration", "replay"):
        assert user.run(old, command, answers) == user.run("metasense", command, answers)
    user.run(old, "report", answers)
    user.run(old, "metad", answers, "--method", "bayes", "--draws", "200", "--out", "out")
