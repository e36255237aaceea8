"""Answers without a confidence, outcomes that are a quality, and costs that differ by call."""

import math

import numpy as np
import pandas as pd
import pytest

from metasense.cli import main
from metasense.errors import MetasenseError
from metasense.selection import Answer, Arbiter, Policy, replay_trials, sweep_trials
from metasense.trials import read_trials

from streams import EXPERTS

UNRATED = ["item", "expert", "prediction", "label"]


@pytest.fixture(scope="module")
def marks():
    """Rounded, a's marks would be the best. In truth b's are."""
    rng = np.random.default_rng(0)
    quality = np.column_stack([np.full(300, 0.55), rng.choice([0.45, 1], 300)])
    return pd.DataFrame(
        {"item": np.arange(600) // 2, "expert": ["a", "b"] * 300, "quality": quality.ravel()}
    )


def test_answers_without_confidence_are_chosen_alike_live_and_in_a_replay(trials):
    result = replay_trials(trials[UNRATED], burn_in=0)
    assert result.gain > 0
    assert "has no confidence column" in result.warnings[0]

    arbiter, stated = Arbiter(EXPERTS, burn_in=0), []
    for item, rows in trials[trials["item"] < 150].groupby("item"):
        answers = {row.expert: Answer(prediction=row.prediction) for row in rows.itertuples()}
        stated.append(arbiter.choose(answers, item=item).p_correct)
        if item == 70:
            arbiter = Arbiter.from_json(arbiter.to_json())
        arbiter.learn(item, label=rows["label"].iloc[0])
    assert stated == result.choices["p_correct"][:150].tolist()
    assert np.isnan(list(arbiter.meta_d.values())).all()


@pytest.mark.parametrize("nothing", [None, math.nan, Answer(math.nan, "cat")])
def test_an_empty_answer_is_an_answer_and_nothing_is_none(nothing):
    assert Arbiter(["a", "b"]).choose({"a": nothing, "b": Answer()}).expert == "b"


def test_policies_that_choose_by_confidence_refuse_answers_without(trials):
    with pytest.raises(MetasenseError, match="needs a confidence, which highest_confidence"):
        Arbiter(["a"], policy="highest_confidence").choose({"a": Answer()})
    ran = set(sweep_trials(trials[UNRATED], seeds=1).table["policy"])
    assert "metacognitive" in ran
    assert not ran & {"highest_confidence", "linucb", "lints"}


@pytest.mark.parametrize("policy", ["metacognitive", "ridge", "recent_accuracy"])
def test_a_quality_is_learned_and_scored_without_rounding(marks, policy):
    result = replay_trials(marks, policy=policy)
    scored = marks["quality"].to_numpy().reshape(-1, 2)[100:]
    assert result.best_expert == "b"
    assert result.accuracy == pytest.approx(scored[:, 1].mean(), abs=0.01)
    assert result.oracle == pytest.approx(scored.max(axis=1).mean())
    assert result.choices["p_correct"].mean() == pytest.approx(result.accuracy, abs=0.04)
    assert replay_trials(marks, policy="oracle").accuracy == pytest.approx(result.oracle)


def test_a_policy_of_ones_own_is_told_the_quality(marks):
    seen = set()

    class First(Policy):
        def select(self, item):
            return "a"

        def learn(self, item, feedback):
            seen.update([feedback.choice_correct, *feedback.correct.values()])

    replay_trials(marks, policy=First)
    assert seen == {0.45, 0.55, True}


@pytest.mark.parametrize("command", ["metad", "calibration", "report"])
def test_commands_that_need_right_or_wrong_refuse_a_quality(marks, command, tmp_path, capsys):
    marks.assign(confidence=np.linspace(0, 1, 600)).to_csv(tmp_path / "marks.csv", index=False)
    out = ["--out", str(tmp_path / "report.html")] if command == "report" else []
    assert main([command, str(tmp_path / "marks.csv"), *out]) == 1
    assert "quality is a quality from 0 to 1" in capsys.readouterr().err


def test_a_quality_is_the_outcome_only_if_named_or_alone(marks):
    both = marks.assign(correct=marks["quality"] > 0.5)
    assert "quality" in read_trials(both).other_columns
    assert read_trials(both, columns={"quality": "quality"}).has_quality
    passes = read_trials(marks.assign(quality=marks["quality"].round()))
    assert passes.frame["correct"].equals(read_trials(both).frame["correct"])
    with pytest.raises(MetasenseError, match="quality is 55, and a quality runs from 0 to 1"):
        read_trials(marks.assign(quality=100 * marks["quality"]))


def test_built_in_policies_pay_each_calls_own_cost(trials):
    costs = np.random.default_rng(0).exponential(size=(600, 3))
    priced = trials.assign(cost=costs.ravel())
    result = replay_trials(priced)
    assert result.choices["cost"].to_numpy() == pytest.approx(costs[100:].sum(axis=1))
    best = costs[100:, list(EXPERTS).index(result.best_expert)].mean()
    assert result.best_single_cost == pytest.approx(best)
    assert replay_trials(priced, policy="best_single").cost == pytest.approx(best)
    assert replay_trials(priced, costs=dict.fromkeys(EXPERTS, 2)).cost == 6
    with pytest.raises(MetasenseError, match="has a cost below 0"):
        replay_trials(priced.assign(cost=costs.ravel() - 0.01))
