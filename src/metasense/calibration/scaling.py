"""Platt scaling: P(correct) = sigmoid(slope × score + intercept)."""

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression

from metasense.calibration.metrics import Floats, Outcomes


@dataclass(frozen=True)
class Platt:
    slope: float
    intercept: float

    @classmethod
    def fit(cls, score: Floats, correct: Outcomes) -> "Platt":
        """Platt's smoothed targets keep the fit finite on separable or one-sided outcomes."""
        n_right, n_wrong = correct.sum(), (~correct).sum()
        target = np.where(correct, (n_right + 1) / (n_right + 2), 1 / (n_wrong + 2))
        model = LogisticRegression(C=np.inf, tol=1e-8, max_iter=1000).fit(
            np.tile(score, 2)[:, None],
            np.repeat([1, 0], len(score)),
            sample_weight=np.concatenate([target, 1 - target]),
        )
        return cls(float(model.coef_[0, 0]), float(model.intercept_[0]))

    def log_odds(self, score: Floats) -> Floats:
        return self.slope * score + self.intercept
