import json

import pytest
from metasense.stages.tracking import ui_hint
from mlflow import MlflowClient

from metasense.cli import main

from helpers import edit


def test_each_run_of_a_stage_is_a_new_record_in_the_chosen_store(project, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{project}/elsewhere.db")
    main(["stage", "questions"])
    edit(project / "params.yaml", "train: 200", "train: 50")
    main(["stage", "questions"])
    client = MlflowClient(uri)
    experiment = client.get_experiment_by_name("metasense").experiment_id
    runs = client.search_runs([experiment], order_by=["start_time"])
    assert [run.data.params["questions.sources.generated.train"] for run in runs] == ["200", "50"]
    assert [run.data.metrics["train/generated"] for run in runs] == [240, 90]  # with 40 free copies
    assert not (project / ".mlflow").exists()


def test_a_broken_store_stops_a_run_early_but_never_costs_a_stage(
    project, error_of, capsys, monkeypatch
):
    (project / "broken.db").write_text("not a database" * 20)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{project}/broken.db")
    assert "correct or unset MLFLOW_TRACKING_URI" in error_of("stage", "preflight")
    assert main(["stage", "questions"]) == 0
    assert "MLflow has no record" in capsys.readouterr().err
    metrics = json.loads((project / "data/metrics/questions.json").read_text())
    assert metrics["test"] == {"generated": 120}


@pytest.mark.parametrize("password", ["secret", "se@cret"])
def test_the_hint_shows_no_password(monkeypatch, password):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"https://me:{password}@mlflow.example/x")
    assert ui_hint() == "MLflow's UI: https://mlflow.example/x"
