"""Platt scaling for a few dozen labels, held near a prior so that their noise does little harm."""

import logging

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_expit

from metasense.arrays import Bools, Floats
from metasense.calibration.scaling import Platt
from metasense.errors import MetasenseError
from metasense.stats.auroc import auroc

FEWEST_LABELS = 20
# The normal priors' standard deviations. The slope's is a share of its expected value.
_SLOPE_SPREAD = 0.3
_SHIFT_SPREAD = 1.5
_WEAK_AUROC = 0.6
_LEAST_SLOPE = 1e-3  # a falling line would be noise, and would put the surest answers last
log = logging.getLogger(__name__)


def warn_of_weak_labels(log_odds: Floats, correct: Bools) -> None:
    """Recalibration mends a confidence's level. It cannot make it tell right from wrong."""
    if correct.all() or not correct.any():
        kind = "right" if correct.all() else "wrong"
        log.warning(
            "All %d answers are %s, so later ones will be taken to be too.", len(correct), kind
        )
    elif (area := auroc(log_odds, correct)) < _WEAK_AUROC:
        log.warning(
            "On these labels the confidence hardly tells right from wrong: AUROC %.2f.", area
        )


def recalibration(log_odds: Floats, correct: Bools, *, from_head: bool) -> Platt:
    """The most probable map from these log odds to calibrated ones.

    A head's log odds are expected to be about right as they are. Another score has no scale to
    trust, so one standard deviation of it is expected to be worth 1 in log odds.
    """
    if len(correct) < FEWEST_LABELS:
        raise MetasenseError(
            f"Recalibration needs {FEWEST_LABELS} labels or more, and got {len(correct)}."
        )
    mean = log_odds.mean()
    expected_slope = 1.0 if from_head else 1 / (log_odds.std() or 1)
    expected_level = mean if from_head else 0.0
    centred = expected_slope * (log_odds - mean)
    sign = np.where(correct, 1, -1)

    def negative_log_posterior(parameters: Floats) -> float:
        stretch, shift = parameters
        likelihood = log_expit(sign * (stretch * centred + expected_level + shift)).sum()
        return (
            ((stretch - 1) / _SLOPE_SPREAD) ** 2 / 2 + (shift / _SHIFT_SPREAD) ** 2 / 2 - likelihood
        )

    bounds = [(_LEAST_SLOPE, None), (None, None)]
    stretch, shift = minimize(negative_log_posterior, [1.0, 0.0], bounds=bounds).x
    slope = stretch * expected_slope
    return Platt(float(slope), float(expected_level + shift - slope * mean))
