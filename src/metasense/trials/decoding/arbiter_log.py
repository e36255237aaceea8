"""Recognise the log of an arbiter, which picked the experts that ran on each item."""

import numpy as np
import pandas as pd

from metasense.arrays import Bools
from metasense.errors import MetasenseError
from metasense.trials.decoding.context import Decoding
from metasense.trials.raw import RawTable

_COLUMN = "selected"
# Fewer items with gaps are the odd failed call, and too few to bend a comparison.
_MINOR_SHARE = 0.05


def read_selected(table: Decoding, frame: pd.DataFrame) -> Bools | None:
    """The rows whose answer was the decision, or None if this is no such log."""
    if "item" not in frame or _COLUMN not in table.other_columns():
        return None
    try:
        selected = table.raw.with_gaps(_COLUMN, RawTable.truths).to_numpy() == 1
    except MetasenseError:
        return None
    return None if frame["item"][selected].duplicated().any() else selected


def warn_of_picked_items(table: Decoding, frame: pd.DataFrame) -> None:
    """For a log in which the arbiter left some experts without an outcome."""
    is_graded = frame["quality" if "quality" in frame else "correct"].notna().to_numpy()
    n_graded = frame["item"][is_graded].value_counts().to_numpy()
    n_items = np.count_nonzero(n_graded)
    n_partial = n_items - np.count_nonzero(n_graded >= len(table.expert.categories))
    if n_partial > _MINOR_SHARE * n_items:
        table.warn(
            f"This is an arbiter's log, and on {n_partial:,} of its {n_items:,} items with "
            "feedback only the experts that it picked have an outcome. So each expert was graded "
            "on items picked for it, and those that they share are no fair sample. These figures "
            "cannot tell which expert or policy is best. For that, run every expert on a random "
            "sample of the items.",
            *("outcome", "pairing", "sample"),
        )
