"""Test whether the end of a series differs from what came before, wherever that end begins."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, rel_entr

from metasense.arrays import Bools, Floats
from metasense.stats.auroc import auroc_of_counts

SHORTEST_BEFORE, LONGEST_BEFORE, LONGEST_SPAN = 200, 1000, 1000
KEPT = LONGEST_BEFORE + LONGEST_SPAN
# A short span catches a large change early, and a long one a small change.
SPANS = (25, 35, 50, 70, 100, 140, 200, 280, 400, 560, 750, LONGEST_SPAN)
_FEWEST_OF_EACH_OUTCOME = 10


@dataclass(frozen=True)
class Change:
    """The last `trials` values against those before them. `z` is negative for a fall."""

    z: float
    before: float
    after: float
    trials: int

    @property
    def p_of_fall(self) -> float:
        return float(ndtr(self.z))

    @property
    def p_of_either(self) -> float:
        return float(2 * ndtr(-abs(self.z)))


def changes_in_mean(values: Floats, spans: Sequence[int]) -> list[Change]:
    """A likelihood-ratio test for each span that has enough values before it.

    The values lie from 0 to 1. For 0s and 1s this is the G-test, which unlike a z-test holds for
    rare outcomes. Other values vary less, and the statistic is divided by their dispersion.
    """
    n_after = np.array([span for span in spans if 0 < span <= len(values) - SHORTEST_BEFORE], int)
    n_before = np.minimum(len(values) - n_after, LONGEST_BEFORE)
    n_both = n_before + n_after
    sums = np.cumsum(np.append(0, values[::-1]))
    squares = np.cumsum(np.append(0, values[::-1] ** 2))
    after = (sums[n_after] / n_after).clip(0, 1)
    before = ((sums[n_both] - sums[n_after]) / n_before).clip(0, 1)
    pooled = sums[n_both] / n_both
    variance = squares[n_both] / n_both - pooled**2
    with np.errstate(invalid="ignore", divide="ignore"):
        deviance = 2 * n_after * _divergence(after, pooled)
        deviance += 2 * n_before * _divergence(before, pooled)
        dispersion = variance / (pooled * (1 - pooled))
        size = np.where(variance > 1e-12, np.sqrt(deviance.clip(0) / dispersion), 0)
    columns = np.sign(after - before) * size, before, after, n_after
    return [Change(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]


def _divergence(share: Floats, expected: Floats) -> Floats:
    return np.asarray(rel_entr(share, expected) + rel_entr(1 - share, 1 - expected))


def changes_in_auroc(score: Floats, correct: Bools, spans: Sequence[int]) -> list[Change]:
    """DeLong's test for each span that has enough of both outcomes in it and before it.

    A part takes the larger of its own variance and the pooled one, which keeps a few confident
    errors from raising an alarm.
    """
    levels, level = np.unique(score, return_inverse=True)
    cell = level + len(levels) * correct
    changes = []
    for span in spans:
        if not 0 < span <= len(score) - SHORTEST_BEFORE:
            continue
        parts = cell[-span - LONGEST_BEFORE : -span], cell[-span:]
        before, after = (np.bincount(p, minlength=2 * len(levels)).reshape(2, -1) for p in parts)
        if min(before.sum(axis=1).min(), after.sum(axis=1).min()) < _FEWEST_OF_EACH_OUTCOME:
            continue
        pooled = _placement_spreads(before + after)
        variance = sum(
            (np.maximum(_placement_spreads(counts), pooled) / counts.sum(axis=1)).sum()
            for counts in (before, after)
        )
        if variance > 1e-12:
            old, new = (float(auroc_of_counts(right, wrong)) for wrong, right in (before, after))
            changes.append(Change(float((new - old) / variance**0.5), old, new, span))
    return changes


def _placement_spreads(counts: np.ndarray) -> Floats:
    """The variances of the wrong and the right answers' placements, from their counts by score.

    Each over its count, and summed, they are DeLong's variance of the AUROC.
    """
    totals = counts.sum(axis=1)
    shares = counts / totals[:, None]
    others_below = (shares.cumsum(axis=1) - shares / 2)[::-1]
    mean = (shares * others_below).sum(axis=1)
    variance = (shares * others_below**2).sum(axis=1) - mean**2
    return np.asarray(variance * totals / (totals - 1))
