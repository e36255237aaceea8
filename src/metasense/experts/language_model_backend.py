"""A local causal language model, or a tuned adapter on one, on texts, rows and questions."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from scipy.special import expit

from metasense.arrays import Floats
from metasense.datasets.question import NO_CHOICE, Question
from metasense.errors import MetasenseError
from metasense.experts.expert import Expert, ExpertAnswer, ExpertItem, ExpertQuestion
from metasense.experts.flops import counted_cost
from metasense.experts.head_expert import check_finite
from metasense.experts.heads import class_prompts
from metasense.experts.model_kinds import check_kind, read_config
from metasense.experts.prompts import as_question
from metasense.experts.saved_fit import NOT_FITTED, SavedFit
from metasense.experts.settings import ExpertSettings
from metasense.experts.text_encoder import load_tokenizer
from metasense.hardware import Hardware, memory_advice
from metasense.hub import config_folder, model_folder
from metasense.llm.adapter import AdapterCard, load_adapter, read_card
from metasense.llm.base_model import load_base_model, model_skeleton
from metasense.llm.choice_scores import ChoiceScores, ScoringRule
from metasense.llm.generation import answer_text, generate
from metasense.llm.heads import ConfidenceHead
from metasense.llm.packing import Tokenized, batches_by_length, tokenize
from metasense.llm.scoring import score_choices
from metasense.llm.settings import PLAIN, Limits

_SAVED_FILE = "language_model_expert.json"
_MOST_TOKENS = 2048
_LENGTH_KEYS = ("max_position_embeddings", "sliding_window", "attention_chunk_size")


def locate(settings: ExpertSettings) -> Path:
    if card := _adapter_card(settings):
        model_skeleton(card.base_model, card.limits.max_length)
        return Path(settings.model)
    folder = config_folder(settings.model)
    check_kind(settings, folder)
    load_tokenizer(settings.model, folder)
    model_skeleton(settings.model, _limits_of(settings.model).max_length)
    return model_folder(settings.model)


def load(settings: ExpertSettings, hardware: Hardware) -> Expert:
    locate(settings)
    return LanguageModelExpert(settings, hardware)


class LanguageModelExpert(Expert):
    """It picks the likeliest choice, or writes a short answer. It learns nothing from examples."""

    def __init__(self, settings: ExpertSettings, hardware: Hardware) -> None:
        self._settings = settings
        self._classes: list[str] = []
        card = _adapter_card(settings)
        base = card.base_model if card else settings.model
        self._limits = card.limits if card else _limits_of(base)
        self._style = card.prompt if card else PLAIN
        self._rule: ScoringRule = card.rule if card else "sum"
        self._model, self._tokenizer = load_base_model(base, hardware, self._limits.max_length)
        self._head: ConfidenceHead | None = None
        if card:
            self._model, self._head = load_adapter(self._model, Path(settings.model))

    def fit(
        self, examples: Sequence[ExpertItem], labels: Sequence[str], classes: Sequence[str]
    ) -> None:
        self._classes = list(classes)

    @torch.no_grad()
    @memory_advice("running a model", "Lower its batch_size.")
    def answer(self, items: Sequence[ExpertItem]) -> list[ExpertAnswer]:
        choices, questions = zip(*(self._posed(item) for item in items), strict=True)
        tokenized = tokenize(list(questions), self._tokenizer, self._limits, self._style)
        answers: dict[int, ExpertAnswer] = {}
        for rows in self._batches(tokenized):
            batch = [tokenized[row] for row in rows]
            if batch[0].free:
                limit = self._limits.max_new_tokens
                written, scores = generate(self._model, self._tokenizer, batch, limit)
                texts = [[answer_text(self._tokenizer, one.choices[0])] for one in written]
            else:
                scores = score_choices(self._model, batch)
                texts = [choices[row] for row in rows]
            rated = self._rated([items[row] for row in rows], texts, scores, free=batch[0].free)
            answers.update(zip(rows, rated, strict=True))
        return [answers[row] for row in range(len(items))]

    def cost(self, items: Sequence[ExpertItem]) -> dict[str, float]:
        return counted_cost(self.answer, items)

    def save(self, folder: Path) -> None:
        SavedFit(self._classes).write(folder / _SAVED_FILE)

    def load(self, folder: Path) -> None:
        self._classes = SavedFit.read(folder / _SAVED_FILE).classes

    def _posed(self, item: ExpertItem) -> tuple[list[str], Question]:
        """The choices as they are predicted, and the question as the model reads it."""
        is_question = isinstance(item.content, ExpertQuestion)
        if not is_question and not self._classes:
            raise MetasenseError(NOT_FITTED)
        asked = as_question(item, self._classes, self._settings.prompt)
        # A repeated choice would split its odds.
        choices = list(dict.fromkeys(asked.choices))
        if len(choices) == 1:
            raise MetasenseError(f"{item.id} needs two or more different choices, or none.")
        spoken = choices if is_question else class_prompts("{}", choices)
        spoken = [choice.strip() for choice in spoken]
        return choices, Question(item.id, "asked", asked.text.strip(), spoken, NO_CHOICE)

    def _batches(self, tokenized: list[Tokenized]) -> list[list[int]]:
        """The rows of each batch, whose questions all have choices or all have none."""
        batches = []
        for free in (False, True):
            rows = [row for row, question in enumerate(tokenized) if question.free == free]
            of_form = [tokenized[row] for row in rows]
            for places in batches_by_length(of_form, self._settings.batch_size):
                batches.append([rows[place] for place in places])
        return batches

    def _rated(
        self, items: list[ExpertItem], texts: list[list[str]], scores: ChoiceScores, *, free: bool
    ) -> list[ExpertAnswer]:
        check_finite(_as_array(scores.summed), items)
        if self._head is not None:
            return self._rated_by_head(self._head, texts, scores, free=free)
        answers = []
        for choices, row in zip(texts, _as_array(scores.log_likelihood(self._rule)), strict=True):
            if free:
                answers.append(ExpertAnswer(choices[0], float(np.exp(row[0]))))
                continue
            (answer,) = ExpertAnswer.from_logits([row[: len(choices)]], choices)
            if choices != self._classes:
                answer = ExpertAnswer(answer.prediction, answer.confidence, answer.score)
            answers.append(answer)
        return answers

    def _rated_by_head(
        self, head: ConfidenceHead, texts: list[list[str]], scores: ChoiceScores, *, free: bool
    ) -> list[ExpertAnswer]:
        """The head rates the pick alone, so these answers have no `probabilities`."""
        if not head.has_seen(free=free):
            raise MetasenseError(
                f"The adapter in {self._settings.model} has never seen a question "
                f"{'without' if free else 'with'} choices, so it cannot say how sure it is."
            )
        are_free = torch.full((len(texts),), free, device=scores.present.device)
        log_odds = _as_array(head(scores, are_free))
        picks = scores.picks(self._rule).tolist()
        return [
            ExpertAnswer(choices[pick], float(expit(row[pick])), float(row[pick]))
            for choices, pick, row in zip(texts, picks, log_odds, strict=True)
        ]


def _adapter_card(settings: ExpertSettings) -> AdapterCard | None:
    folder = Path(settings.model)
    if not any((folder / name).is_file() for name in ("metasense.json", "adapter_config.json")):
        return None
    if not (folder / "metasense.json").is_file():
        raise MetasenseError(
            f"{folder} holds a PEFT adapter that metasense did not train. Merge it into its base "
            "model with merge_and_unload(), save that, and name its folder."
        )
    card = read_card(folder)
    if card.head == "untrained":
        raise MetasenseError(f"{folder} was trained with alpha = 0, so it has no confidence.")
    return card


def _limits_of(name: str) -> Limits:
    config = read_config(name, config_folder(name)).get_text_config()
    stated = [getattr(config, key, None) for key in _LENGTH_KEYS]
    max_length = min(length for length in (_MOST_TOKENS, *stated) if length)
    max_new_tokens = min(Limits().max_new_tokens, max_length // 2)
    return Limits(max_length=max_length, max_new_tokens=max_new_tokens)


def _as_array(values: torch.Tensor) -> Floats:
    # MPS has no float64.
    return values.cpu().double().numpy()
