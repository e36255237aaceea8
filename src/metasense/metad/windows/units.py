"""What both window estimators pool: each expert's latest window, and whole ones before it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from metasense.metad.counts import mirror_counts
from metasense.metad.flags import count_flags
from metasense.metad.settings import WindowSettings


@dataclass(frozen=True)
class Unit:
    """One expert in one window."""

    counts: NDArray[np.intp]  # (right or wrong, rising ratings)

    @property
    def all_tied(self) -> bool:
        return self.counts.shape[1] == 1

    @property
    def accuracy(self) -> float:
        return float(self.counts[0].sum() / self.counts.sum()) if self.counts.any() else np.nan

    @property
    def flags(self) -> list[str]:
        found = count_flags(self.counts[None, None].astype(float))
        return [flag for flag, holds in found.items() if holds[0]]


def expected_meta_d(windows: list[Unit]) -> float:
    """The centre of an expert's prior, from its accuracy over these windows.

    Few errors bound meta-d′ from below only. One centre for all experts would therefore rank the
    most accurate ones below the rest.
    """
    right, wrong = np.hstack([unit.counts for unit in windows]).sum(axis=1)
    return float(0.75 + 1.5 * ndtri((right + 0.5) / (right + wrong + 1)))


def units_of(
    score: NDArray[np.float64], correct: NDArray[np.bool_], settings: WindowSettings
) -> list[Unit]:
    """From one expert's trials so far. The latest window comes first, and none overlap."""
    seen, size = len(score), settings.window
    n_windows = min(max(seen // size, 1), 1 + settings.earlier_windows)
    spans = (slice(max(end - size, 0), end) for end in range(seen, seen - n_windows * size, -size))
    return [_unit(score[span], correct[span], settings.ratings) for span in spans]


def _unit(score: NDArray[np.float64], correct: NDArray[np.bool_], ratings: int) -> Unit:
    """Of the trials that have a confidence."""
    is_rated = ~np.isnan(score)
    if not is_rated.any():
        return Unit(np.zeros((2, 1), dtype=np.intp))
    return Unit(mirror_counts(score[is_rated], correct[is_rated], ratings))
