"""Platt scaling of a model's own likelihoods, the baseline that a head has to beat."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import expit, logsumexp

from metasense.arrays import Bools, Floats, Indices
from metasense.calibration.scaling import Platt


@dataclass(frozen=True)
class BestPlatt:
    """Platt scaling of one of several scores, each tried as log odds and as a probability."""

    candidate: int
    as_probability: bool
    slope: float
    intercept: float

    @classmethod
    def fit(cls, candidates: list[Floats], correct: Bools) -> Self:
        """The one with the best Brier score on these answers."""
        fits = []
        for candidate, odds in enumerate(candidates):
            for as_probability in (False, True):
                platt = Platt.fit(expit(odds) if as_probability else odds, correct)
                fits.append(cls(candidate, as_probability, platt.slope, platt.intercept))
        brier = [np.mean((expit(fit.log_odds(candidates)) - correct) ** 2) for fit in fits]
        return fits[np.argmin(brier)]

    def log_odds(self, candidates: list[Floats]) -> Floats:
        odds = candidates[self.candidate]
        return self.slope * (expit(odds) if self.as_probability else odds) + self.intercept


def pick_log_odds(logits: Floats, picks: Indices) -> Floats:
    """Of each question's picked choice against the rest. Rows are padded with -inf."""
    picked = np.arange(logits.shape[1]) == picks[:, None]
    return logits[picked] - logsumexp(np.where(picked, -np.inf, logits), axis=1)
