"""A run that was killed never shows in MLflow as finished."""

import os
import signal
import socket

import pytest
from ruamel.yaml import YAML

from metasense.cli import main
from metasense.pipeline import runner
from metasense.pipeline.outcome import Outcome

from projects import Project, eventually

# Our runner around stages that only wait to be let go.
STAGE = """
import pathlib, sys, time
from metasense.pipeline import paths, runner
from metasense.pipeline.outcome import Outcome
from metasense.pipeline.params_file import load_params

def work(stage, params):
    pathlib.Path(f"{stage}.began").touch()
    while stage == "slow":
        time.sleep(0.1)
    return Outcome({}, {})

runner._run = work
runner.run_stage(sys.argv[1], load_params(paths.PARAMS))
"""


def statuses(project):
    """Of each run of the pipeline, and then of its stages."""
    return [[r.info.status for r in (run, *project.runs(run))] for run in project.runs()]


def with_stages(folder, second_command):
    (folder / "stage.py").write_text(STAGE)
    first = {"cmd": "python stage.py first", "outs": ["first.began"]}
    second = {"cmd": second_command, "deps": ["first.began"]}
    YAML().dump({"stages": {"first": first, "second": second}}, folder / "dvc.yaml")
    (project := Project(folder)).run("dvc", "init", "--no-scm")
    return project


@pytest.mark.slow
@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ("python stage.py slow", ["KILLED", "FINISHED", "KILLED"]),
        ("touch slow.began && sleep 600", ["KILLED", "FINISHED"]),
    ],
    ids=["in a stage", "between our stages"],
)
def test_a_kill_shows_once_any_process_sends_records(project, second, expected):
    project = with_stages(project, second)
    with project.started("dvc", "repro") as dvc:
        eventually((project.folder / "slow.began").exists)
        assert main(["send"]) == 0
        assert statuses(project) == [[status.replace("KILLED", "RUNNING") for status in expected]]
        os.killpg(dvc.pid, signal.SIGKILL)
    eventually(lambda: main(["send"]) == 0 and statuses(project) == [expected])


@pytest.mark.slow
def test_a_run_ends_well_with_the_stage_that_was_asked_for(project):
    project = with_stages(project, "exit 1")
    project.run("dvc", "repro", "first")
    assert main(["send"]) == 0
    assert statuses(project) == [["FINISHED", "FINISHED"]]


def run_images(monkeypatch, error=None):
    def work(stage, params):
        if error:
            raise error
        return Outcome({}, {})

    monkeypatch.setattr(runner, "_run", work)
    return main(["stage", "images"])


def test_ctrl_c_shows_at_once_and_a_later_stage_does_not_undo_a_failure(project, monkeypatch):
    assert run_images(monkeypatch, KeyboardInterrupt()) == 130
    assert statuses(Project(project)) == [["KILLED", "KILLED"]]
    assert run_images(monkeypatch, OSError("no")) == 1
    assert run_images(monkeypatch) == 0
    assert statuses(Project(project)) == [["FAILED", "KILLED", "FAILED", "FINISHED"]]


@pytest.mark.slow
def test_a_run_on_another_machine_is_left_open(project, monkeypatch):
    project = with_stages(project, "true")
    project.run("dvc", "repro")
    monkeypatch.setattr(socket, "gethostname", lambda: "elsewhere")
    assert main(["send"]) == 0
    assert statuses(project) == [["RUNNING", "FINISHED"]]
