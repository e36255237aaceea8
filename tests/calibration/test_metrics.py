import itertools
import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, log_softmax
from scipy.stats import pointbiserialr, ttest_rel
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score

from metasense.calibration import calibrate_trials
from metasense.calibration.conformal import conformal_sets, conformal_threshold
from metasense.calibration.metrics import Answers
from metasense.calibration.scaling import Platt, fit_temperature
from metasense.cli import main
from metasense.metad import fit_trials
from metasense.trials.logits import top_log_odds

from streams import logistic_trials


def measured(confidence, correct, bins=15, score=None):
    score = confidence if score is None else score
    return Answers(np.array(confidence), np.array(score), np.array(correct, bool)).measured(bins)


@pytest.fixture
def tied():
    rng = np.random.default_rng(0)
    confidence = rng.integers(1, 20, 500) / 20
    return confidence, rng.random(500) < confidence


def test_metrics_agree_with_other_libraries_on_tied_confidences(tied):
    confidence, correct = tied
    table = pd.DataFrame({"expert": "a", "confidence": confidence, "correct": correct})
    expected = {
        "brier": brier_score_loss(correct, confidence),
        "brier_skill": 1 - brier_score_loss(correct, confidence) / correct.var(),
        "nll": log_loss(correct, confidence),
        "auroc": roc_auc_score(correct, confidence),
        "awareness": pointbiserialr(correct, confidence).statistic,
        "overconfidence": (confidence[~correct] > 0.7).mean(),
        "underconfidence": (confidence[correct] < 0.4).mean(),
        "meta_d": fit_trials(table)["meta_d"][0],
    }
    assert {name: measured(*tied)[name] for name in expected} == pytest.approx(expected)


def test_counts_give_the_metrics_of_the_resample_itself(tied):
    rows = np.random.default_rng(1).integers(500, size=500)
    weighted = Answers(tied[0], tied[0], tied[1]).weighted(
        np.bincount(rows, minlength=500)[None] * 1.0, 15
    )
    direct = measured(tied[0][rows], tied[1][rows])
    del direct["meta_d"]  # its bins stay those of the sample
    assert weighted.iloc[0][list(direct)].to_dict() == pytest.approx(direct)


def test_the_risk_coverage_area_averages_over_the_orders_of_ties():
    orders = [[0, *middle, 1] for middle in itertools.permutations([1, 0, 0])]
    expected = np.mean([np.cumsum(errors) / np.arange(1, 6) for errors in orders])
    assert measured([0.9, 0.5, 0.5, 0.5, 0.1], [1, 0, 1, 1, 0])["aurc"] == pytest.approx(expected)


def test_confidence_one_has_no_bin_of_its_own():
    assert measured([0.95, 1.0], [True, False])["ece"] == pytest.approx(0.475)


def test_gaps_in_different_bins_do_not_cancel():
    assert measured([0.2, 0.8], [True, False], bins=2)["ece"] == pytest.approx(0.8)


def test_what_needs_an_error_or_a_spread_is_empty_without_one():
    found = measured([0.2, 0.8], [True, True])
    assert np.isnan([found[name] for name in ("auroc", "awareness", "brier_skill", "meta_d")]).all()
    found = measured([0.3] * 3, [True, False, True])
    assert np.isnan([found["awareness"], found["meta_d"]]).all()


def test_saturated_confidences_are_ranked_by_their_scores():
    score = top_log_odds(np.float32([[98, 0], [60, 0]]))
    assert measured(expit(score), [True, False], score=score)["auroc"] == 1


def test_platt_scaling_recovers_the_true_curve():
    rng = np.random.default_rng(0)
    score = rng.normal(0, 3, 20_000)
    platt = Platt.fit(score, rng.random(len(score)) < expit(0.4 * score - 1))
    assert (platt.slope, platt.intercept) == pytest.approx((0.4, -1), abs=0.05)


def test_platt_scaling_stays_finite_when_every_answer_is_wrong():
    score = np.arange(8.0)
    platt = Platt.fit(score, np.zeros(8, dtype=bool))
    assert expit(platt.log_odds(score)) == pytest.approx(0.1, abs=1e-4)


@pytest.mark.parametrize("true", [0.25, 4])
def test_temperature_scaling_recovers_the_true_temperature(true):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(8000, 4))
    right = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    assert fit_temperature(logits * true, right) == pytest.approx(true, rel=0.05)


def test_the_temperature_stays_positive_and_helps_when_every_answer_is_wrong():
    logits, right = np.array([[3.0, 0, -np.inf]] * 5), np.ones(5, int)
    temperature = fit_temperature(logits, right)
    assert 1 < temperature < np.inf
    assert log_softmax(logits / temperature, axis=1)[0, 1] > log_softmax(logits, axis=1)[0, 1]


def test_conformal_sets_cover_and_are_full_with_too_few_items():
    rng = np.random.default_rng(0)
    covered = [rng.normal() >= conformal_threshold(rng.normal(size=19), 0.9) for _ in range(5000)]
    assert np.mean(covered) == pytest.approx(0.9, abs=0.012)
    threshold = conformal_threshold(np.log(np.full(6, 0.99)), 0.9)
    assert conformal_sets(np.array([[-0.01, -9, -np.inf]]), threshold).tolist() == [
        [True, True, False]
    ]


def test_differences_are_paired_by_item():
    trials = logistic_trials(400, [0, 0.5], [1, 1])
    errors = ((trials["confidence"] - trials["correct"]) ** 2).groupby(trials["expert"]).agg(list)
    test = ttest_rel(errors["b"], errors["a"])
    found = (
        calibrate_trials(trials.sample(frac=1, random_state=0), against="a")
        .set_index("expert")
        .loc["b"]
    )
    assert found["brier_p"] == pytest.approx(test.pvalue, abs=0.04)
    assert found["brier_cohens_d"] == pytest.approx(test.statistic / 20)
    bounds = found[["brier_difference_lower", "brier_difference_upper"]].tolist()
    assert bounds == pytest.approx(test.confidence_interval(), abs=0.004)


def test_the_command_prints_strict_json_and_gives_ratings_no_brier_score(tmp_path, capsys):
    trials = logistic_trials(200, [0, 9], [1, 0])
    for scale, has_brier in ((1, True), (5, False)):
        trials.assign(confidence=trials["confidence"] * scale).to_csv(
            tmp_path / "t.csv", index=False
        )
        assert main(["calibration", str(tmp_path / "t.csv"), "--json", "--out", str(tmp_path)]) == 0
        first, second = json.loads(capsys.readouterr().out, parse_constant=pytest.fail)
        assert {"expert", "n_trials", "accuracy", "brier", "ece", "auroc"} <= first.keys()
        assert first["auroc_lower"] < first["auroc"] < first["auroc_upper"]
        assert (first["brier"] is not None, second["auroc"], second["n_trials"]) == (
            has_brier,
            None,
            200,
        )
    assert (tmp_path / "risk_coverage.png").exists()
    assert main(["calibration", str(tmp_path / "t.csv"), "--against", "b"]) == 0
    assert "brier_difference" in capsys.readouterr().out
