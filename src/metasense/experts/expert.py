"""The interface of an expert, with what it is asked and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from metasense.errors import MetasenseError
from metasense.trials.logits import top_log_odds


@dataclass(frozen=True)
class ExpertItem:
    """One thing to answer.

    Attributes:
        id: Its name in the trial table. An expert must not read it: a path may hold the label.
        content: What the expert sees. The pipeline gives the bytes of an image file, a text, a
            table's row as a dict by column, or an `ExpertQuestion`.
    """

    id: str
    content: Any = field(repr=False)


@dataclass(frozen=True)
class ExpertQuestion:
    """The content of an item that brings its own choices, in a stream that has no classes.

    Attributes:
        text: The question.
        choices: The prediction is the text of one of these. Without any, it is a free answer.
    """

    text: str
    choices: tuple[str, ...] = ()


@dataclass(frozen=True)
class ExpertAnswer:
    """An expert's answer to one item.

    Attributes:
        prediction: The name of the class that it picks. None if it gives no answer, as when an
            endpoint refuses the item. That counts as wrong.
        confidence: Its probability that the prediction is right, from 0 to 1. None if it has none
            for this item, which then counts for its accuracy alone.
        score: The log odds of `confidence`, which rank the answers. Give them where confidences
            may round to 1. Otherwise they are computed from `confidence`.
        probabilities: Optionally, one for each class, in the order that `fit` was given.
    """

    prediction: str | None
    confidence: float | None
    score: float | None = None
    probabilities: Sequence[float] | None = None

    @classmethod
    def from_logits(cls, logits: ArrayLike, classes: Sequence[str]) -> list["ExpertAnswer"]:
        """The answers of a softmax over the classes.

        Args:
            logits: Of shape (items, classes). The logarithms of probabilities will do too.
            classes: The names of the columns.

        Returns:
            An answer for each row, which picks the class with the highest logit.
        """
        table = np.asarray(logits, dtype=float)
        if table.ndim != 2 or table.shape[1] != len(classes):
            raise MetasenseError(
                f"The logits have the shape {table.shape}, and need a row for each item with a "
                f"column for each of the {len(classes)} classes."
            )
        picks = table.argmax(axis=1)
        probabilities = softmax(table, axis=1).tolist()
        scores = top_log_odds(table).tolist()
        return [
            cls(classes[pick], row[pick], score, row)
            for pick, row, score in zip(picks, probabilities, scores, strict=True)
        ]


class Expert(ABC):
    """A model that answers items, each with a confidence.

    Subclass it and write `answer`. An expert that learns from examples also writes `fit`, `save`
    and `load`. `check_expert` tests what these methods promise.
    """

    def fit(  # noqa: B027
        self, examples: Sequence[ExpertItem], labels: Sequence[str], classes: Sequence[str]
    ) -> None:
        """Get ready to choose among `classes`, and forget any earlier fit.

        The same arguments must give the same fit, since each shard of a run fits for itself.

        Args:
            examples: Items to learn from, which it will not be asked. There may be none.
            labels: The right class of each example.
            classes: The names of all the classes. There are none where items are questions.
        """

    @abstractmethod
    def answer(self, items: Sequence[ExpertItem]) -> Sequence[ExpertAnswer]:
        """An answer for each item, in order. None may depend on the other items in the batch."""

    def cost(self, items: Sequence[ExpertItem]) -> Mapping[str, float]:
        """What it costs to answer one of these items on average, in each unit that it knows.

        The pipeline's cascade reads `gflops` (billions of floating-point operations), `dollars`
        or `seconds`. If an expert states no `gflops`, as by default, it uses seconds for all, and
        times those that state none.
        """
        return {}

    def save(self, folder: Path) -> None:  # noqa: B027
        """Write all that `fit` learned into `folder`, which exists and is empty."""

    def load(self, folder: Path) -> None:  # noqa: B027
        """Read what `save` wrote. The expert then answers as the saved one did, without a `fit`."""
