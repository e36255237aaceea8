"""A frozen model with one of the built-in heads, whatever kind of item it reads."""

from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from metasense.arrays import Floats
from metasense.errors import MetasenseError
from metasense.experts.expert import ExpertAnswer, ExpertItem
from metasense.experts.feature_expert import FeatureExpert
from metasense.experts.heads import ClassifierHead, LinearProbe, ZeroShotHead
from metasense.experts.saved_fit import NOT_FITTED, SavedFit
from metasense.experts.settings import ExpertSettings


class HeadExpert(FeatureExpert):
    """A subclass runs the model, and makes the heads that need no examples."""

    saved_file: str

    def __init__(self, settings: ExpertSettings) -> None:
        self.learns_from_examples = settings.head == "probe"
        self._settings = settings
        self._classes: list[str] = []
        self._head: LinearProbe | ZeroShotHead | ClassifierHead | None = None

    @abstractmethod
    def _encode(self, batch: Sequence[ExpertItem]) -> NDArray[np.float32]:
        """The model's output for one batch, with a row for each item."""

    @abstractmethod
    def _head_without_examples(self, classes: Sequence[str]) -> ZeroShotHead | ClassifierHead:
        """For every `head` but the probe."""

    def features(self, items: Sequence[ExpertItem]) -> NDArray[np.float32]:
        size = self._settings.batch_size
        batches = [items[start : start + size] for start in range(0, len(items), size)]
        rows = np.concatenate([self._encode(batch) for batch in batches])
        check_finite(rows, items)
        return rows

    def check_classes(self, classes: Sequence[str]) -> None:
        if self._settings.head == "classifier":
            self._head_without_examples(classes)

    def fit_head(self, features: Floats, labels: Sequence[str], classes: Sequence[str]) -> None:
        if self.learns_from_examples:
            self._head = LinearProbe.fit(features, labels, classes)
        else:
            self._head = self._head_without_examples(classes)
        self._classes = list(classes)

    def answer_from(self, features: Floats) -> list[ExpertAnswer]:
        if self._head is None:
            raise MetasenseError(NOT_FITTED)
        return ExpertAnswer.from_logits(self._head.logits(features), self._classes)

    def save(self, folder: Path) -> None:
        probe = self._head if isinstance(self._head, LinearProbe) else None
        SavedFit(self._classes, probe).write(folder / self.saved_file)

    def load(self, folder: Path) -> None:
        saved = SavedFit.read(folder / self.saved_file, with_probe=self.learns_from_examples)
        self._head = saved.probe or self._head_without_examples(saved.classes)
        self._classes = saved.classes


def check_finite(rows: NDArray[np.floating], items: Sequence[ExpertItem]) -> None:
    finite = np.isfinite(rows).all(axis=1)
    if not finite.all():
        item = items[int(finite.argmin())]
        raise MetasenseError(
            f"The model's output for {item.id} is not finite. If it ran in half precision, set "
            "hardware.precision to fp32."
        )
