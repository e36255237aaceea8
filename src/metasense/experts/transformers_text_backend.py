"""Text models of transformers: classifiers, encoders under a probe, and NLI models."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from metasense.errors import MetasenseError
from metasense.experts.expert import Expert, ExpertAnswer, ExpertItem
from metasense.experts.flops import counted_cost
from metasense.experts.head_expert import HeadExpert, check_finite
from metasense.experts.heads import ClassifierHead, class_prompts
from metasense.experts.model_kinds import (
    check_classifier,
    check_kind,
    entailment_outputs,
    output_names,
    read_config,
)
from metasense.experts.saved_fit import NOT_FITTED, SavedFit
from metasense.experts.settings import ExpertSettings
from metasense.experts.text_encoder import TextEncoder, load_tokenizer
from metasense.hardware import Hardware
from metasense.hub import config_folder, model_folder

_SAVED_FILE = "text_expert.json"
_DEFAULT_PROMPT = "This example is {}."


def locate(settings: ExpertSettings) -> Path:
    folder = config_folder(settings.model)
    check_kind(settings, folder)
    if settings.head == "classifier":
        check_classifier(settings, read_config(settings.model, folder))
    load_tokenizer(settings.model, folder)
    return model_folder(settings.model)


def load(settings: ExpertSettings, hardware: Hardware) -> Expert:
    encoder = TextEncoder(settings, locate(settings), hardware)
    if settings.head == "zero_shot":
        return EntailmentExpert(encoder, settings)
    return TextExpert(encoder, settings)


class TextExpert(HeadExpert):
    """A classifier's own outputs, or a probe on an encoder's features."""

    saved_file = _SAVED_FILE

    def __init__(self, encoder: TextEncoder, settings: ExpertSettings) -> None:
        super().__init__(settings)
        self._encoder = encoder

    def features(self, items: Sequence[ExpertItem]) -> NDArray[np.float32]:
        texts = _texts_of(items)
        self._encoder.count_cut_texts(texts)
        # Texts of like length share a batch, which spares padding.
        order = np.argsort([len(text) for text in texts], kind="stable")
        rows = super().features([items[place] for place in order])
        return rows[np.argsort(order)]

    def cost(self, items: Sequence[ExpertItem]) -> dict[str, float]:
        return counted_cost(self._encode, items)

    def _encode(self, batch: Sequence[ExpertItem]) -> NDArray[np.float32]:
        return self._encoder(_texts_of(batch))

    def _head_without_examples(self, classes: Sequence[str]) -> ClassifierHead:
        outputs = self._settings.classes or output_names(self._encoder.config)
        return ClassifierHead.by_name(outputs, classes)


class EntailmentExpert(Expert):
    """A softmax over how strongly the text entails each class's prompt.

    It reads the text once for each class, so unlike a FeatureExpert's, its work depends on them.
    """

    def __init__(self, encoder: TextEncoder, settings: ExpertSettings) -> None:
        self._encoder = encoder
        self._settings = settings
        self._classes: list[str] = []

    def fit(
        self, examples: Sequence[ExpertItem], labels: Sequence[str], classes: Sequence[str]
    ) -> None:
        self._classes = list(classes)

    def answer(self, items: Sequence[ExpertItem]) -> list[ExpertAnswer]:
        self._encoder.count_cut_texts(_texts_of(items), self._hypotheses())
        logits = self._entailment_logits(items)
        check_finite(logits, items)
        return ExpertAnswer.from_logits(logits, self._classes)

    def cost(self, items: Sequence[ExpertItem]) -> dict[str, float]:
        return counted_cost(self._entailment_logits, items)

    def save(self, folder: Path) -> None:
        SavedFit(self._classes).write(folder / _SAVED_FILE)

    def load(self, folder: Path) -> None:
        self._classes = SavedFit.read(folder / _SAVED_FILE).classes

    def _hypotheses(self) -> list[str]:
        if not self._classes:
            raise MetasenseError(NOT_FITTED)
        return class_prompts(self._settings.prompt or _DEFAULT_PROMPT, self._classes)

    def _entailment_logits(self, items: Sequence[ExpertItem]) -> NDArray[np.float32]:
        """Of shape (items, classes)."""
        hypotheses = self._hypotheses() * len(items)
        texts = [text for text in _texts_of(items) for _ in self._classes]
        size = self._settings.batch_size
        batches = [slice(start, start + size) for start in range(0, len(texts), size)]
        logits = np.concatenate([self._encoder(texts[rows], hypotheses[rows]) for rows in batches])
        (entailment,) = entailment_outputs(self._encoder.config)
        return logits[:, entailment].reshape(len(items), -1)


def _texts_of(items: Sequence[ExpertItem]) -> list[str]:
    for item in items:
        if not isinstance(item.content, str):
            kind = type(item.content).__name__
            raise MetasenseError(f"A text model reads texts, and {item.id} is a {kind}.")
    return [item.content for item in items]
