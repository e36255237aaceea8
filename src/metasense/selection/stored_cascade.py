"""Read the state of a cascade of formats 1 and 2, which had another model of the experts."""

from collections.abc import Mapping
from typing import Any

import numpy as np

# Both models' weights start with the long-term intercept, the short-term one and the slope on
# confidence. They are stored as distances from their priors' means.
_LONG_TERM, _SHORT_TERM, _SLOPE = range(3)
_OLD_WEIGHTS = 5
_NEW_PRIOR_INTERCEPT = 1.0
# Today's log odds hold for an item of known ease, and averaging over it shrinks them this much.
_SHRINKAGE = 1.4


def is_earlier_cascade(state: Mapping[str, Any]) -> bool:
    """Whether this saved state needs `migrated_cascade`."""
    return "cascade.chances" in state


def migrated_cascade(
    old: Mapping[str, Any], fresh: Mapping[str, Any], n_experts: int
) -> dict[str, Any]:
    """The state of a new cascade, `fresh`, with what the old one knew.

    That is its savings, and how accurate each expert is and how much its confidence tells. How the
    experts' answers go together was not known, and starts from the priors.
    """
    old_means = np.reshape(old["correctness.mean"], (n_experts, _OLD_WEIGHTS))
    old_covariances = np.reshape(
        old["correctness.covariance"], (n_experts, _OLD_WEIGHTS, _OLD_WEIGHTS)
    )
    intercepts = old_means[:, _LONG_TERM] + old_means[:, _SHORT_TERM] + old["difficulty.mean"][0]
    variances = old_covariances[:, :_SLOPE, :_SLOPE].sum(axis=(1, 2))

    means = np.reshape(fresh["answers.outcome.mean"], (n_experts, -1))
    n_weights = means.shape[1]
    covariances = np.reshape(fresh["answers.outcome.covariance"], (n_experts, n_weights, n_weights))
    means[:, _LONG_TERM] = _SHRINKAGE * intercepts - _NEW_PRIOR_INTERCEPT
    means[:, _SLOPE] = _SHRINKAGE * old_means[:, _SLOPE]
    covariances[:, _LONG_TERM, _LONG_TERM] = _SHRINKAGE**2 * variances
    return {
        **fresh,
        "answers.outcome.mean": means.ravel(),
        "answers.outcome.covariance": covariances.ravel(),
        "cascade.saved": old["cascade.saved"],
    }
