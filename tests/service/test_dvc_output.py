"""Flows judge a stage by DVC's messages, so these tests take them from DVC itself."""

import logging
import sys

import pytest
from dvc.repo import Repo
from dvc.rwlock import rwlock
from ruamel.yaml import YAML

from metasense.errors import TransientError
from metasense.service import commands
from metasense.service.commands import dvc, run_command
from metasense.service.processes import python_module
from metasense.service.stage_tasks import RUNS

pytestmark = pytest.mark.slow
COMMANDS = {
    "good": "echo working && echo result > good.txt",
    "transient": "exit 75",
    "killed": "kill -9 $$",
    "killed_in_its_shell": f"{sys.executable} -c 'import os; os.kill(os.getpid(), 9)'; exit $?",
    "wrong": "echo 'error: No such model.' && echo 'A helper exited with 137' && exit 1",
}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(commands, "get_run_logger", lambda: logging.getLogger("task"))
    Repo.init(str(tmp_path), no_scm=True).close()
    stages = {name: {"cmd": cmd, "outs": [f"{name}.txt"]} for name, cmd in COMMANDS.items()}
    (tmp_path / "input.txt").write_text("DVC restores the outputs of a stage that has inputs.")
    stages["good"]["deps"] = ["input.txt"]
    YAML().dump({"stages": stages}, tmp_path / "dvc.yaml")
    return tmp_path


def repro(folder, *arguments):
    return run_command(dvc("repro", "--single-item", *arguments), folder, {})


def test_a_stage_that_runs_is_told_from_one_that_is_cached(folder, caplog):
    assert repro(folder, "--dry", "good").said(RUNS)
    with caplog.at_level(logging.INFO, "task"):
        ran = repro(folder, "good")
    assert (ran.said(RUNS), ran.failure()) == (True, None)
    logged = [record.getMessage() for record in caplog.records if record.name == "task"]
    assert logged[-2:] == ["Running stage 'good':", "working"]
    (folder / "good.txt").unlink()
    restored = repro(folder, "good")
    assert (restored.said(RUNS), restored.failure()) == (False, None)


@pytest.mark.parametrize("stage", ["transient", "killed", "killed_in_its_shell"])
def test_a_stage_that_was_killed_or_asks_for_it_is_tried_again(folder, stage):
    with pytest.raises(TransientError):
        repro(folder, stage).failure()


def test_a_stages_own_error_is_the_tasks_message(folder):
    failure = repro(folder, "wrong").failure()
    assert (failure.is_failed(), failure.message) == (True, "No such model.")


def test_a_stage_that_another_dvc_blocks_is_tried_again(folder):
    with Repo(str(folder)) as repo:
        with rwlock(repo.tmp_dir, repo.fs, "another", [], [str(folder / "good.txt")], False):
            blocked = repro(folder, "good")
        with repo.lock:
            locked_out = run_command(python_module("dvc", "repro", "good"), folder, {})
    for ended in (blocked, locked_out):
        with pytest.raises(TransientError):
            ended.failure()
