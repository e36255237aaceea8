"""DVC's own commands, on a project from `metasense init`."""

import json

import pytest

from helpers import edit
from projects import Project, stages_run

pytestmark = pytest.mark.slow
GAIN = "replay/tints/linucb/gain"


@pytest.fixture
def project(tiny, tmp_path):
    return tiny.copy(tmp_path / "copy")


def test_a_changed_param_shows_in_the_diff_and_going_back_gets_a_run_too(tiny, project):
    edit(project.folder / "params.yaml", "alpha: 0.5", "alpha: 50.0")
    assert stages_run(project.run("dvc", "repro")) == ["replay@tints", "sweep@tints", "summary"]
    diff = json.loads(project.run("dvc", "metrics", "diff", "--json"))["data/headlines.json"][GAIN]
    project.run("git", "checkout", "params.yaml")
    assert stages_run(project.run("dvc", "repro")) == ["summary"]
    assert project.output_hashes() == tiny.output_hashes()

    (first,), (changed, back) = tiny.runs(), project.runs()
    assert (diff["old"], diff["new"]) == (first.data.metrics[GAIN], changed.data.metrics[GAIN])
    assert changed.data.metrics.keys() == first.data.metrics.keys()
    assert (back.data.metrics, back.data.params) == (first.data.metrics, first.data.params)
    assert changed.data.params["replay.linucb.alpha"] == "50.0"
    assert changed.data.tags["sha256.images"] == first.data.tags["sha256.images"]
    assert changed.data.tags["mlflow.source.git.commit"] in project.run("git", "rev-parse", "HEAD")
    figures = project.mlflow().list_artifacts(back.info.run_id, "metad/tints")
    assert "metad/tints/meta_d.png" in {artifact.path for artifact in figures}


def test_experiments_are_runs_in_the_projects_store(project):
    for name, flags in {
        "apart": ["--temp", "-S", "calibration.bins=5"],
        "here": ["-S", "profile=x"],
    }.items():
        project.run("dvc", "exp", "run", "--name", name, *flags)
    found = {
        r.info.run_name: (r.data.params["calibration.bins"], r.data.tags["profile"])
        for r in project.runs()
    }
    assert found == {"apart": ("5", "tiny"), "here": ("15", "x")}
    assert "apart" in project.run("dvc", "exp", "list")


def test_a_clone_pulls_all_the_results_and_has_nothing_to_run(project, tmp_path):
    project.run("dvc", "remote", "add", "--default", "disk", tmp_path / "remote")
    project.run("dvc", "add", "images/tints")
    project.run("dvc", "commit", "--force")
    project.run("git", "add", "--force", "models")
    project.commit()
    project.run("dvc", "push")
    project.run("git", "clone", "--quiet", ".", tmp_path / "clone")
    (clone := Project(tmp_path / "clone")).run("dvc", "pull")
    assert stages_run(clone.run("dvc", "repro")) == []
    for name in ("data/report.html", "data/adapters/ours/adapter_model.safetensors"):
        assert (clone.folder / name).read_bytes() == (project.folder / name).read_bytes()


def test_an_edited_function_reruns_its_expert_and_no_other(project):
    edit(project.folder / "models/own.py", "eye(3)", "eye(3)[:, :2]")
    ran = stages_run(project.run("dvc", "repro", "expert@own", "expert@vit"))
    assert ran == ["preflight", "expert@own"]
