"""Curves from one expert's confidence to its chance of being right."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, model_validator
from scipy.special import expit, logit
from sklearn.isotonic import IsotonicRegression

from metasense.arrays import Bools, Floats
from metasense.calibration.scaling import Platt

Method = Literal["platt", "isotonic"]
_MARGIN = 1e-6  # a stated 0 or 1 has infinite log odds


class PlattMap(BaseModel):
    """sigmoid(slope · x + intercept), where x is a rating, or a probability's log odds."""

    method: Literal["platt"] = "platt"
    slope: FiniteFloat
    intercept: FiniteFloat
    of_log_odds: bool
    # Of the confidences that it was fitted on. Beyond them the curve would be a guess.
    lowest: FiniteFloat
    highest: FiniteFloat

    def chance(self, confidence: Floats) -> Floats:
        seen = np.clip(confidence, self.lowest, self.highest)
        return expit(self.slope * _predictor(seen, self.of_log_odds) + self.intercept)


class IsotonicMap(BaseModel):
    """Straight lines between these points, and level beyond them."""

    method: Literal["isotonic"] = "isotonic"
    confidences: list[FiniteFloat] = Field(min_length=1)
    chances: list[Annotated[float, Field(ge=0, le=1)]]

    @model_validator(mode="after")
    def _has_points_in_order(self) -> Self:
        if len(self.chances) != len(self.confidences) or (np.diff(self.confidences) <= 0).any():
            raise ValueError("it needs rising confidences, and a chance for each")
        return self

    def chance(self, confidence: Floats) -> Floats:
        chance = np.interp(confidence, self.confidences, self.chances)
        return np.where(np.isnan(confidence), np.nan, chance)


ConfidenceMap = Annotated[PlattMap | IsotonicMap, Field(discriminator="method")]


def fit_map(
    method: Method, confidence: Floats, correct: Bools, is_probability: bool
) -> PlattMap | IsotonicMap:
    if method == "isotonic":
        # A run of right answers does not prove certainty, so the ends stay as far in as Platt's.
        margin = 1 / (len(correct) + 2)
        curve = IsotonicRegression(y_min=margin, y_max=1 - margin).fit(confidence, correct)
        return IsotonicMap(
            confidences=curve.X_thresholds_.tolist(), chances=curve.y_thresholds_.tolist()
        )
    predictor = _predictor(confidence, is_probability)
    # Standardised, since ratings may be of any size.
    centre, spread = predictor.mean(), predictor.std() if np.ptp(predictor) else 1.0
    line = Platt.fit((predictor - centre) / spread, correct)
    return PlattMap(
        slope=line.slope / spread,
        intercept=line.intercept - line.slope * centre / spread,
        of_log_odds=is_probability,
        lowest=confidence.min(),
        highest=confidence.max(),
    )


def _predictor(confidence: Floats, of_log_odds: bool) -> Floats:
    return logit(np.clip(confidence, _MARGIN, 1 - _MARGIN)) if of_log_odds else confidence
