"""Thresholds of confidence: chosen on one half of the items, and measured on the other half."""

import math
from dataclasses import dataclass

import numpy as np

from metasense.arrays import Bools, Floats, Indices
from metasense.stats.estimates import Estimate, mean_estimate, number_items

# Of the tests of a threshold and of a pool. The decision may also name a leader, whose test has
# used up the usual 5% already.
ADVICE_LEVEL = 0.005
_FEWEST_ITEMS_IN_A_HALF = 20
_SHARES_TO_ANSWER = (0.95, 0.9, 0.75, 0.5, 0.25)
_SHARE_LOST_IN_ROUNDING = 0.01
_MOST_DECIMALS = 12
# No usual seed: a simulated file drawn from the same one would be split by its own confidences.
_SEED = 0x5E1D_A7C3_9B42_F608


@dataclass(frozen=True)
class Threshold:
    """What comes of answering only at this confidence or above, on the held-out items."""

    confidence: float
    answered: Estimate  # the share
    error: Estimate  # among those answered
    lowers_error: bool  # whether the answers kept are clearly better than those declined


@dataclass(frozen=True)
class Thresholds:
    n_held_out: int  # items
    error_of_all: Estimate  # with no threshold, on the held-out items
    tried: list[Threshold]  # the lowest first
    advised: Threshold | None  # None where no threshold clearly helps


def in_tuning_half(n_trials: int, items: Indices | None) -> Bools:
    """Which trials choices are made on. An item falls in the same half for every expert."""
    items = np.arange(n_trials) if items is None else items
    return np.random.default_rng(_SEED).random(items.max(initial=0) + 1)[items] < 0.5


def find_thresholds(confidence: Floats, correct: Bools, items: Indices | None) -> Thresholds | None:
    """None if there are too few items to hold half of them out.

    The advised threshold is the lowest that halves the error on the tuning half, or failing that
    the one that keeps about half of its rated answers. An unrated one has a confidence of -inf,
    and is declined at any threshold.
    """
    item = np.arange(len(correct)) if items is None else items
    tuning = in_tuning_half(len(correct), items)
    held_out = ~tuning
    n_tuning, n_held_out = (len(number_items(item[half])[0]) for half in (tuning, held_out))
    if min(n_tuning, n_held_out) < _FEWEST_ITEMS_IN_A_HALF:
        return None
    levels = _levels(confidence[tuning])
    chosen = _choose(levels, confidence[tuning], ~correct[tuning])

    confidence, wrong, item = confidence[held_out], ~correct[held_out], item[held_out]
    reached = [level for level in levels if level <= confidence.max()]
    tried = {level: _measure(level, confidence, wrong, item) for level in reached}
    advised = None if chosen is None else tried.get(chosen)
    return Thresholds(
        n_held_out=n_held_out,
        error_of_all=mean_estimate(wrong, item).unpaired(),
        tried=list(tried.values()),
        advised=advised if advised and advised.lowers_error else None,
    )


def _levels(confidence: Floats) -> list[float]:
    """Round values, in rising order, at which about each of `_SHARES_TO_ANSWER` is answered."""
    above_lowest = confidence[confidence > confidence.min()]
    if not len(above_lowest):
        return []
    quantiles = np.quantile(confidence, 1 - np.array(_SHARES_TO_ANSWER), method="lower")
    levels = np.unique(quantiles.clip(min=above_lowest.min()))
    return sorted({_rounded(level, confidence) for level in levels.tolist()})


def _rounded(level: float, confidence: Floats) -> float:
    """With the fewest decimals that answer nearly the same share, and not everything."""
    share = np.mean(confidence >= level)
    lowest_stated = confidence[confidence > -np.inf].min()
    for decimals in range(_MOST_DECIMALS):
        # Rounding up declines the level's own answers, which among few are too large a share.
        rounded_down = math.floor(level * 10**decimals) / 10**decimals
        for rounded in (round(level, decimals), rounded_down):
            rounded_share = np.mean(confidence >= rounded)
            is_near = abs(rounded_share - share) <= _SHARE_LOST_IN_ROUNDING
            if is_near and 0 < rounded_share < 1 and rounded >= lowest_stated:
                return rounded
    return level


def _choose(levels: list[float], confidence: Floats, wrong: Bools) -> float | None:
    for level in levels:
        if wrong[confidence >= level].mean() <= wrong.mean() / 2:
            return level
    stated = confidence[confidence > -np.inf]
    return min(levels, key=lambda level: abs(np.mean(stated >= level) - 0.5), default=None)


def _measure(level: float, confidence: Floats, wrong: Bools, items: Indices) -> Threshold:
    kept = confidence >= level
    error = mean_estimate(wrong[kept], items[kept])
    lowers_error = False
    if not kept.all():
        error_declined = mean_estimate(wrong[~kept], items[~kept])
        lowers_error = error_declined.minus(error).is_surely_positive(ADVICE_LEVEL)
    return Threshold(level, mean_estimate(kept, items).unpaired(), error.unpaired(), lowers_error)
