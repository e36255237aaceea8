"""Metrics of a probability that an answer is right."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import rankdata

Floats = NDArray[np.float64]
Outcomes = NDArray[np.bool_]
METRICS = ("accuracy", "brier", "ece", "nll", "auroc")
_SMALLEST_PROBABILITY = 1e-15


def all_metrics(confidence: Floats, score: Floats, correct: Outcomes, bins: int) -> Floats:
    """The values of METRICS, in order."""
    return np.array(
        [
            correct.mean(),
            brier(confidence, correct),
            ece(confidence, correct, bins),
            nll(confidence, correct),
            auroc(score, correct),
        ]
    )


def brier(confidence: Floats, correct: Outcomes) -> float:
    return float(np.mean((confidence - correct) ** 2))


def nll(confidence: Floats, correct: Outcomes) -> float:
    """In nats. The floor keeps one wrong answer at confidence 1 from making it infinite."""
    of_outcome = np.where(correct, confidence, 1 - confidence)
    return float(-np.log(of_outcome.clip(min=_SMALLEST_PROBABILITY)).mean())


def ece(confidence: Floats, correct: Outcomes, bins: int) -> float:
    gaps = np.bincount(_bin_of(confidence, bins), weights=confidence - correct)
    return float(np.abs(gaps).sum() / len(correct))


def auroc(score: Floats, correct: Outcomes) -> float:
    """The chance that a right answer outscores a wrong one; NaN without one of each."""
    n_right = int(correct.sum())
    n_pairs = n_right * (len(correct) - n_right)
    if not n_pairs:
        return np.nan
    return float((rankdata(score)[correct].sum() - n_right * (n_right + 1) / 2) / n_pairs)


def reliability(confidence: Floats, correct: Outcomes, bins: int) -> pd.DataFrame:
    """Mean confidence, accuracy and count in each bin that has answers."""
    answers = pd.DataFrame({"confidence": confidence, "accuracy": correct})
    by_bin = answers.groupby(_bin_of(confidence, bins))
    return by_bin.mean().assign(count=by_bin.size())


def _bin_of(confidence: Floats, bins: int) -> NDArray[np.intp]:
    """Equal widths. A bin holds its lower edge, and the last holds 1 too."""
    return np.searchsorted(np.arange(1, bins) / bins, confidence, side="right")
