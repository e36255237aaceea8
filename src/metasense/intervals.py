"""Bootstrap intervals. Callers pair two systems by resampling their differences or their items."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike, NDArray

RESAMPLES = 2000


def item_resamples(n_items: int, seed: int) -> Iterator[NDArray[np.int64]]:
    rng = np.random.default_rng(seed)
    return (rng.integers(n_items, size=n_items) for _ in range(RESAMPLES))


def percentile_interval(estimates: ArrayLike) -> tuple[float, float]:
    """The central 95% of the estimates that exist."""
    values = np.asarray(estimates, dtype=float)
    values = values[np.isfinite(values)]
    lower, upper = np.quantile(values, [0.025, 0.975]) if len(values) else (np.nan, np.nan)
    return float(lower), float(upper)


def block_mean_interval(series: NDArray[np.float64], seed: int) -> tuple[float, float]:
    """A 95% circular block bootstrap of a mean, for series whose neighbours are alike."""
    n = len(series)
    block = max(round(n**0.5), 1)
    running = np.concatenate([[0], np.cumsum(np.concatenate([series, series[:block]]))])
    lengths = np.diff([*range(0, n, block), n])
    starts = np.random.default_rng(seed).integers(n, size=(RESAMPLES, len(lengths)))
    return percentile_interval((running[starts + lengths] - running[starts]).sum(axis=1) / n)
