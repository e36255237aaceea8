"""Whether a response or a source is unlike those that a head was trained on.

A text is measured along the directions in which the training phrases' states vary least. A new
topic hardly moves it there, and another language or code does.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from metasense.arrays import Floats
from metasense.scoring.features import Features

_SHARE_OF_DIRECTIONS = 2 / 9
_RESPONSES_FOR_THE_DIRECTIONS = 500
_LEAST_VARIANCE = 1e-3
# For responses and for sources: the limit, as a multiple of the distance that 99% of training
# texts are within. The directions come from responses, so sources are far from them already.
_MARGINS = (3.5, 1.0)


@dataclass(frozen=True)
class Familiarity:
    """`usual` and `limits` each have a value for responses, and one for sources."""

    mean: Floats
    directions: NDArray[np.floating]  # each scaled to a variance of 1
    usual: Floats
    limits: Floats

    def is_unfamiliar(self, features: Features) -> bool:
        return bool((self.distances(features) > self.limits).any())

    def distances(self, features: Features) -> Floats:
        """Relative to what a usual text of that length has, since a short one's mean is noisy."""
        n_phrases = np.array([len(features.phrases.states), features.source_phrases])
        return self.mean_squares(features) / (self.usual + 1 / n_phrases)

    def mean_squares(self, features: Features) -> Floats:
        states = np.stack([features.states().mean(axis=0), features.source_state])
        return (((states - self.mean) @ self.directions) ** 2).mean(axis=1)


def fit_familiarity(training: Sequence[Features]) -> Familiarity:
    stride = -(-len(training) // _RESPONSES_FOR_THE_DIRECTIONS)
    states = np.concatenate([features.states() for features in training[::stride]])
    mean, sd = states.mean(axis=0, dtype=float), states.std(axis=0, dtype=float) + 1e-3
    scaled = ((states - mean) / sd).astype(np.float32)
    variances, vectors = np.linalg.eigh(scaled.T @ scaled / len(scaled))
    least = slice(round(_SHARE_OF_DIRECTIONS * len(mean)))
    directions = vectors[:, least] / np.sqrt(variances[least].clip(_LEAST_VARIANCE)) / sd[:, None]

    fitted = Familiarity(mean, directions, usual=np.zeros(2), limits=np.zeros(2))
    fitted = replace(fitted, usual=np.median(list(map(fitted.mean_squares, training)), axis=0))
    within = np.quantile(list(map(fitted.distances, training)), 0.99, axis=0)
    return replace(fitted, limits=within * _MARGINS)
