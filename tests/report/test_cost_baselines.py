"""The simple rules that the cost plots draw."""

import itertools

import numpy as np
import pytest
from matplotlib.figure import Figure

from metasense.report.cost_baselines import CostBaselines
from metasense.report.sweep import write_sweep
from metasense.selection import sweep_trials

from streams import logistic_trials


def test_the_threshold_rule_is_the_best_of_all_pairs_and_thresholds():
    rng = np.random.default_rng(0)
    confidence = rng.integers(5, size=(60, 3)).astype(float)
    confidence[:9, 0] = np.nan
    outcomes = (rng.random((60, 3)) < [0.5, 0.6, 0.9]).astype(float)
    costs = rng.uniform(0.5, 1.5, (60, 3)) * [1, 2, 6]
    tried = []
    for (first, second), threshold in itertools.product(
        itertools.permutations(range(3), 2), range(-1, 5)
    ):
        passed = np.nan_to_num(confidence[:, first], nan=-1) < threshold
        accuracy = np.where(passed, outcomes[:, second], outcomes[:, first]).mean()
        tried.append(((costs[:, first] + passed * costs[:, second]).mean(), accuracy))
    budgets = np.linspace(0.5, 8, 40)
    expected = [max((a for c, a in tried if c <= budget), default=np.nan) for budget in budgets]
    found = CostBaselines(("a", "b", "c"), costs, outcomes, confidence).threshold_rule(budgets)
    assert found == pytest.approx(expected, nan_ok=True)


def test_random_mixing_passes_over_experts_that_a_mix_of_others_beats():
    costs, accuracies = np.array([[1, 1, 2, 5, 9, 12.0]]), np.array([[4, 5, 7, 7.5, 9, 8]]) / 10
    rules = CostBaselines(tuple("abcdef"), costs, accuracies, np.full((1, 6), np.nan))
    assert rules.random_mixing().tolist() == [[1, 0.5], [2, 0.7], [9, 0.9]]
    assert np.isnan(rules.threshold_rule(np.array([20]))).all()


def test_the_cost_plot_has_each_expert_and_both_rules(tmp_path, monkeypatch):
    drawn = []
    save = Figure.savefig
    monkeypatch.setattr(Figure, "savefig", lambda *a, **k: (drawn.append(a[0]), save(*a, **k)))
    trials, costs = logistic_trials(200, [0, 1, 2], 1), {"a": 1, "b": 2, "c": 9}
    write_sweep(
        sweep_trials(trials, policies=["cascade"], costs=costs, budget=4, seeds=1), tmp_path
    )
    (axes,) = drawn[-1].axes
    assert [text.get_text() for text in axes.texts] == ["a", "b", "c"]
    legend = " ".join(text.get_text() for text in axes.get_legend().texts)
    assert "Random mixing" in legend
    assert "threshold rule" in legend
