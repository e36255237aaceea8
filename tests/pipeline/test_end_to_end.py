"""The quick profile in a copy of the project, through the real DVC, Stan, MLflow and Prefect."""

import json
import re
import subprocess
import sys

import pandas as pd
import pytest

from metasense.trials.stored import read_stored

from helpers import edit, profile
from projects import Project, copy_of_the_checkout, eventually, free_port, request, stages_run

pytestmark = pytest.mark.slow
STAGES = set(profile("quick").stages())
AFTER_A_BANDIT_PARAM = ["replay@digits", "sweep@digits", "summary"]


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = copy_of_the_checkout(tmp_path_factory.mktemp("run") / "my project")
    # Other tests run beside this one.
    edit(project.folder / "params.yaml", "precision: auto", "precision: auto\n  threads: 1")
    project.first_output = project.run("dvc", "repro")
    return project


def test_the_run_covers_every_stage_and_ends_with_the_headlines(finished):
    assert set(stages_run(finished.first_output)) == STAGES
    ending = finished.first_output.partition("Running stage 'summary'")[2]
    assert all(text in ending for text in ("resnet18+dinov2", "ours_head", "MLflow's UI"))


def test_the_reported_numbers_follow_from_the_trial_tables(finished):
    data = finished.folder / "data"
    correct = pd.concat(
        [read_stored(path).frame["correct"][100:] for path in data.glob("trials/*/*.parquet")],
        axis=1,
    )
    replay = json.loads((data / "metrics/replay-digits.json").read_text())
    assert replay["best_single"] == pytest.approx(correct.mean().max())
    assert replay["oracle"]["accuracy"] == pytest.approx(correct.any(axis=1).mean())
    assert replay["best_single"] > 0.3

    answers = read_stored(data / "answers/tuned/ours.parquet").frame
    head = answers.query("expert == 'ours_head' and split == 'test'")
    calibration = json.loads((data / "metrics/calibration.json").read_text())["smollm2"][
        "in_domain"
    ]
    brier = ((head["confidence"] - head["correct"]) ** 2).mean()
    assert calibration["ours_head"]["brier"] == pytest.approx(brier)
    assert brier < calibration["base_softmax"]["brier"]


def test_ask_answers_with_the_pipelines_adapter(finished):
    command = ["metasense", "ask", "What is 2 + 3?", "--json"]
    reply = json.loads(
        subprocess.check_output(command, cwd=finished.folder, env=finished.environment)
    )
    assert reply["answer"]
    assert 0 < reply["confidence"] < 1


def test_mlflow_holds_params_metrics_curves_and_artifacts_of_every_stage(finished):
    client, (parent,) = finished.mlflow(), finished.runs()
    runs = {run.info.run_name: run for run in finished.runs(parent)}
    assert set(runs) == STAGES - {"code"}
    for run in (parent, *runs.values()):
        assert run.info.status == "FINISHED"
        assert run.data.params
        assert run.data.metrics.keys() - {"seconds"}
    metad = runs["metad@digits"].info.run_id
    steps = [point.step for point in client.get_metric_history(metad, "meta_d/dinov2")]
    assert sorted(steps) == list(range(100, 400, 50))
    assert "meta_d.png" in {artifact.path for artifact in client.list_artifacts(metad)}
    assert parent.data.metrics.keys() >= {
        "calibration/smollm2/in_domain/ours_head/brier",
        "expert/dinov2/digits/accuracy",
        "metad/digits/mean_meta_d/dinov2",
        "replay/digits/metacognitive/gain",
    }


def test_the_registered_selector_answers_raw_images_as_its_experts_did(finished, tmp_path):
    data = finished.folder / "data"
    trials = {
        name: read_stored(data / f"trials/{name}/digits.parquet").frame.head(8)
        for name in ("resnet18", "dinov2")
    }
    images = pd.read_parquet(data / "images/pool.parquet").loc[trials["dinov2"]["item"], ["image"]]
    images.to_parquet(tmp_path / "images.parquet")
    script = (
        "import sys, mlflow, pandas; mlflow.set_tracking_uri(sys.argv[1]);"
        "model = mlflow.pyfunc.load_model('models:/metasense-selector-digits/latest');"
        "print(model.predict(pandas.read_parquet('images.parquet')).to_json(orient='records'))"
    )
    store = f"sqlite:///{finished.folder}/.mlflow/mlflow.db"
    output = Project(tmp_path).run(sys.executable, "-c", script, store)
    replies = json.loads(output.splitlines()[-1])
    expected = [trials[reply["expert"]]["prediction"][n] for n, reply in enumerate(replies)]
    assert [reply["prediction"] for reply in replies] == expected
    assert len(replies) == 8
    assert all(0 < reply["p_correct"] < 1 for reply in replies)


def test_the_report_agrees_with_the_sweep(finished):
    swept = pd.read_csv(finished.folder / "data/sweep/digits/sweep.csv").set_index("variant")
    page = (finished.folder / "data/report.html").read_text(encoding="utf-8")
    assert f"is right on {swept.at['metacognitive feedback=full', 'accuracy']:.1%} of 300" in page
    assert "Does ours_head beat simple scaling, in domain?" in page


def test_dvc_shows_the_metrics_and_plots(finished):
    assert "linucb" in finished.run("dvc", "metrics", "show", "--json")
    finished.run("dvc", "plots", "show")
    assert "confidence_loss" in (finished.folder / "dvc_plots/index.html").read_text()


def test_a_second_repro_does_nothing(finished):
    output = finished.run("dvc", "repro")
    assert stages_run(output) == []
    assert "up to date" in output


def test_a_bandit_param_reruns_only_the_replay_and_what_follows(finished):
    edit(finished.folder / "params.yaml", "alpha: 0.5", "alpha: 2.0")
    assert stages_run(finished.run("dvc", "repro")) == AFTER_A_BANDIT_PARAM


def test_the_flow_runs_the_stale_stages_of_the_same_graph(finished):
    edit(finished.folder / "params.yaml", "sigma: 0.5", "sigma: 0.1")
    output = finished.run(sys.executable, "flows/reproduce.py")
    states = dict(re.findall(r"Task run '(.+?)' - Finished in state (\w+)", output))
    assert states == dict.fromkeys(STAGES, "Cached") | dict.fromkeys(
        AFTER_A_BANDIT_PARAM, "Completed"
    )
    assert "Results of the quick profile" in output
    assert stages_run(finished.run("dvc", "repro")) == []


def test_a_bad_param_stops_dvc_without_a_traceback_or_a_loss(finished):
    params = finished.folder / "params.yaml"
    edit(params, "runs: 5", "runs: 0")
    output = finished.run("dvc", "repro", status=255)
    edit(params, "runs: 0", "runs: 5")
    assert "replay.lints.runs: must be greater than or equal to 1" in output
    assert "Traceback" not in output
    assert stages_run(finished.run("dvc", "repro")) == []
    assert (finished.folder / "data/replay/digits/checkpoints.csv").exists()


def test_the_ui_serves_the_projects_runs(finished):
    port, search = free_port(), "/api/2.0/mlflow/experiments/search?max_results=9"
    with finished.started("metasense", "ui", "--port", str(port)):
        found = eventually(lambda: request(port, search))
    assert "metasense" in {experiment["name"] for experiment in found["experiments"]}
