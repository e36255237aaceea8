"""A router and fusion, from a table of texts to the models in MLflow's registry."""

from pathlib import Path

import mlflow
import pandas as pd
import pytest

from metasense.deployment.selector import Selector
from metasense.experts import ExpertItem
from metasense.pipeline import paths
from metasense.pipeline.params_file import load_params
from metasense.pipeline.registered_arbiter import arbiter_to_register, model_of
from metasense.pipeline.replay_inputs import matrix_of
from metasense.projects.own_params import OwnData
from metasense.stages import expert, preflight, selector, tables
from metasense.tracking import store
from metasense.tracking.registry import register

TOPICS = ["cats", "tax"]
SPECIALISTS = """\
from metasense.experts import Expert, ExpertAnswer

class Cats(Expert):
    topic = "cats"

    def answer(self, items):
        return [self.reply(item.content) for item in items]

    def reply(self, text):
        is_good = ("fine" in text) == (self.topic in text)
        chances = [0.2, 0.8] if is_good else [0.8, 0.2]
        return ExpertAnswer("good" if is_good else "bad", 0.8, probabilities=chances)

class Tax(Cats):
    topic = "tax"
"""


@pytest.fixture
def taught(tmp_path, monkeypatch):
    """Runs the stages with a policy. Each expert is right on its own topic alone."""
    monkeypatch.chdir(tmp_path)
    for folder in ("models", "tables"):
        Path(folder).mkdir()
    Path("models/own.py").write_text(SPECIALISTS)
    rows = [
        (f"letter {number} about {topic} is {word} in my view", label)
        for number in range(100)
        for topic in TOPICS
        for word, label in (("fine", "good"), ("poor", "bad"))
    ]
    pd.DataFrame(rows, columns=["text", "label"]).to_csv("tables/t.csv", index=False)
    (data := OwnData()).add_table(Path("tables/t.csv"), None, None)
    paths.PARAMS.write_text(data.params_text("t"), encoding="utf-8")
    experts = {n: {"backend": "custom", "model": f"models/own.py:{n.title()}"} for n in TOPICS}

    def run(policy):
        params = load_params(paths.PARAMS, {"experts": experts, "replay.policy": policy})
        preflight.run(params)
        tables.run(params)
        for name in experts:
            expert.run(params, name)
        arbiter_to_register(params, "t", matrix_of(params, "t")).save(paths.arbiter("t"))
        return params

    return run


def test_a_selector_with_a_router_runs_one_expert_by_the_text(taught, monkeypatch):
    assert selector.run(taught("router"), "t").metrics["registered"] == 1
    loaded, calls = Selector(paths.selector("t")), []
    ask = loaded._ask
    monkeypatch.setattr(loaded, "_ask", lambda name, items: calls.append(name) or ask(name, items))
    found = loaded.decide([ExpertItem(t, f"a letter about {t} is fine") for t in TOPICS])
    assert calls == found["expert"].tolist() == TOPICS
    assert found["prediction"].tolist() == ["good", "good"]


@pytest.mark.slow
@pytest.mark.parametrize("policy", ["router", "fusion"])
def test_the_registered_arbiter_takes_what_its_policy_reads(taught, policy, request):
    request.addfinalizer(lambda: mlflow.set_tracking_uri(None))  # registering sets it
    model = model_of(taught(policy), "t")
    client = mlflow.MlflowClient(store.tracking_uri())
    experiment = client.create_experiment("test", str(Path("artifacts").absolute()))
    run = client.create_run(experiment).info.run_id
    register(client, experiment, run, model, paths.arbiter("t"), 0)
    served = mlflow.pyfunc.load_model(f"models:/{model.name}/1")

    rows = pd.DataFrame({"input": [f"a letter about {topic} is fine" for topic in TOPICS]})
    for name in TOPICS:
        rows[name], rows[f"{name}.prediction"] = float("nan"), None
    if policy == "router":
        assert served.predict(rows)["expert"].tolist() == TOPICS
        return
    for name in TOPICS:
        rows[name], rows[f"{name}.probabilities"] = 0.9, [[0.1, 0.9], [0.9, 0.1]]
    rows.loc[1, "tax"], rows["tax.probabilities"] = float("nan"), [[0.1, 0.9], None]
    found = served.predict(rows.drop(columns="input"))
    assert found["expert"].isna().all()
    assert found["prediction"].isin(["good", "bad"]).all()
