"""The one model that holds a project's fitted experts and their arbiter."""

import json
import shutil
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

from metasense.deployment import bundle
from metasense.deployment.inputs import items_of
from metasense.deployment.rows import RowArbiter
from metasense.deployment.selector import Selector
from metasense.errors import MetasenseError
from metasense.experts.answers import ask_in_batches
from metasense.files import write_json
from metasense.pipeline import paths
from metasense.pipeline.params_file import load_params
from metasense.pipeline.registered_arbiter import arbiter_to_register
from metasense.pipeline.replay_inputs import matrix_of
from metasense.projects.own_params import OwnData
from metasense.selection import Answer, Arbiter
from metasense.stages import expert, preflight, selector, tables
from metasense.trials.stored import read_stored

from helpers import edit, profile_path
from own_tables import customers

STORED = Path(__file__).with_name("stored")
EXPERTS = {
    "linear": {"backend": "sklearn", "model": "LogisticRegression"},
    "rule": {"backend": "custom", "model": "models/rule.py:Rule"},
}
RULE = """\
from pathlib import Path
from metasense.experts import Expert, ExpertAnswer

class Rule(Expert):
    limit = 0.0

    def __init__(self):
        self.sure = float(Path(__file__).with_name("sure.txt").read_text())

    def fit(self, examples, labels, classes):
        self.limit = sum(example.content["spend"] for example in examples) / len(examples)

    def answer(self, items):
        gaps = [item.content["spend"] - self.limit for item in items]
        return [ExpertAnswer("yes" if gap < 0 else "no", min(self.sure, 0.5 + abs(gap) / 50))
                for gap in gaps]

    def save(self, folder):
        (folder / "limit").write_text(str(self.limit))

    def load(self, folder):
        self.limit = float((folder / "limit").read_text())
"""


@pytest.fixture
def params(tmp_path, monkeypatch):
    """Of a project that has run as far as its arbiter."""
    monkeypatch.chdir(tmp_path)
    for folder in ("models", "tables"):
        Path(folder).mkdir()
    Path("models/rule.py").write_text(RULE)
    Path("models/sure.txt").write_text("0.9")
    customers(200).to_csv("tables/t.csv", index=False)
    (data := OwnData()).add_table(Path("tables/t.csv"), None, None)
    paths.PARAMS.write_text(data.params_text("t"), encoding="utf-8")
    params = load_params(paths.PARAMS, {"experts": EXPERTS})
    preflight.run(params)
    tables.run(params)
    for name in EXPERTS:
        expert.run(params, name)
    matrix, arbiter = matrix_of(params, "t"), Arbiter(list(EXPERTS), burn_in=30)
    for item in range(len(matrix)):
        answers = {
            name: Answer(matrix.confidence[item, place], matrix.prediction_of(item, place))
            for place, name in enumerate(matrix.experts)
        }
        correct = dict(zip(matrix.experts, matrix.correct[item], strict=True))
        arbiter.learn(arbiter.choose(answers), correct=correct)
    arbiter.save(paths.arbiter("t"))
    return params


def decisions(folder, rows):
    loaded = Selector(folder)
    return loaded.decide(items_of(rows, loaded.card))


def test_away_from_its_project_it_gives_the_experts_answers_and_honest_odds(params):
    assert selector.run(params, "t").metrics["registered"] == 1
    trials = {name: read_stored(paths.trials(name, "t")).frame for name in EXPERTS}
    ids = trials["rule"]["item"].str.removeprefix("t/")
    moved = shutil.move(paths.selector("t"), "moved")
    for folder in ("data", "models", "tables"):
        shutil.rmtree(folder)

    found = decisions(Path(moved), customers(200).set_index("customer_id").loc[ids])
    assert set(found["expert"]) == set(EXPERTS)
    expected = [trials[name]["prediction"][place] for place, name in found["expert"].items()]
    assert found["prediction"].tolist() == expected

    new = customers(500, seed=1)
    found = decisions(Path(moved), new)
    accuracy = (found["prediction"] == new["churned"]).mean()
    assert found["p_correct"].mean() == pytest.approx(accuracy, abs=0.08)
    alone = decisions(Path(moved), new.tail(1))
    assert alone["p_correct"].item() == pytest.approx(found["p_correct"].iloc[-1])
    with pytest.raises(MetasenseError, match="Row 1 of the input: age must be a number, not 'old'"):
        decisions(Path(moved), new.assign(age="old"))


