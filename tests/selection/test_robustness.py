"""The default policy without confidences, with stray ratings, and with very late labels."""

import numpy as np
import pandas as pd
import pytest

from metasense.selection import Arbiter, replay_trials


def table(**columns):
    n_items, n_experts = next(iter(columns.values())).shape
    items, experts = np.divmod(np.arange(n_items * n_experts), n_experts)
    cells = {name: values.ravel() for name, values in columns.items()}
    return pd.DataFrame({"item": items, "expert": [f"e{k}" for k in experts], **cells})


@pytest.mark.parametrize("feedback", ["full", "chosen"])
def test_the_vote_beats_the_best_expert_where_most_voters_guess(feedback):
    rng = np.random.default_rng(0)
    skill = np.array([0, 0, 0, 0, 0, 0.55, 0.55, 0.55, 0.55])
    label = rng.integers(4, size=(2000, 1)).repeat(9, axis=1)
    prediction = np.where(rng.random((2000, 9)) < skill, label, rng.integers(4, size=(2000, 9)))
    plurality = (prediction[:, :, None] == np.arange(4)).sum(axis=1).argmax(axis=1)
    result = replay_trials(table(prediction=prediction, label=label), feedback=feedback)
    assert result.gain > 0.1
    assert result.accuracy > (plurality == label[:, 0]).mean() + 0.04
    assert result.choices["p_correct"].mean() == pytest.approx(result.accuracy, abs=0.02)


def test_the_vote_discounts_the_answer_that_experts_give_when_they_guess():
    rng = np.random.default_rng(0)
    label = rng.choice(list("ABCD"), size=(1500, 1)).repeat(5, axis=1)
    prediction = np.where(rng.random((1500, 5)) < 0.3, label, "A")
    result = replay_trials(table(prediction=prediction, label=label), burn_in=1000)
    assert result.accuracy > result.oracle - 0.02  # a plurality is right on 37%


def rated(n_items):
    """Each expert's rating, from 1 to 5, tells its chance of being right."""
    rng = np.random.default_rng(0)
    rating = rng.integers(1, 6, size=(n_items, 2)).astype(float)
    return rating, rng.random((n_items, 2)) < 0.1 + 0.16 * rating


def accuracy_live(rating, correct, policy="metacognitive"):
    arbiter, right = Arbiter(["a", "b"], policy=policy, confidence_kind="rating"), []
    for ratings, outcomes in zip(rating.tolist(), correct.tolist(), strict=True):
        decision = arbiter.choose(dict(zip("ab", ratings, strict=True)))
        arbiter.learn(decision, correct=dict(zip("ab", outcomes, strict=True)))
        right.append(outcomes[decision.expert == "b"])
    return np.mean(right[500:])


@pytest.mark.parametrize(
    ("policy", "row"), [("metacognitive", 0), ("metacognitive", 400), ("ridge", 400)]
)
def test_one_stray_rating_leaves_selection_working(policy, row):
    rating, correct = rated(2000)
    clean = accuracy_live(rating, correct, policy)
    rating[row] = -9999
    assert accuracy_live(rating, correct, policy) > clean - 0.015


def test_a_true_change_of_the_ratings_scale_is_accepted():
    rating, correct = rated(2000)
    rating[50:] *= 100
    assert accuracy_live(rating, correct) > correct.mean() + 0.08


def test_p_correct_is_honest_once_very_late_labels_begin_to_come():
    rng = np.random.default_rng(0)
    confidence = rng.beta(6, 2, size=(2000, 2))
    answers = table(confidence=confidence, correct=rng.random((2000, 2)) < confidence)
    choices = replay_trials(answers, delay=1000, burn_in=1200).choices
    assert choices["p_correct"].mean() == pytest.approx(choices["correct"].mean(), abs=0.04)
