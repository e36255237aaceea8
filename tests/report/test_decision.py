import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind

from metasense.report import page_tables
from metasense.report.analysis import analyse
from metasense.report.cost_advice import cheaper_than_expert
from metasense.report.threshold_advice import probability_rule
from metasense.report.thresholds import find_thresholds, in_tuning_half
from metasense.selection import runs
from metasense.trials.reading import read_trials

from streams import classifier_trials, falling_expert


def decision_on(trials, **options):
    return analyse(read_trials(trials), **options).decision


def test_the_advised_threshold_does_on_new_items_what_the_report_says():
    decision = decision_on(classifier_trials(4000, (0.3, 1.5)).drop(columns="probabilities"))
    advised = decision.thresholds.advised
    rule = f"it is at least {100 * advised.confidence:g}% sure"
    assert decision.finding.answer == f"Use b, and accept its answer when {rule}."
    new = classifier_trials(50_000, (1.5,), seed=1)
    kept = new["confidence"] >= advised.confidence
    assert advised.answered.lower < kept.mean() < advised.answered.upper
    assert advised.error.lower < 1 - new["correct"][kept].mean() < advised.error.upper
    assert advised.error.upper < decision.thresholds.error_of_all.lower


def test_confidences_that_tell_nothing_seldom_get_a_threshold():
    rng, items = np.random.default_rng(0), np.arange(200).repeat(5)
    files = [(rng.random(200)[items], (rng.random(200) < 0.7)[items]) for _ in range(200)]
    advised = [find_thresholds(*answers, items).advised is not None for answers in files]
    assert np.mean(advised) < 0.03


@pytest.mark.parametrize(("n_errors", "is_advised"), [(38, False), (40, True)])
def test_a_threshold_is_advised_only_at_the_stricter_level(n_errors, is_advised):
    """Held out, 20 of 100 sure answers are wrong, against `n_errors` of 100 unsure ones."""
    tuning = in_tuning_half(1000, None)
    items = np.concatenate([np.flatnonzero(half)[:200] for half in (tuning, ~tuning)])
    confidence = np.tile(np.repeat([0.9, 0.6], 100), 2)
    correct = np.tile(np.concatenate([np.arange(100) >= n for n in (20, n_errors)]), 2)
    assert ttest_ind(correct[:100] * 1, correct[100:200] * 1).pvalue < 0.01
    assert (find_thresholds(confidence, correct, items).advised is not None) == is_advised


def test_a_pool_that_only_just_gains_is_mentioned_and_not_advised():
    analysis = analyse(
        read_trials(classifier_trials(500, (1.5, 1.5)).drop(columns="probabilities"))
    )
    table = analysis.selection.table.copy()

    def decision_at(standard_errors):
        reach = 0.05 * 1.96 / standard_errors
        table[["gain", "gain_lower", "gain_upper"]] = 0.05, 0.05 - reach, 0.05 + reach
        selection = replace(analysis.selection, table=table)
        return analyse(analysis.trials, selection=selection).decision.finding

    assert decision_at(3).answer.startswith("Select among")
    assert not decision_at(2.7).answer.startswith("Select among")
    assert "Combining the experts may do better" in decision_at(2.7).detail
    assert "Combining" not in decision_at(1.9).detail


@pytest.mark.parametrize("seed", [0, 1, 42])
def test_the_halves_do_not_follow_confidences_that_were_drawn_from_a_usual_seed(seed):
    rng = np.random.default_rng(seed)
    confidence = rng.random(2000)
    thresholds = find_thresholds(confidence, rng.random(2000) < confidence, None)
    kept = np.mean(confidence >= thresholds.advised.confidence)
    assert thresholds.advised.answered.value == pytest.approx(kept, abs=0.05)


def test_answers_without_a_confidence_count_as_declined():
    trials = classifier_trials(4000, (1.5,))[["item", "confidence", "correct"]]
    trials.loc[trials["item"] % 2 == 0, "confidence"] = np.nan
    decision = decision_on(trials)
    advised = decision.thresholds.advised
    assert "An answer without a confidence counts as declined." in decision.finding.detail
    kept = (trials["confidence"] >= advised.confidence).mean()
    assert advised.answered.value == pytest.approx(kept, abs=0.03)


def test_a_threshold_just_under_1_is_not_shown_as_100_percent():
    assert probability_rule(0.57) == "it is at least 57% sure"
    assert probability_rule(1 - 1e-14) == "it is at least 99.999999999999% sure"
    assert probability_rule(1) == "it is 100% sure"


def test_a_threshold_from_few_items_has_few_digits():
    # Every digit of these rounds up, and one item is over 1% of the tuning half.
    confidence = np.linspace(0.1, 0.9, 81).round(2) + 0.000989786
    tried = find_thresholds(confidence, confidence > 0.5, None).tried
    assert len(tried) == 5
    assert all(each.confidence == round(each.confidence, 2) for each in tried)


def test_the_advice_says_what_its_costs_are_in():
    trials = classifier_trials(200, (1.5,)).drop(columns="probabilities")
    assert "Costs are" not in decision_on(trials).finding.detail
    priced = trials.assign(cost=2)
    assert "in the unit of the column “cost”." in decision_on(priced).finding.detail
    assert "Costs are in seconds." in decision_on(priced, cost_unit="seconds").finding.detail


