"""A threshold of confidence that holds the error among answered items, with a finite-sample bound.

This is Learn then Test (Angelopoulos and others, 2021). Each candidate threshold has the null
hypothesis that its true error is above the target. Exact binomial tests reject these, from the
strictest threshold down, in a way that lets any wrong rejection happen in at most 5% of samples.
"""

import logging
import math
from collections.abc import Sequence
from numbers import Real

import numpy as np
import pandas as pd
from scipy.special import bdtr

from metasense.arrays import Bools, Floats
from metasense.errors import MetasenseError
from metasense.trials.groups import Group
from metasense.trials.table import Trials

FAILURE_CHANCE = 0.05
# The tests are exact only for candidates that were fixed without the tested items.
_SHARE_FOR_CANDIDATES, _MOST_FOR_CANDIDATES = 0.1, 300
_SHARES_ANSWERED = np.linspace(0.02, 1, 50)
# A strict threshold may fail for lack of items, so the tests start afresh at each of these shares.
_FRESH_STARTS = (0.05, 0.15, 0.35, 0.65)
_NO_USUAL_SEED = 0x7E57_1EA2  # a simulated file's own seed could split it by its confidences
log = logging.getLogger(__name__)


def threshold_table(
    trials: Trials, groups: Sequence[Group], max_error: float, seed: int
) -> pd.DataFrame:
    """For each group its `threshold`, and the `coverage` and `error` of that on these trials.

    On a reversed scale the threshold is in the file's own terms, so it is the highest safe value.
    """
    if not (isinstance(max_error, Real) and 0 < max_error < 1):
        raise MetasenseError(f"max_error must be above 0 and below 1, not {max_error!r}.")
    trials.require("confidence")
    if trials.scale not in ("probability", "rating", "reversed"):
        log.warning(
            "The file's scale is %s. Thresholds are of the %s that it was turned into.",
            *(trials.scale, "probability" if trials.is_probability else "rating"),
        )
    rows = []
    for group in groups:
        rng = np.random.default_rng([_NO_USUAL_SEED, seed])
        one_each = _one_trial_of_each_item(group, rng)
        lowest = 0.0 if trials.is_probability else None
        threshold = safe_threshold(
            group.confidence[one_each], group.correct[one_each], max_error, lowest=lowest
        )
        is_answered = group.confidence >= threshold
        rows.append(
            {
                "threshold": 0 - threshold if trials.scale == "reversed" else threshold,
                "coverage": is_answered.sum() / max(len(group.outcomes), 1),
                "error": 1 - group.correct[is_answered].mean() if is_answered.any() else np.nan,
            }
        )
    return pd.DataFrame(rows)


def safe_threshold(
    confidence: Floats, correct: Bools, max_error: float, *, lowest: float | None = None
) -> float:
    """The lowest that is shown to be safe, or NaN if none is.

    The trials must be independent, and in a random order. `lowest` is the bottom of the scale.
    """
    n_apart = min(math.ceil(_SHARE_FOR_CANDIDATES * len(correct)), _MOST_FOR_CANDIDATES)
    if n_apart >= len(correct):
        return np.nan
    apart, tested, is_wrong = confidence[:n_apart], confidence[n_apart:], ~correct[n_apart:]
    candidates = _candidates(apart, lowest)
    shares = np.array([np.mean(apart >= candidate) for candidate in candidates])
    # With fewer items than this, a test would fail even without one error.
    fewest = math.log(FAILURE_CHANCE / len(_FRESH_STARTS)) / math.log1p(-max_error)
    starts = [share for share in _FRESH_STARTS if share * len(tested) >= fewest] or [1.0]
    allowances = np.zeros(len(candidates))
    np.add.at(allowances, np.searchsorted(shares, starts), FAILURE_CHANCE / len(starts))

    # The fallback procedure (Wiens, 2003): a test that succeeds passes its level on to the next.
    found, level = np.nan, 0.0
    for candidate, allowance in zip(candidates, allowances, strict=True):
        level += allowance
        errors = is_wrong[tested >= candidate]
        if len(errors) and level and bdtr(errors.sum(), len(errors), max_error) <= level:
            found = candidate
        else:
            level = 0.0
    return float(found)


def _candidates(confidence: Floats, lowest: float | None) -> list[float]:
    """From the strictest to one that answers all of these."""
    quantiles = np.quantile(confidence, 1 - _SHARES_ANSWERED, method="lower").tolist()
    found = {_rounded_down(quantile) for quantile in quantiles}
    return sorted(found if lowest is None else found | {lowest}, reverse=True)


def _rounded_down(confidence: float) -> float:
    """To a few digits, so that the threshold that is printed is the one that was tested."""
    if not 0 < confidence < 1:
        return confidence
    distance_to_an_end = min(confidence, 1 - confidence)
    decimals = 2 - math.floor(math.log10(distance_to_an_end))
    nearest = round(confidence, decimals)
    return nearest if nearest <= confidence else round(nearest - 10.0**-decimals, decimals)


def _one_trial_of_each_item(group: Group, rng: np.random.Generator) -> np.ndarray:
    """Their places, in a random order. Repeats of an item would not be independent."""
    order = rng.permutation(len(group.correct))
    if group.items is None:
        return order
    return rng.permutation(order[np.unique(group.items[order], return_index=True)[1]])
