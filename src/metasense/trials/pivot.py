"""Arrange trials as arrays over items and experts."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from metasense.arrays import Bools, Floats
from metasense.errors import MetasenseError
from metasense.trials.lists import numbers_in
from metasense.trials.matrix import AnswerMatrix, places_of

if TYPE_CHECKING:
    from metasense.trials.table import Trials

# Most cells of a larger matrix would be empty, so that no expert could be compared with another.
_MOST_SPARSE_CELLS = 20_000_000
_LEAST_FILLED_SHARE = 0.05
log = logging.getLogger(__name__)


def pivot(trials: "Trials", experts: Sequence[str] | None) -> AnswerMatrix:
    """Items are in the order of their first rows."""
    grid = _Grid(trials, experts)
    trials, frame = grid.trials, grid.trials.frame
    label = grid.labels() if "label" in frame else None
    # Subjects may see other stimuli under one trial number, and then responses do not compare.
    comparable = "prediction" in frame and (label is not None or "label" not in frame)
    costs = call_costs = None
    if "cost" in frame:
        costs = dict(zip(grid.experts, frame["cost"].groupby(grid.expert).mean(), strict=True))
        call_costs = grid.call_costs()
    unrated = grid.unrated()
    # A policy takes probabilities from every answer or from none, as it does live.
    probabilities = trials.probabilities if unrated is None else None
    return AnswerMatrix(
        trials.title,
        grid.items,
        grid.experts,
        confidence=grid.arrange(frame["confidence"].to_numpy()),
        correct=grid.arrange(frame["quality" if trials.has_quality else "correct"].to_numpy()),
        score=grid.arrange(frame["score"].to_numpy()) if trials.has_score else None,
        prediction=grid.arrange(_class_numbers(frame["prediction"])) if comparable else None,
        probabilities=None if probabilities is None else grid.arrange(probabilities),
        label=label,
        names=trials.classes,
        costs=costs,
        ratings=not trials.is_probability,
        call_costs=call_costs,
        input=grid.inputs() if "input" in frame else None,
        unrated=unrated,
        has_quality=trials.has_quality,
        bias=next((note.text for note in trials.notes if "sample" in note.affects), None),
    )


class _Grid:
    """The rows of the wanted experts, and each one's place among items and experts."""

    def __init__(self, trials: "Trials", wanted: Sequence[str] | None) -> None:
        for role in ("expert", "item"):
            trials.require_column(role)
        if wanted is not None:
            places_of(wanted, trials.experts, trials.title)
            trials = _only(trials, trials.frame["expert"].isin(wanted).to_numpy())
        self.trials = trials = _with_items(trials)
        self.experts = trials.experts if wanted is None else tuple(wanted)
        self.expert = trials.frame["expert"].cat.set_categories(self.experts).cat.codes.to_numpy()
        items = trials.frame["item"].cat
        self.item, in_order = pd.factorize(items.codes.to_numpy())
        self.items = items.categories[in_order]
        self._check_size()
        self.cell = self.item * np.int64(len(self.experts)) + self.expert
        filled = self.arrange(np.ones(len(self.cell))) == 1
        if np.count_nonzero(filled) < len(self.cell):
            self._reject(
                pd.Series(self.cell).duplicated().to_numpy(),
                "repeats an earlier row. Keep one answer of each expert to each item, "
                "as with --where",
            )

    def arrange(self, values: Floats) -> Floats:
        """From a value for each row to one for each item and expert, NaN where there is no row."""
        n_items, n_experts = len(self.items), len(self.experts)
        arranged = np.full((n_items * n_experts, *values.shape[1:]), np.nan)
        arranged[self.cell] = values
        return arranged.reshape(n_items, n_experts, *values.shape[1:])

    def unrated(self) -> Bools | None:
        """The answers of experts that never state a confidence, or None if there are none.

        A gap among an expert's confidences is a failed call, except in an arbiter's log. That
        gives a failed call no prediction either, and a tool call may lack just the confidence.
        """
        frame = self.trials.frame
        is_unrated = frame["confidence"].isna().to_numpy()
        if not is_unrated.any():
            return None
        if "selected" not in frame:
            is_unrated = self._always(is_unrated)
        elif "prediction" in frame:
            is_empty = frame["prediction"].isna().to_numpy()
            has_failed = is_empty & ~self._always(is_empty) & ~frame["selected"].to_numpy()
            is_unrated = is_unrated & ~has_failed
        return self.arrange(is_unrated.astype(float)) == 1 if is_unrated.any() else None

    def labels(self) -> Floats | None:
        """Each item's class number."""
        of_row = _class_numbers(self.trials.frame["label"])
        of_item = np.fmax.reduce(self.arrange(of_row), axis=1)
        differs = of_row < of_item[self.item]
        if differs.any() and "stimulus" in self.trials.roles:
            return None
        self._reject(differs, "has another label than the item's other rows")
        return of_item

    def call_costs(self) -> Floats:
        """What each expert's call cost on each item."""
        costs = self.trials.frame["cost"].to_numpy()
        self._reject(costs < 0, "has a cost below 0")
        return self.arrange(costs)

    def inputs(self) -> NDArray[np.object_]:
        """Each item's text or embedding, from the first of its rows that has one, or None."""
        texts = self.trials.frame["input"]
        rows = np.flatnonzero(texts.notna())
        items, first = np.unique(self.item[rows], return_index=True)
        inputs = np.full(len(self.items), None)
        inputs[items] = _texts_or_embeddings(texts.iloc[rows[first]].to_numpy(object))
        return inputs

    def _always(self, marked: Bools) -> Bools:
        """For each row, whether all the rows of its expert are marked."""
        return ~np.isin(self.expert, self.expert[~marked])

    def _check_size(self) -> None:
        n_cells = len(self.items) * len(self.experts)
        if n_cells > _MOST_SPARSE_CELLS and len(self.item) < _LEAST_FILLED_SHARE * n_cells:
            raise MetasenseError(
                f"{self.trials.title}: its {len(self.experts):,} experts share few of its "
                f"{len(self.items):,} items. Pick some that answered the same ones, with --experts."
            )

    def _reject(self, bad: Bools, cause: str) -> None:
        if bad.any():
            row = int(bad.argmax())
            item, expert = self.items[self.item[row]], self.experts[self.expert[row]]
            place = self.trials.place(row)
            raise MetasenseError(f"{place} (item {item}, expert {expert}) {cause}.")


