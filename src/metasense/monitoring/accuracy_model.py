"""The chance that an expert's answer is right, from all that is known of it without a label."""

import numpy as np
from scipy.special import expit, logit

from metasense.arrays import Floats
from metasense.monitoring.batch import Batch

# A signal is used if this share of the answers have it, in the reference and in the window. So in
# a cascade an expert that is called only for hard items says nothing of those before it.
_LEAST_PRESENT = 0.9
# Ridge penalties. The other experts' confidences are many, and each says little.
_INTERCEPT_PENALTY, _OWN_PENALTY, _OTHERS_PENALTY = 0.1, 1.0, 60.0
_PROBABILITY_LIMITS = (0.05, 1 - 1e-7)
_MOST_DEVIATIONS = 4
_NEWTON_STEPS = 25


def log_odds(expert: str, reference: Batch, window: Batch) -> tuple[Floats, Floats] | None:
    """Of each answer in both batches, by a logistic regression on the reference.

    None if the expert's answers have no usable signal.

    Args:
        expert: Whose answers to judge.
        reference: Items on which its answer is labelled.
        window: Items that it answered.
    """
    both = reference.followed_by(window)
    own, n = both.experts.index(expert), len(reference)
    # By name, so that the order in which the experts first appeared changes nothing.
    others = [k for k in np.argsort(both.experts) if k != own]
    signals = np.column_stack(
        [
            _unbounded(both.confidence[:, [own]], n),
            _agreement(both.prediction[:, own], both.prediction[:, others], n),
            _unbounded(both.confidence[:, others], n),
        ]
    )
    penalties = np.array([_OWN_PENALTY, _OWN_PENALTY, *[_OTHERS_PENALTY] * len(others)])
    used = _mostly_present(signals, n)
    used[used] = np.nanstd(signals[:n, used], axis=0) > 1e-9
    if not used.any():
        return None
    design = np.column_stack([np.ones(len(both)), _standardised(signals[:, used], n)])
    weights = _ridge_logistic(
        design[:n], both.correct[:n, own], np.append(_INTERCEPT_PENALTY, penalties[used])
    )
    return design[:n] @ weights, design[n:] @ weights


def _mostly_present(signals: Floats, n_reference: int) -> np.ndarray:
    present = ~np.isnan(signals)
    shares = present[:n_reference].mean(axis=0), present[n_reference:].mean(axis=0)
    return np.asarray(np.minimum(*shares) >= _LEAST_PRESENT)


def _unbounded(confidence: Floats, n_reference: int) -> Floats:
    """Probabilities as log odds, and ratings as they are."""
    reference = confidence[:n_reference]
    ratings = ((reference < 0) | (reference > 1)).any(axis=0)
    return np.where(ratings, confidence, logit(confidence.clip(*_PROBABILITY_LIMITS)))


def _agreement(own: Floats, others: Floats, n_reference: int) -> Floats:
    """The share of the other experts that gave the same answer, among those that mostly answer."""
    others = others[:, _mostly_present(others, n_reference)]
    compared = (~np.isnan(others + own[:, None])).sum(axis=1)
    with np.errstate(invalid="ignore"):
        return np.asarray((others == own[:, None]).sum(axis=1) / compared)


def _standardised(signals: Floats, n_reference: int) -> Floats:
    """By the reference. A gap becomes the mean."""
    reference = signals[:n_reference]
    z = (signals - np.nanmean(reference, axis=0)) / np.nanstd(reference, axis=0)
    return np.asarray(np.nan_to_num(z).clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS))


def _ridge_logistic(design: Floats, correct: Floats, penalties: Floats) -> Floats:
    """By Newton's method. scikit-learn has one penalty for all weights, and takes no qualities."""
    weights = np.zeros(design.shape[1])
    for _ in range(_NEWTON_STEPS):
        p = expit(design @ weights)
        gradient = design.T @ (correct - p) - penalties * weights
        curvature = (design.T * (p * (1 - p))) @ design + np.diag(penalties)
        step = np.linalg.solve(curvature, gradient)
        weights += step
        if np.abs(step).max() < 1e-4:
            break
    return weights
