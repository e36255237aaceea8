import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import brier_score_loss, log_loss, roc_auc_score

from metasense.calibration.metrics import auroc, brier, ece, nll
from metasense.calibration.scaling import Platt


def test_metrics_agree_with_scikit_learn_on_tied_confidences():
    rng = np.random.default_rng(0)
    confidence = rng.integers(1, 10, 500) / 10
    correct = rng.random(500) < confidence
    assert brier(confidence, correct) == pytest.approx(brier_score_loss(correct, confidence))
    assert nll(confidence, correct) == pytest.approx(log_loss(correct, confidence))
    assert auroc(confidence, correct) == pytest.approx(roc_auc_score(correct, confidence))


def test_confidence_one_has_no_bin_of_its_own():
    assert ece(np.array([0.95, 1.0]), np.array([True, False]), 15) == pytest.approx(0.475)


def test_gaps_in_different_bins_do_not_cancel():
    assert ece(np.array([0.2, 0.8]), np.array([True, False]), 2) == pytest.approx(0.8)


def test_auroc_is_empty_without_an_error():
    assert np.isnan(auroc(np.array([0.2, 0.8]), np.array([True, True])))


def test_platt_scaling_recovers_the_true_curve():
    rng = np.random.default_rng(0)
    score = rng.normal(0, 3, 20_000)
    platt = Platt.fit(score, rng.random(len(score)) < expit(0.4 * score - 1))
    assert (platt.slope, platt.intercept) == pytest.approx((0.4, -1), abs=0.05)


def test_platt_scaling_stays_finite_when_every_answer_is_wrong():
    score = np.arange(8.0)
    platt = Platt.fit(score, np.zeros(8, dtype=bool))
    assert expit(platt.log_odds(score)) == pytest.approx(0.1, abs=1e-4)