def registered(params, **replay_params):
    """The selector that these params lead to."""
    changes = {f"replay.{key}": value for key, value in replay_params.items()}
    experts = {name: e.model_dump(exclude_defaults=True) for name, e in params.experts.items()}
    params = load_params(paths.PARAMS, {"experts": experts, **changes})
    write_json(paths.COSTS, {"unit": "seconds", "costs": {"linear": 10, "rule": 1}})
    arbiter_to_register(params, "t", matrix_of(params, "t")).save(paths.arbiter("t"))
    assert selector.run(params, "t").metrics["registered"] == 1
    return Selector(paths.selector("t"))


def test_under_a_budget_it_runs_only_the_experts_asked_across_requests(params, monkeypatch):
    loaded, calls = registered(params, policy="cascade", budget=0.4), Counter()

    def counted(expert, items, *rest):
        calls["linear" if expert is loaded._experts["linear"] else "rule"] += len(items)
        return ask_in_batches(expert, items, *rest)

    monkeypatch.setattr("metasense.deployment.selector.ask_in_batches", counted)
    new = customers(150, seed=1)
    found = pd.concat(loaded.decide([item]) for item in items_of(new, loaded.card))
    assert 0 < calls["linear"] < 75
    assert calls["rule"] + 10 * calls["linear"] < 1.2 * 4 * 150  # it has savings from the stream
    assert (found["expert"] == "linear").sum() <= calls["linear"]
    accuracy = (found["prediction"].to_numpy() == new["churned"]).mean()
    assert found["p_correct"].mean() == pytest.approx(accuracy, abs=0.12)


def test_fusion_answers_with_a_class_as_a_selector_and_on_rows(params):
    experts = {"linear": EXPERTS["linear"], "bayes": {"backend": "sklearn", "model": "GaussianNB"}}
    with pytest.raises(MetasenseError, match=r"replay\.policy is fusion, which needs the prob"):
        registered(params, policy="fusion")
    params = load_params(paths.PARAMS, {"experts": experts})
    preflight.run(params)
    expert.run(params, "bayes")
    loaded = registered(params, policy="fusion")
    items = items_of(customers(1, seed=1), loaded.card)
    row = {}
    for name, (answer,) in loaded.answers(items).items():
        row |= {name: answer.confidence, f"{name}.probabilities": answer.probabilities}
    found = loaded.decide(items)
    on_row = RowArbiter(paths.arbiter("t")).decide(pd.DataFrame([row]))
    pd.testing.assert_frame_equal(on_row[found.columns], found)
    assert found["expert"].isna().all()
    assert found["prediction"].isin(loaded.card.classes).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"replay.policy": "oracle"}, "replay.policy: must be one of metacognitive"),
        ({"replay.policy": "cascade"}, "needs a budget"),
        ({"replay.policy": "router"}, "reads text, and the items are images"),
        ({"replay.budget": 0.5}, "takes no budget"),
    ],
)
def test_a_policy_that_cannot_be_registered_is_named(changes, message):
    with pytest.raises(MetasenseError, match=message):
        load_params(profile_path("quick"), changes)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("def load(", "def unused(", "rule gives another answer"),
        ('Path(__file__).with_name("', 'Path("models/', "FileNotFoundError"),
    ],
)
def test_an_expert_that_would_fail_elsewhere_is_not_registered(params, old, new, cause, caplog):
    edit(Path("models/rule.py"), old, new)
    outcome = selector.run(params, "t")
    assert (outcome.models, outcome.metrics) == ([], {"registered": 0})
    assert cause in caplog.text
    assert [file.name for file in paths.selector("t").iterdir()] == [paths.WHY_NOT]


def test_models_too_large_to_copy_are_named_where_they_lie(params, monkeypatch):
    monkeypatch.setattr(bundle, "MOST_BYTES_COPIED", 10)
    assert selector.run(params, "t").metrics["registered"] == 1
    assert not (paths.selector("t") / "models").exists()


def test_weights_that_have_changed_since_the_fit_are_refused(tmp_path):
    from metasense.experts.settings import ExpertSettings

    from tiny_models import save_language_model

    model = save_language_model("llama", tmp_path / "llama")
    experts = {"lm": ExpertSettings(backend="language_model", model=str(model))}
    card = bundle.Card(kind="questions", classes=[], columns={"question": "string"})
    Arbiter(["lm"]).save(arbiter := tmp_path / "arbiter.json")
    bundle.write_bundle(tmp_path / "bundle", card, experts, {"lm": tmp_path / "none"}, arbiter)
    with (tmp_path / "llama/model.safetensors").open("ab") as file:
        file.write(b" ")
    with pytest.raises(MetasenseError, match="not those that it was fitted with"):
        Selector(tmp_path / "bundle")


def test_a_stored_selector_decides_as_it_did():
    expected = pd.DataFrame(json.loads((STORED / "decisions.json").read_text()))
    pd.testing.assert_frame_equal(decisions(STORED / "selector-1", customers(5, seed=2)), expected)
