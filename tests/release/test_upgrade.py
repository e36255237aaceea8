"""A project that the last release made and ran, under today's metasense."""

import json
import math
import sys
from graphlib import TopologicalSorter

import pandas as pd
import pytest
from dvc.repo import Repo

from metasense.llm import Assistant
from metasense.pipeline.params_file import load_params
from metasense.selection import Answer, Arbiter
from metasense.trials.stored import read_stored

from helpers import edit
from projects import Project, copy_of_the_checkout, stages_run, tiny_project

OWN_STAGE = "  mine:\n    cmd: touch mine.txt\n    outs: [mine.txt]\n"
ADVICE = "Run `metasense init .`"


@pytest.fixture(scope="module")
def old(release, tmp_path_factory):
    """Tests work on copies of it, with today's programs."""
    old_code = {"PYTHONPATH": release.environment["PYTHONPATH"]}
    project = tiny_project(tmp_path_factory.mktemp("old") / "my project", **old_code)
    assert "code" not in stages_run(project.run("dvc", "repro", **old_code))
    project.commit()
    return project


def headlines(project):
    found = json.loads((project.folder / "data/headlines.json").read_bytes())
    return {name: math.nan if value is None else value for name, value in found.items()}


def assert_same_results(project, old):
    before, after = headlines(old), headlines(project)
    # The cascade's choices have changed, as docs/upgrading.md says.
    assert before.keys() <= after.keys()
    before = {name: value for name, value in before.items() if not name.startswith("cascade/")}
    expected = pytest.approx(before, rel=1e-4, abs=1e-6, nan_ok=True)
    assert {name: after[name] for name in before} == expected
    tables = list(old.folder.glob("data/trials/*/*.parquet"))
    assert tables
    for table in tables:
        today = project.folder / table.relative_to(old.folder)
        pd.testing.assert_frame_equal(read_stored(today).frame, read_stored(table).frame)


def test_init_renews_our_files_and_keeps_every_edit(release, tmp_path):
    release.run("metasense", "init", tmp_path)
    edits = {"params.yaml": "# mine\n", "prefect.yaml": "# mine\n", ".gitignore": "/mine\n"}
    edits |= {"dvc.yaml": OWN_STAGE, "flows/monitor.py": "# mine\n"}
    edited = {name: (tmp_path / name).read_text() + text for name, text in edits.items()}
    for name, text in edited.items():
        (tmp_path / name).write_text(text)

    project = Project(tmp_path)
    output = project.run("metasense", "init", ".")
    for name in ("dvc.yaml", "flows/monitor.py"):
        assert f"kept as {name}.1.bak" in output
        assert (tmp_path / f"{name}.1.bak").read_text() == edited.pop(name)
    assert all((tmp_path / name).read_text().startswith(text) for name, text in edited.items())
    assert stages_run(project.run("dvc", "repro", "code")) == ["code"]


@pytest.mark.slow
def test_its_arbiter_adapter_and_answers_open(old, monkeypatch):
    monkeypatch.chdir(old.folder)
    arbiter = Arbiter.load("data/replay/tints/arbiter.json")
    assert arbiter.choose({"own": Answer(0.9, "red"), "vit": Answer(0.4, "blue")}).expert == "own"
    assert 0 < Assistant("data/adapters/ours").ask("What is 2 + 3?", ["5", "6"]).confidence < 1
    for name in ("answers/base/tiny", "answers/tuned/ours", "calibration/tiny/trials"):
        file = f"data/{name}.parquet"
        assert read_stored(old.folder / file).frame.shape == pd.read_parquet(file).shape


@pytest.mark.slow
def test_each_stage_reads_the_releases_outputs_and_says_how_to_upgrade(old, tmp_path):
    project = old.copy(tmp_path / "copy")
    with Repo(str(project.folder)) as repo:
        graph = repo.index.graph
        order = TopologicalSorter({stage: graph.successors(stage) for stage in graph})
        stages = [stage.name for stage in order.static_order()]
    # The last first, so that each reads only what the release wrote.
    for stage in reversed(stages):
        assert ADVICE in project.run("dvc", "repro", "--force", "--single-item", stage)
    # The release's own copy of the flow.
    assert "Results of the tiny profile" in project.run(sys.executable, "flows/reproduce.py")
    assert_same_results(project, old)


@pytest.mark.slow
def test_once_upgraded_it_gives_its_results_and_later_upgrades_rerun_little(old, tmp_path):
    project = old.copy(tmp_path / "copy")
    installed = copy_of_the_checkout(tmp_path / "installed")
    project.environment["PYTHONPATH"] = installed.environment["PYTHONPATH"]

    def upgrade():
        project.run("metasense", "init", ".")
        output = project.run("dvc", "repro")
        assert ADVICE not in output
        return set(stages_run(output))

    assert upgrade() == set(load_params(project.folder / "params.yaml").stages())
    assert_same_results(project, old)
    assert upgrade() == set()

    package = installed.folder / "src/metasense"
    for file in package.glob("metad/**/*.py"):
        file.write_bytes(file.read_bytes() + b"# edited\n")
    ran = upgrade()
    assert {"metad@tints", "calibration"} <= ran
    assert not [s for s in ran if s.startswith(("frozen", "finetune", "answer_", "expert"))]

    edit(package / "experts/transformers_backend.py", '"""', '"""Edited. ')
    assert upgrade() == {"code", "expert@vit", "costs", "selector@tints", "summary"}
