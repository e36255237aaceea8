import json
import shutil

import pytest
from mlflow import MlflowClient

from metasense.cli import main
from metasense.tracking.store import ui_hint

from helpers import edit
from projects import BIN, Project, eventually, free_port, request


def runs_in(uri, stage):
    client = MlflowClient(uri)
    experiment = client.get_experiment_by_name("metasense").experiment_id
    return client.search_runs([experiment], f"tags.stage = '{stage}'", order_by=["start_time"])


def test_each_run_of_a_stage_is_a_new_record_in_the_chosen_store(project, monkeypatch, error_of):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{project}/elsewhere.db")
    main(["stage", "questions"])
    edit(project / "params.yaml", "train: 200", "train: 50")
    main(["stage", "questions"])
    runs = runs_in(uri, "questions")
    assert [run.data.params["questions.sources.generated.train"] for run in runs] == ["200", "50"]
    assert [run.data.metrics["train/generated"] for run in runs] == [240, 90]  # with 40 free copies
    assert not (project / ".mlflow/mlflow.db").exists()

    error_of("stage", "metad@digits")
    (failed,) = runs_in(uri, "metad@digits")
    assert (failed.info.status, "is not there" in failed.data.tags["error"]) == ("FAILED", True)


@pytest.mark.slow
def test_a_server_that_is_down_costs_no_work_and_gets_the_record_once(
    project, error_of, capsys, monkeypatch
):
    port, outbox = free_port(), project / ".mlflow/outbox"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"http://127.0.0.1:{port}")
    assert main(["stage", "questions"]) == 0
    assert "The record is kept" in capsys.readouterr().err
    metrics = json.loads((project / "data/metrics/questions.json").read_text())
    assert metrics["test"] == {"generated": 120}
    assert "does not answer" in error_of("send")

    shutil.rmtree(project / "data")
    shutil.copytree(outbox, project / "again")
    (project / "server").mkdir()
    with Project(project / "server").started(BIN / "metasense", "ui", "--port", str(port)):
        eventually(lambda: request(port, "/api/2.0/mlflow/experiments/search?max_results=1"))
        assert main(["send"]) == 0
        # As after a crash between sending a record and deleting it.
        shutil.copytree(project / "again", outbox, dirs_exist_ok=True)
        assert main(["send"]) == 0
        (run,), client = runs_in(uri, "questions"), MlflowClient(uri)
        assert len(client.get_metric_history(run.info.run_id, "test/generated")) == 1
        assert [a.path for a in client.list_artifacts(run.info.run_id)] == ["questions.parquet"]
    assert not list(outbox.iterdir())


@pytest.mark.parametrize("password", ["secret", "se@cret"])
def test_the_hint_shows_no_password(monkeypatch, password):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"https://me:{password}@mlflow.example/x")
    assert ui_hint() == "MLflow's UI: https://mlflow.example/x"
