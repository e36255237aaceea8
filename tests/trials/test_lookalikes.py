"""Files that look like one thing and are another, whose plain reading gives a wrong number."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

from metasense.errors import MetasenseError
from metasense.trials import read_trials

N = 600


@pytest.fixture
def outputs():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=N)
    return labels, rng.normal(size=(N, 4)) + 1.5 * np.eye(4)[labels]


@pytest.fixture
def answers(outputs):
    labels, logits = outputs
    confidence = softmax(logits, axis=1).max(axis=1)
    return pd.DataFrame({"label": labels, "prediction": logits.argmax(1), "confidence": confidence})


def accuracy(trials):
    return trials.frame["correct"].mean()


def truth(outputs):
    return (outputs[1].argmax(axis=1) == outputs[0]).mean()


def sorted_twins(answers, *, in_one_order):
    other = answers if in_one_order else answers.sample(frac=1, random_state=0)
    twins = {"a": answers, "b": other}
    return pd.concat(
        own.sort_values("label", kind="stable").assign(expert=name) for name, own in twins.items()
    )


def test_file_names_pair_experts_that_are_sorted_differently(answers):
    named = answers.assign(filename=[f"{number}.jpg" for number in range(N)])
    confidence = read_trials(sorted_twins(named, in_one_order=False)).matrix().confidence
    assert (confidence[:, 0] == confidence[:, 1]).all()


@pytest.mark.parametrize("in_one_order", [True, False])
def test_sorted_labels_alone_do_not_prove_a_pairing(answers, in_one_order):
    trials = read_trials(sorted_twins(answers, in_one_order=in_one_order), shuffle=True)
    assert any("do not prove" in text for text in trials.warnings) != in_one_order


@pytest.mark.parametrize("other", [lambda logit: logit, lambda logit: 100 * expit(logit)])
@pytest.mark.parametrize("scale", ["signed", "positive-class"])
def test_probabilities_beside_logits_or_percentages_are_refused(outputs, other, scale):
    labels, logit = outputs[0] == 1, outputs[1][:, 1] - 1
    scores = {"a": expit(logit), "b": other(logit)}
    with pytest.raises(MetasenseError, match=r"from 0 to 1 for a, .* for b"):
        read_trials(labels=labels.astype(int), pred_probs=scores, scale=scale)


@pytest.mark.parametrize("code", [-1, -100])
def test_a_code_for_no_label_is_not_counted_as_an_error(answers, outputs, code):
    coded = answers.assign(label=answers["label"].mask(answers.index < 100, code))
    for source in (coded, {"label": coded["label"], "logits": outputs[1]}):
        with pytest.raises(MetasenseError, match=f"--where 'label!={code}'"):
            read_trials(source)
        kept = read_trials(source, where=f"label!={code}")
        assert accuracy(kept) == accuracy(read_trials(answers[100:]))
    assert "count as wrong" in read_trials(coded, columns={"label": "label"}).warnings[0]


def test_minus_one_is_a_class_where_it_is_predicted(answers, outputs):
    shifted = answers.assign(label=answers["label"] - 1, prediction=answers["prediction"] - 1)
    assert accuracy(read_trials(shifted)) == truth(outputs)


@pytest.mark.parametrize("question", ["problem_id", "question", "task_id", "idx"])
@pytest.mark.parametrize("ids", [{}, {"id": range(N)}])
def test_samples_of_a_question_are_found_behind_row_ids(answers, question, ids):
    samples = answers.assign(**{question: [f"q{row // 10}" for row in range(N)]}, **ids)
    counted = read_trials(samples.assign(sample=samples.index % 10))
    assert (counted.frame["item"].nunique(), counted.warnings) == (N // 10, [])
    if ids:
        assert f"--column item={question}" in read_trials(samples).warnings[0]


def test_a_log_probability_of_minus_9999_is_a_code(answers):
    logs = np.log(answers.pop("confidence")).mask(answers.index < 50, -9999)
    with pytest.raises(MetasenseError, match="--missing=-9999"):
        read_trials(answers.assign(logprob=logs))


def test_probabilities_that_are_called_logits_get_no_second_softmax(answers, outputs):
    trials = read_trials({"labels": outputs[0], "logits": softmax(outputs[1], axis=1)})
    assert trials.frame["confidence"].tolist() == pytest.approx(answers["confidence"].tolist())


def test_a_trainers_predictions_are_logits(outputs):
    labels, logits = outputs
    assert accuracy(read_trials({"label_ids": labels, "predictions": logits})) == truth(outputs)
    with pytest.raises(MetasenseError, match="must hold single values"):
        read_trials({"labels": labels, "predictions": np.argsort(-logits)[:, :2]})


def test_numbered_logits_take_the_names_of_their_classes(outputs):
    labels, logits = outputs
    names = ["dog", "cat", "fox", "ant"]
    table = pd.DataFrame(logits).add_prefix("logit_").assign(label=np.take(names, labels))
    assert accuracy(read_trials(table, classes=names)) == truth(outputs)


def test_a_correct_column_that_holds_the_right_key_is_noticed():
    rng = np.random.default_rng(0)
    key, is_right = rng.integers(2, size=N), rng.random(N) < 0.75
    table = pd.DataFrame({"response": np.where(is_right, key, 1 - key), "confidence": 0.7})
    assert "--column stimulus=correct" in read_trials(table.assign(correct=key)).warnings[0]
    assert read_trials(table.assign(correct=is_right)).warnings == []


def test_steps_of_a_scale_are_not_taken_for_percentages_in_silence(answers):
    steps = answers.assign(confidence=(10 * answers["confidence"]).round())
    assert "steps of a scale" in read_trials(steps, scale="percent").warnings[0]


def test_sodium_is_an_answer_and_no_gap():
    answers = ["Na", "Fe", "K", "NA"]
    frame = pd.DataFrame({"label": answers, "prediction": answers, "confidence": 0.7})
    assert read_trials(frame).frame["correct"].notna().tolist() == [True, True, True, False]
