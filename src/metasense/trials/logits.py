"""From logits to a trial's confidence and score."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp


def top_log_odds(logits: NDArray[np.floating]) -> NDArray[np.float64]:
    """Log odds of the top class under a softmax over the last axis.

    It orders trials as the top probability does, and still does where that rounds to 1.
    """
    ordered = np.sort(np.asarray(logits, dtype=np.float64), axis=-1)
    return ordered[..., -1] - logsumexp(ordered[..., :-1], axis=-1)
