"""How well a score puts right answers above wrong ones."""

import numpy as np
from numpy.typing import NDArray


def auroc(score: NDArray[np.float64], correct: NDArray[np.bool_]) -> float:
    """The chance that a right answer outscores a wrong one; NaN without one of each."""
    _, right, wrong = _by_level(score, correct)
    return float(auroc_of_counts(right, wrong))


def auroc_of_counts(right: NDArray[np.number], wrong: NDArray[np.number]) -> NDArray[np.float64]:
    """The last axis runs over rising scores. A tie counts half."""
    beaten = wrong.cumsum(axis=-1) - wrong / 2
    with np.errstate(invalid="ignore"):
        return (right * beaten).sum(axis=-1) / right.sum(axis=-1) / wrong.sum(axis=-1)


def auroc_placements(score: NDArray[np.float64], correct: NDArray[np.bool_]) -> NDArray[np.float64]:
    """For each answer, the share of those with the other outcome that it is rightly ordered with.

    Their mean over either outcome is the AUROC, and their spread gives its variance.
    """
    level, right, wrong = _by_level(score, correct)
    below = [(counts.cumsum() - counts / 2) / max(counts.sum(), 1) for counts in (wrong, right)]
    return np.where(correct, below[0][level], 1 - below[1][level])


def _by_level(
    score: NDArray[np.float64], correct: NDArray[np.bool_]
) -> tuple[NDArray[np.intp], ...]:
    """Each answer's place among the distinct scores, and the right and the wrong ones at each."""
    levels, level = np.unique(score, return_inverse=True)
    right, wrong = (np.bincount(level[rows], minlength=len(levels)) for rows in (correct, ~correct))
    return level, right, wrong
