"""The cascade beside simple rules, and cascades that an earlier release saved."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from metasense.report.cost_baselines import CostBaselines
from metasense.selection import Answer, Arbiter, replay_trials
from metasense.selection.sources import read_matrix

from streams import classifier_trials, logistic_trials

STORED = Path(__file__).with_name("stored")


def cascade(trials, costs, budget, **settings):
    return replay_trials(trials, policy="cascade", costs=costs, budget=budget, **settings)


def test_a_budget_that_pays_for_the_best_expert_gets_its_accuracy():
    gains = [
        cascade(logistic_trials(360, [0.7, 2.2], 1, seed), {"a": 3.63, "b": 12.2}, 12.2).gain
        for seed in range(8)
    ]
    assert np.mean(gains) > -0.02  # the cheap expert is over 20 points behind


@pytest.mark.parametrize("budget", [3, 6])
def test_it_spends_its_budget_as_well_as_the_best_threshold(budget):
    trials, costs = logistic_trials(4000, [0.8, 2.2], [1.5, 0]), {"a": 1, "b": 10}
    replay, matrix = cascade(trials, costs, budget), read_matrix(trials, None, costs)
    (rule,) = CostBaselines.of(matrix, matrix.scored(100)).threshold_rule(np.array([budget]))
    assert replay.accuracy > rule - 0.01
    assert 0.9 * budget < replay.cost <= budget


@pytest.mark.parametrize("feedback", ["full", "chosen"])
def test_without_confidences_it_goes_on_where_cheap_experts_disagree(feedback):
    trials = classifier_trials(2500, (1.8, 1.8, 3))[["item", "expert", "prediction", "label"]]
    replay = cascade(trials, {"a": 1, "b": 1, "c": 20}, 11, feedback=feedback)
    said = trials.pivot(index="item", columns="expert", values="prediction")[100:]
    agree, went_on = (said["a"] == said["b"]).to_numpy(), replay.choices["cost"] >= 20
    assert went_on[~agree].mean() > 0.8 > 0.2 > went_on[agree].mean()


def test_it_learns_that_right_answers_in_free_text_need_not_agree():
    trials = logistic_trials(1500, [0.8, 2.2], [1.5, 0])
    worded = trials.assign(prediction=trials["expert"] + trials["item"].mod(7).astype(str))
    plain, in_words = (cascade(each, {"a": 1, "b": 10}, 5) for each in (trials, worded))
    assert in_words.accuracy > plain.accuracy - 0.015


def test_among_many_experts_it_finds_the_two_that_are_worth_running():
    rng, n_items = np.random.default_rng(0), 1500
    z = rng.normal(size=(n_items, 30))
    log_odds = np.full(z.shape, -0.5)
    log_odds[:, 17], log_odds[:, 23] = 1 + 1.5 * z[:, 17], 2.5
    columns = {
        "item": np.arange(n_items).repeat(30),
        "expert": np.tile([f"m{k}" for k in range(30)], n_items),
        "confidence": expit(z).ravel(),
        "correct": (rng.random(z.shape) < expit(log_odds)).ravel(),
    }
    costs = {f"m{k}": 1 for k in range(30)} | {"m23": 10}
    replay = cascade(pd.DataFrame(columns), costs, 6)
    assert replay.choices["chosen"].isin(["m17", "m23"]).mean() > 0.95
    assert replay.accuracy > 0.86  # mixing the two at random gives 0.82


def test_when_the_items_get_harder_it_finds_a_dear_expert_that_it_had_dropped():
    rng, is_late = np.random.default_rng(0), np.arange(2000)[:, None] >= 800
    z = rng.normal(size=(2000, 1)) + rng.normal(size=(2000, 5))
    log_odds = z + np.where(is_late, [-1, -1, 0, -0.5, 4], [1, 1.3, 2.6, 2.6, 0.5])
    columns = {
        "item": np.arange(2000).repeat(5),
        "expert": list("abcde") * 2000,
        "confidence": expit(z + np.where(is_late, -1, 1)).ravel(),
        "correct": (rng.random(z.shape) < expit(log_odds)).ravel(),
    }
    costs = {"a": 1, "b": 2, "c": 3, "d": 8, "e": 8}
    is_dear = cascade(pd.DataFrame(columns), costs, 5.5).choices["chosen"] == "e"
    assert is_dear[400:700].mean() < 0.05
    assert is_dear[1100:].mean() > 0.3


def test_it_saves_while_spending_gains_little_and_on_steady_items_spends_all_in_the_end():
    spent = cascade(logistic_trials(6000, [3, 3.3], 1), {"a": 1, "b": 10}, 4).choices["cost"]
    assert spent[:900].mean() < 0.93 * 4
    assert spent[-2000:].mean() > 0.95 * 4


def test_calls_that_cost_more_than_usual_are_made_up_for():
    arbiter = Arbiter(["a", "b"], policy="cascade", costs={"a": 1, "b": 10}, budget=5, burn_in=50)
    rng, spent = np.random.default_rng(0), []
    for confidence in rng.random(3000):
        decision = arbiter.choose({"a": confidence, "b": Answer(0.9, cost=20)})
        arbiter.learn(decision, correct={"a": rng.random() < confidence, "b": rng.random() < 0.95})
        spent.append(decision.cost)
    assert 4.5 < np.mean(spent[50:]) < 5.05


@pytest.mark.parametrize("sample", ["format1-cascade", "format2-cascade"])
def test_an_earlier_cascade_keeps_its_savings_and_knows_its_better_expert(sample):
    arbiter = Arbiter.load(STORED / f"{sample}.json")
    saved = json.loads((STORED / f"{sample}.json").read_text())["learned"]
    old = {
        key.lstrip("0123456789."): v for key, v in saved.get("state", saved.get("policy")).items()
    }
    new = json.loads(arbiter.to_json())["learned"]["policy"]
    assert new["cascade.saved"] == old["cascade.saved"] != [0]

    intercepts = np.reshape(old["correctness.mean"], (2, -1))[:, :2].sum(axis=1)
    assert intercepts[1] > intercepts[0]  # so that a fresh cascade, which takes a, would fail
    answers = {"a": Answer(probabilities=[0.7, 0.3]), "b": Answer(probabilities=[0.3, 0.7])}
    assert arbiter.pending
    for item in arbiter.pending:
        arbiter.learn(item, label="no")
    twin = Arbiter.from_json(arbiter.to_json())
    decision = arbiter.choose(answers)
    assert decision.expert == "b"
    assert twin.choose(answers) == decision