def _texts_or_embeddings(cells: NDArray[np.object_]) -> NDArray[np.object_]:
    """They are embeddings if each is a list of numbers, which a CSV file spells as "[0.2, 0.8]"."""
    embeddings = np.empty(len(cells), object)
    for place, cell in enumerate(cells):
        is_plain_text = isinstance(cell, str) and not cell.startswith("[")
        embeddings[place] = np.empty(0) if is_plain_text else numbers_in(cell)
        if not len(embeddings[place]):
            return np.array(list(map(str, cells)), object)
    return embeddings


def _with_items(trials: "Trials") -> "Trials":
    unnamed = trials.frame["item"].isna().to_numpy()
    if unnamed.all():
        raise MetasenseError(f"{trials.title} has no row with both an item and an expert.")
    if unnamed.any():
        log.warning(
            "Left out %d of %d rows without an item, first in %s.",
            *(unnamed.sum(), len(unnamed), trials.place(int(unnamed.argmax()))),
        )
    return _only(trials, ~unnamed)


def _only(trials: "Trials", rows: Bools) -> "Trials":
    """Without a copy where all rows stay."""
    return trials if rows.all() else trials.take(rows)


def _class_numbers(column: pd.Series) -> Floats:
    codes = column.cat.codes.to_numpy()
    return np.where(codes < 0, np.nan, codes)
