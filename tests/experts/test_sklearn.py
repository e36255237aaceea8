"""scikit-learn's classifiers as experts, on rows and on texts."""

import os
import pickle

import numpy as np
import pytest
import skops.io
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from metasense.errors import MetasenseError
from metasense.experts import ExpertItem, check_expert, run_experts
from metasense.experts.backends import load_expert
from metasense.experts.settings import ExpertSettings
from metasense.settings import HardwareSettings

from own_tables import customers, reviews

OWN_PIPELINE = """\
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

def by_spend(c):
    spend = make_column_transformer(("passthrough", ["spend"]))
    return make_pipeline(spend, LogisticRegression(C=c))
"""


def expert_of(model, **settings):
    entry = ExpertSettings(backend="sklearn", model=str(model), **settings)
    return load_expert(entry, HardwareSettings())


def items_and_labels(kind, n_items=60):
    if kind == "texts":
        contents, labels = reviews(n_items).to_dict("list").values()
    else:
        frame = customers(n_items).assign(note=reviews(n_items)["review"])
        frame.loc[::7, ["age", "note"]] = None
        labels = frame.pop("churned").tolist()
        rows = frame.drop(columns="customer_id").astype(object)
        contents = rows.where(rows.notna(), None).to_dict("records")
    return [ExpertItem(str(place), content) for place, content in enumerate(contents)], labels


# Between them: sparse and dense features, none below zero, no probabilities, and randomness.
@pytest.mark.parametrize(
    ("kind", "model", "options"),
    [
        ("rows", "LogisticRegression", {}),
        ("rows", "RandomForestClassifier", {"n_estimators": 3}),
        ("rows", "HistGradientBoostingClassifier", {"max_iter": 3}),
        ("rows", "MultinomialNB", {}),
        ("texts", "LinearSVC", {}),
        ("texts", "GaussianNB", {}),
    ],
)
def test_a_classifier_keeps_the_contract(kind, model, options):
    check_expert(lambda: expert_of(model, options=options), *items_and_labels(kind))


@pytest.mark.parametrize("kind", ["rows", "texts"])
def test_it_learns(kind):
    items, labels = items_and_labels(kind, 400)
    expert = expert_of("LogisticRegression")
    expert.fit(items[:200], labels[:200], sorted(set(labels), reverse=True))
    assert run_experts({"e": expert}, items[200:], labels[200:]).frame["correct"].mean() > 0.7


def test_a_users_pipeline_gets_the_rows_as_they_are(tmp_path):
    (tmp_path / "own.py").write_text(OWN_PIPELINE)
    items, labels = items_and_labels("rows")
    expert = expert_of(f"{tmp_path}/own.py:by_spend", options={"c": 0.1})
    expert.fit(items, labels, ["no", "yes"])
    spend = customers(60)[["spend"]]
    expected = LogisticRegression(C=0.1).fit(spend, labels).predict_proba(spend)
    assert np.allclose([answer.probabilities for answer in expert.answer(items)], expected)


def test_a_saved_estimator_answers_as_it_did_whatever_the_order_of_classes(tmp_path):
    frame = customers(60)
    inputs = frame[["spend", "age"]]
    estimator = LogisticRegression().fit(inputs, frame["churned"].map({"yes": 0, "no": 1}))
    skops.io.dump(estimator, file := tmp_path / "m.skops")
    items = [ExpertItem("row", row) for row in frame.to_dict("records")]
    with pytest.raises(MetasenseError, match="Name its outputs, in order, in `classes`"):
        expert_of(file).fit([], [], ["no", "yes"])
    expert = expert_of(file, classes=["yes", "no"])
    expert.fit([], [], ["no", "yes"])
    found = [answer.probabilities[::-1] for answer in expert.answer(items)]
    assert np.allclose(found, estimator.predict_proba(inputs))
    check_expert(lambda: expert_of(file, classes=["yes", "no"]), items, frame["churned"].tolist())


def test_a_file_that_would_run_other_code_is_refused(tmp_path):
    pipeline = make_pipeline(FunctionTransformer(os.getcwd), LogisticRegression())
    skops.io.dump(pipeline, tmp_path / "m.skops")
    with pytest.raises(MetasenseError, match=r"would run \w+.getcwd"):
        expert_of(tmp_path / "m.skops")
    for name, message in {"m.pkl": "is a pickle", "p.skops": "did not load as a skops"}.items():
        (tmp_path / name).write_bytes(pickle.dumps(pipeline))
        with pytest.raises(MetasenseError, match=message):
            expert_of(tmp_path / name)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("RandomForest", {}, "is it RandomForestClassifier"),
        ("LogisticRegression", {"depth": 3}, "unexpected keyword argument 'depth'"),
        ("sklearn.linear_model:Ridge", {}, "a Ridge, which is no classifier"),
    ],
)
def test_a_wrong_name_or_option_is_named(model, options, message):
    with pytest.raises(MetasenseError, match=message):
        expert_of(model, options=options)
