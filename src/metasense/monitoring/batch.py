"""Some items of a stream, as the monitor's statistics take them and keep them."""

from collections.abc import Sequence
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import BaseModel, PlainSerializer, PlainValidator, model_validator

from metasense.arrays import Bools, Floats, Indices

_BY_ITEM_AND_EXPERT = ("confidence", "prediction", "correct", "answered")
_BY_ITEM = ("position", "selected", "abstained", "cost")


def _as_floats(values: Any) -> Floats:
    return np.array(values, dtype=float)


def _as_lists(array: Floats) -> Any:
    """None for NaN. A whole number takes less room without its point."""
    missing = np.isnan(array)
    known = np.where(missing, 0, array)
    whole = (np.abs(known) < 2**53).all() and (known == known.round()).all()
    values = known.astype(np.int64 if whole else float).astype(object)
    values[missing] = None
    return values.tolist()


# An array in a model that is saved as JSON.
StoredFloats = Annotated[Floats, PlainValidator(_as_floats), PlainSerializer(_as_lists)]


class Batch(BaseModel):
    """Items by experts. NaN stands for unknown. `Batch.of` makes one, and explains the fields."""

    experts: tuple[str, ...]
    position: StoredFloats
    confidence: StoredFloats
    prediction: StoredFloats
    correct: StoredFloats
    answered: StoredFloats
    selected: StoredFloats
    abstained: StoredFloats
    cost: StoredFloats

    @model_validator(mode="after")
    def _shaped(self) -> Self:
        """JSON does not keep the shape of an empty array."""
        for name in _BY_ITEM_AND_EXPERT:
            setattr(self, name, getattr(self, name).reshape(len(self), len(self.experts)))
        return self

    @classmethod
    def of(
        cls,
        experts: Sequence[str],
        position: ArrayLike,
        *,
        confidence: ArrayLike | None = None,
        prediction: ArrayLike | None = None,
        correct: ArrayLike | None = None,
        answered: ArrayLike | None = None,
        selected: ArrayLike | None = None,
        abstained: ArrayLike | None = None,
        cost: ArrayLike | None = None,
    ) -> "Batch":
        """A batch of what is known. Anything may be left out, or be NaN in places.

        Args:
            experts: The names of the columns. They may differ from batch to batch.
            position: Each item's place in the stream, from 0. A late label has its item's.
            confidence: Of shape (items, experts): probabilities, ratings or scores, the higher
                the surer. An expert must keep its scale.
            prediction: Of shape (items, experts): codes, equal within an item where two experts
                agree. They need not mean the same in another item.
            correct: Of shape (items, experts): 1 or 0, or a quality between them.
            answered: Of shape (items, experts): true for an answer of which nothing else is
                known. Any answer that another argument shows counts without it.
            selected: For each item, the column of the expert that the arbiter chose.
            abstained: For each item, whether the arbiter withheld that answer. Unknown is no.
            cost: What each item cost in all.
        """
        position = _as_floats(position)

        def filled(values: ArrayLike | None, *shape: int) -> Floats:
            known = np.nan if values is None else _as_floats(values)
            array = np.broadcast_to(known, (len(position), *shape))
            return np.where(np.isfinite(array), array, np.nan)

        shown = {
            "confidence": filled(confidence, len(experts)),
            "prediction": filled(prediction, len(experts)),
            "correct": filled(correct, len(experts)),
        }
        chosen = filled(selected)
        chosen[chosen < 0] = np.nan
        gave = (filled(answered, len(experts)) > 0) | (chosen[:, None] == np.arange(len(experts)))
        for array in shown.values():
            gave |= ~np.isnan(array)
        return cls(
            experts=tuple(experts),
            position=position,
            answered=gave.astype(float),
            selected=chosen,
            abstained=filled(abstained),
            cost=filled(cost),
            **shown,
        )

    @classmethod
    def empty(cls) -> "Batch":
        return cls.of((), [])

    def __len__(self) -> int:
        return len(self.position)

    def outcomes_of(self, expert: str) -> Floats:
        """Its column of `correct`. All are unknown if it has none."""
        if expert not in self.experts:
            return np.full(len(self), np.nan)
        return self.correct[:, self.experts.index(expert)]

    def rows(self, which: slice | Bools | Indices) -> "Batch":
        """These items alone."""
        arrays = {name: getattr(self, name)[which] for name in (*_BY_ITEM_AND_EXPERT, *_BY_ITEM)}
        return self.model_copy(update=arrays)

    def followed_by(self, other: "Batch") -> "Batch":
        """The items of both, with the experts of both."""
        experts = tuple(dict.fromkeys(self.experts + other.experts))
        parts = self._widened(experts), other._widened(experts)
        arrays = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in (*_BY_ITEM_AND_EXPERT, *_BY_ITEM)
        }
        return self.model_copy(update={"experts": experts, **arrays})

    def _widened(self, experts: tuple[str, ...]) -> "Batch":
        if experts == self.experts:
            return self
        columns = np.array([experts.index(name) for name in self.experts], dtype=int)
        arrays = {}
        for name in _BY_ITEM_AND_EXPERT:
            arrays[name] = np.full((len(self), len(experts)), 0.0 if name == "answered" else np.nan)
            arrays[name][:, columns] = getattr(self, name)
        known = ~np.isnan(self.selected)
        arrays["selected"] = self.selected.copy()
        arrays["selected"][known] = columns[self.selected[known].astype(int)]
        return self.model_copy(update={"experts": experts, **arrays})
