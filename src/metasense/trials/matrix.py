"""Trials as arrays over items and experts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from metasense.arrays import Bools, Floats
from metasense.errors import MetasenseError

_BY_ITEM_AND_EXPERT = (
    *("confidence", "correct", "score", "prediction", "probabilities"),
    *("meta_d", "call_costs", "unrated"),
)
_BY_ITEM = ("items", "label", "input")


@dataclass(frozen=True)
class AnswerMatrix:
    """Each expert's answer to each item. `Trials.matrix` makes one. NaN stands for unknown.

    Attributes:
        title: The file's name, for messages.
        items: Their names, in the order in which they are played.
        experts: Their names.
        confidence: Of shape (items, experts), as are `correct` (1 or 0), `score` and `prediction`.
        probabilities: Of shape (items, experts, classes).
        label: Of shape (items,). It and `prediction` hold places in `names`.
        names: Of all labels and predictions. The classes of `probabilities` come first.
        costs: Each expert's usual cost for a call.
        ratings: Whether confidences are ratings, and not probabilities.
        meta_d: Of shape (items, experts): estimates for the paper's bandits, in place of our own.
        call_costs: Of shape (items, experts), where the cost differs from call to call.
        input: Each item's text, or its embedding as an array, or None.
        unrated: Of shape (items, experts): the answers that have no confidence, and that a policy
            can choose all the same. None if the file has none.
        has_quality: Whether `correct` holds a quality from 0 to 1.
        bias: Why the experts' items are no fair sample, if that is known.
    """

    title: str
    items: pd.Index
    experts: tuple[str, ...]
    confidence: Floats
    correct: Floats
    score: Floats | None = None
    prediction: Floats | None = None
    probabilities: Floats | None = None
    label: Floats | None = None
    names: tuple[str, ...] = ()
    costs: dict[str, float] | None = None
    ratings: bool = False
    meta_d: Floats | None = None
    call_costs: Floats | None = None
    input: NDArray[np.object_] | None = None
    unrated: Bools | None = None
    has_quality: bool = False
    bias: str | None = None

    def __len__(self) -> int:
        return len(self.items)

    @property
    def classes(self) -> tuple[str, ...]:
        """What `probabilities` are of. Empty without them."""
        return () if self.probabilities is None else self.names[: self.probabilities.shape[2]]

    @property
    def answered(self) -> Bools:
        """The answers that a policy can choose."""
        rated = ~np.isnan(self.confidence)
        return rated if self.unrated is None else rated | self.unrated

    @property
    def has_confidence(self) -> bool:
        """Whether any answer has one."""
        return not np.isnan(self.confidence).all()

    @property
    def unrated_experts(self) -> list[str]:
        """Those who give answers that a policy can choose without a confidence."""
        if self.unrated is None:
            return []
        return [self.experts[place] for place in np.flatnonzero(self.unrated.any(axis=0))]

    @property
    def recorded(self) -> Bools:
        """The calls that are known to have been made. Of the others, nothing is known."""
        return self.answered | ~np.isnan(self.correct)

    @property
    def complete(self) -> Bools:
        """Of shape (items,): those on which every expert's call is recorded."""
        return np.asarray(self.recorded.all(axis=1))

    def prediction_of(self, item: int, expert: int) -> str | None:
        """The name of what the expert at this place predicted for the item at this place."""
        return None if self.prediction is None else self._name(self.prediction[item, expert])

    def label_of(self, item: int) -> str | None:
        """The name of the label of the item at this place."""
        return None if self.label is None else self._name(self.label[item])

    def of(self, experts: Sequence[str]) -> "AnswerMatrix":
        """These experts alone, in this order."""
        if tuple(experts) == self.experts:
            return self
        places = places_of(experts, self.experts, self.title)
        columns = {
            name: array.take(places, axis=1)
            for name in _BY_ITEM_AND_EXPERT
            if (array := getattr(self, name)) is not None
        }
        return replace(self, experts=tuple(experts), **columns)

    def head(self, n_items: int) -> "AnswerMatrix":
        """The first items alone."""
        return self.take(slice(n_items))

    def take(self, items: slice | Bools) -> "AnswerMatrix":
        """These items alone."""
        rows = {
            name: array[items]
            for name in (*_BY_ITEM_AND_EXPERT, *_BY_ITEM)
            if (array := getattr(self, name)) is not None
        }
        return replace(self, **rows)

    def with_costs(self, costs: Mapping[str, float] | None) -> "AnswerMatrix":
        """With this cost for every call to each expert, in place of the file's costs."""
        return replace(self, costs=None if costs is None else dict(costs), call_costs=None)

    def with_windows(self, windows: pd.DataFrame) -> "AnswerMatrix":
        """With `meta_d` from a table of windows. Each comes into force on the item after it."""
        updates = windows.pivot(index="after_trials", columns="expert", values="meta_d")
        in_force = updates[list(self.experts)].reindex(range(len(self)), method="ffill")
        return replace(self, meta_d=in_force.to_numpy(float))

    def scored(self, burn_in: int) -> Bools:
        """The items after the burn-in on which every expert has a graded answer.

        An answer without a confidence counts: to leave it out would flatter an expert that states
        none when it is wrong.
        """
        if len(self) <= burn_in:
            raise MetasenseError(
                f"{self.title} has {len(self)} items, and the burn-in alone takes {burn_in}. "
                "Give more items, or a shorter burn-in."
            )
        scored = np.isfinite(self.correct.sum(axis=1))
        scored[:burn_in] = False
        if not scored.any():
            raise MetasenseError(
                f"{self.title} has no item after the burn-in with a graded answer from each of "
                f"{', '.join(self.experts[:30])}."
            )
        return scored

    def _name(self, place: float) -> str | None:
        return None if math.isnan(place) else self.names[int(place)]


def places_of(wanted: Sequence[str], present: Sequence[str], title: str) -> list[int]:
    """Where each wanted expert stands among those present in the file that `title` names."""
    places = {name: place for place, name in enumerate(present)}
    if unknown := [name for name in wanted if name not in places]:
        listed = ", ".join(present[:30])
        raise MetasenseError(f"{title} has no expert {unknown[0]}. It has {listed}.")
    return [places[name] for name in wanted]
