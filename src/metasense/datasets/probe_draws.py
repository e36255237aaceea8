"""Choose the examples that experts learn from, so that no class is without."""

import numpy as np
import pandas as pd

# Cross-validation needs an example of each class in each of its folds.
FEWEST_OF_A_CLASS = 3


def with_every_class_first(labels: pd.Series, n_probe: int) -> np.ndarray:
    """An order of these shuffled items, whose first `n_probe` have a few of every class.

    It is their own order if that has, or if `n_probe` leaves no room for them.
    """
    places = np.arange(len(labels))
    is_needed = labels.groupby(labels, sort=False).cumcount().to_numpy() < FEWEST_OF_A_CLASS
    if is_needed.sum() > n_probe or not is_needed[n_probe:].any():
        return places
    return np.concatenate([places[is_needed], places[~is_needed]])