def test_a_threshold_is_in_the_terms_of_the_files_own_column():
    trials = classifier_trials(2000, (1.5,))[["expert", "confidence", "correct"]]
    trials["confidence"] = (10 * (1 - trials["confidence"])).round()
    decision = analyse(read_trials(trials, scale="reversed")).decision
    highest = -decision.thresholds.advised.confidence
    assert decision.finding.answer.endswith(f"when confidence is at most {highest:g}.")
    kept = (trials["confidence"] <= highest).mean()
    assert decision.thresholds.advised.answered.value == pytest.approx(kept, abs=0.04)


def test_a_pool_is_advised_with_its_cost_and_each_policy_is_played_once(monkeypatch):
    played, play = [], runs.play

    def counted(matrix, policy, *others):
        played.append(policy.name)
        return play(matrix, policy, *others)

    monkeypatch.setattr("metasense.selection.sweep.play", counted)
    trials = classifier_trials(1500, (1.5, 1.5, 1.5)).drop(columns="probabilities")
    finding = decision_on(trials, costs={"a": 1, "b": 2, "c": 5}).finding
    assert finding.answer.startswith("Select among a, b and c with the metacognitive policy, and")
    assert "An item costs 8," in finding.detail
    assert "Costs are in the unit that you gave them in." in finding.detail
    assert played.count("metacognitive") == 1


def test_between_equals_only_cost_decides():
    trials = falling_expert(400, at=400).drop(columns="confidence")
    assert decision_on(trials).finding.answer.startswith("The data support no choice between")
    for cheap, dear in (("steady", "falling"), ("falling", "steady")):
        assert decision_on(trials, costs={cheap: 1, dear: 9}).finding.answer == f"Use {cheap}."


def test_people_in_a_study_are_not_chosen_among():
    trials = falling_expert(400, at=0).rename(columns={"expert": "Subj_idx"})
    assert decision_on(trials).finding.answer == "Choose none: these are people in a study."


def test_the_surest_errors_and_the_hardest_class_come_first():
    answers = {
        "item": range(10),
        "expert": "a",
        "input": [f"text {n}" for n in range(10)],
        "label": ["cat", "dog"] * 5,
        "prediction": ["cat", "fox", "cat", "dog", "cat", "cat", "dog", "dog", "cat", "dog"],
        "confidence": [0.99, 0.6, 0.9, 0.8, 0.7, 0.95, 0.5, 0.9, 0.9, None],
    }
    analysis = analyse(read_trials(pd.DataFrame(answers)))
    errors = page_tables.confident_error_rows(analysis.trials, analysis.experts)
    assert [row["Item"] for row in errors] == ["5", "1", "6"]
    assert list(errors[0].values()) == ["a", "95%", "5", "text 5", "dog", "cat"]
    classes = page_tables.class_rows(analysis.trials, analysis.experts)
    assert [tuple(row.values()) for row in classes] == [("dog", "60.0 of 5"), ("cat", "80.0 of 5")]


@pytest.fixture(scope="module")
def priced():
    """The best expert costs 10, and the others 1 and 2."""
    trials = classifier_trials(300, (0.8, 1.3, 3.2))[["item", "expert", "confidence", "correct"]]
    return analyse(read_trials(trials), costs={"a": 1, "b": 2, "c": 10})


def with_cascades(analysis, *points):
    """Its replay, with these costs and accuracies for the cascade, each known within 2 points."""
    rows = pd.DataFrame(points, columns=["cost", "accuracy"]).assign(policy="cascade")
    rows["best_single"] = analysis.selection.table["best_single"].iloc[0]
    gain = rows["accuracy"] - rows["best_single"]
    rows = rows.assign(
        budget=rows["cost"], gain=gain, gain_lower=gain - 0.02, gain_upper=gain + 0.02
    )
    return replace(analysis.selection, cascade=rows)


def test_cascades_that_lose_accuracy_are_offered_with_their_loss(priced):
    best = priced.experts[0]
    selection = with_cascades(priced, (3, 0.7), (4, 0.75), (6, 0.8), (8, 0.85), (9.5, 0.9))
    text = cheaper_than_expert(selection, priced.experts, best)
    assert re.findall(r"budget of (\d+)", text) == ["8", "4"]
    assert text.count("points over c alone") == 2
    assert "Or b costs 2" in text
    assert re.search(r"budget of [\d.]+ costs", priced.decision.finding.detail)


def test_a_cascade_is_not_offered_where_a_cheaper_expert_is_as_good(priced):
    best, second, _ = priced.experts
    as_good = priced.selection.accuracy_alone("b", priced.selection.scored)
    text = cheaper_than_expert(with_cascades(priced, (3, as_good)), priced.experts, best)
    assert text.startswith("To pay less, b costs 2")
    text = cheaper_than_expert(with_cascades(priced, (1.5, as_good + 0.02)), priced.experts, second)
    assert text.endswith(f"against {as_good:.1%} for b alone on the same items.")
