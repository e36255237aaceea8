"""How far the accuracy model is off, in log odds, as the labels show it over time.

The offset stays as it is, until it jumps to a new value. That is rare while the traffic is
steady, and likely where it shifted. This is a hidden Markov model on a grid of offsets.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from metasense.arrays import Floats

_GRID = np.sinh(np.linspace(-2.3, 2.3, 61))  # to ±5, and finest near 0
_CELL_EDGES = np.sinh(np.linspace(-2.3, 2.3, 62) * 61 / 60)
_JUMP_AT_SHIFT = 0.9
_DEGREES_OF_FREEDOM = 4
_BLOCK = 50  # items that share an offset
_LEVELS = (np.arange(100) + 0.5) / 100


@dataclass(frozen=True)
class Jumps:
    """The prior.

    Attributes:
        scale: Of the Student's t distribution from which a jump draws the new offset.
        items_between: The mean wait for a jump while no shift is seen.
    """

    scale: float
    items_between: float


def offset_quantiles(
    labelled: tuple[Floats, Floats, Floats],
    wanted: Floats,
    shifts: Sequence[int],
    jumps: Jumps,
) -> Floats:
    """The offset's posterior quantiles, of shape (wanted, 100). They are equally likely.

    Args:
        labelled: The position, the model's log odds and the outcome of each labelled answer, in
            the order of their positions.
        wanted: The positions at which the offset is asked for.
        shifts: The positions at which the traffic changed.
        jumps: How large and how frequent they are.
    """
    position, log_odds, correct = labelled
    starts = np.unique(
        np.concatenate([position // _BLOCK * _BLOCK, wanted // _BLOCK * _BLOCK, shifts])
    )
    shifted = log_odds[:, None] + _GRID
    each = correct[:, None] * shifted - np.log1p(np.exp(shifted))
    totals = np.vstack([np.zeros(len(_GRID)), each.cumsum(axis=0)])
    log_likelihood = np.diff(totals[np.searchsorted(position, [*starts, np.inf])], axis=0)
    likelihood = np.exp(log_likelihood - log_likelihood.max(axis=1, keepdims=True))

    stay = np.exp(-np.diff(starts, prepend=starts[0]) / jumps.items_between)
    stay[np.isin(starts, shifts)] *= 1 - _JUMP_AT_SHIFT
    density = (1 + (_GRID / jumps.scale) ** 2 / _DEGREES_OF_FREEDOM) ** (
        -(_DEGREES_OF_FREEDOM + 1) / 2
    )
    prior = density * np.diff(_CELL_EDGES)
    block = np.searchsorted(starts, wanted, side="right") - 1
    posterior = _smoothed(likelihood, stay, prior / prior.sum(), first=block.min())
    cumulative = np.column_stack([np.zeros(len(posterior)), posterior.cumsum(axis=1)])
    quantiles = np.array([np.interp(_LEVELS, row, _CELL_EDGES) for row in cumulative])
    return np.asarray(quantiles[block - block.min()])


def unrelated_offsets(jumps: Jumps) -> Floats:
    """A jump's 100 quantiles, in an order that is uncorrelated with that of `offset_quantiles`."""
    # A Fibonacci-like lattice covers the pairs of levels evenly, with no random draws.
    order = (np.arange(len(_LEVELS)) * 39 + 19) % len(_LEVELS)
    return np.asarray(jumps.scale * stdtrit(_DEGREES_OF_FREEDOM, _LEVELS[order]))


def _smoothed(likelihood: Floats, stay: Floats, prior: Floats, first: int) -> Floats:
    """The forward-backward algorithm, for the blocks from `first` on."""
    posterior = np.empty_like(likelihood)
    belief = prior
    for block in range(len(likelihood)):
        belief = (stay[block] * belief + (1 - stay[block]) * prior) * likelihood[block]
        belief /= belief.sum()
        posterior[block] = belief
    later = np.ones(len(_GRID))
    for block in range(len(likelihood) - 1, first, -1):
        later *= likelihood[block]
        later = stay[block] * later + (1 - stay[block]) * (prior @ later)
        later /= later.sum()
        posterior[block - 1] *= later
    return np.asarray(posterior[first:] / posterior[first:].sum(axis=1, keepdims=True))
