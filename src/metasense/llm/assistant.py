"""A tuned model that answers with a confidence, or abstains."""

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from pydantic import Field

from metasense.datasets.question import NO_CHOICE, Question
from metasense.errors import MetasenseError
from metasense.hardware import choose_hardware
from metasense.llm.adapter import load_adapter, read_card
from metasense.llm.base_model import load_base_model
from metasense.llm.choice_scores import ChoiceScores
from metasense.llm.generation import answer_text, generate
from metasense.llm.packing import tokenize
from metasense.llm.scoring import score_choices
from metasense.settings import HardwareSettings, settings_from


@dataclass(frozen=True)
class Reply:
    """What an Assistant says to a question.

    Attributes:
        answer: The best guess, or None where it abstains.
        confidence: The probability that `best_guess` is right.
        abstained: Whether the confidence was below `abstain_below`.
        best_guess: The likeliest choice or the written answer, even where it abstains.
    """

    answer: str | None
    confidence: float
    abstained: bool
    best_guess: str


class _AssistantOptions(HardwareSettings):
    abstain_below: float = Field(ge=0, le=1)
    rerank: bool
    gate: float | None = Field(ge=0, le=1)


class Assistant:
    """A language model with a trained adapter, which says how likely its answer is to be right.

    The model is loaded once, here. Threads may share an assistant, and then take turns.

    Args:
        adapter: The folder that `metasense train` or the pipeline wrote. It names its base model,
            which is downloaded if need be.
        abstain_below: Give no answer where the confidence is below this probability.
        rerank: Let the confidence head pick among the choices, in place of the likelihood.
        gate: The paper's two stages. Where the focus of the model's attention, from 0 to 1,
            reaches this threshold, it stands as the confidence. Below it, the head's does.
        device: `auto`, `cpu`, `cuda` or `mps`.
        precision: `auto`, `fp32`, `bf16` or `fp16`.

    Raises:
        MetasenseError: If a setting is invalid, or the adapter is missing or damaged.
    """

    def __init__(
        self,
        adapter: str | os.PathLike[str],
        *,
        abstain_below: float = 0,
        rerank: bool = False,
        gate: float | None = None,
        device: str = "auto",
        precision: str = "auto",
    ) -> None:
        self._options = settings_from(
            _AssistantOptions,
            abstain_below=abstain_below,
            rerank=rerank,
            gate=gate,
            device=device,
            precision=precision,
        )
        self._card = read_card(Path(adapter))
        hardware = choose_hardware(self._options)
        if self._card.head == "untrained":
            raise MetasenseError(f"{adapter} was trained with alpha = 0, so it has no confidence.")
        base, self._tokenizer = load_base_model(
            self._card.base_model, hardware, self._card.limits.max_length
        )
        self._model, self._head = load_adapter(base, Path(adapter))
        self._lock = threading.Lock()

    @torch.no_grad()
    def ask(self, question: str, choices: Sequence[str] = ()) -> Reply:
        """Answer one question.

        Args:
            question: Its text.
            choices: Two or more answers to pick from. Without them, the model writes a short one.

        Returns:
            The answer with its confidence, or an abstention.

        Raises:
            MetasenseError: If the adapter was trained on no question of this form, with choices
                or without.
        """
        asked = _question(question, choices)
        free = not asked.choices
        assert self._head is not None  # refused on loading
        if not self._head.has_seen(free=free):
            raise MetasenseError(
                f"This adapter has never seen a question {'without' if free else 'with'} "
                "choices, so it cannot say how sure it is."
            )
        # The hooks on the model would record another thread's question.
        with self._lock:
            texts, scores = self._scored_answers(asked)
        log_odds = self._head(scores, torch.tensor([free], device=self._model.device))[0]
        if log_odds.isnan().any():
            raise MetasenseError("The model's outputs are not finite. Try precision='fp32'.")
        pick = int(log_odds.argmax() if self._options.rerank else scores.picks(self._card.rule))
        confidence = float(log_odds[pick].sigmoid())
        focus = float(scores.named_signals.attention_focus[0, pick])
        if self._options.gate is not None and focus >= self._options.gate:
            confidence = focus
        abstained = confidence < self._options.abstain_below
        return Reply(None if abstained else texts[pick], confidence, abstained, texts[pick])

    def _scored_answers(self, question: Question) -> tuple[list[str], ChoiceScores]:
        """The choices, or the one answer that the model writes."""
        limits = self._card.limits
        batch = tokenize([question], self._tokenizer, limits)
        if question.choices:
            return question.choices, score_choices(self._model, batch)
        (written,), scores = generate(self._model, self._tokenizer, batch, limits.max_new_tokens)
        return [answer_text(self._tokenizer, written.choices[0])], scores


def _question(text: str, choices: Sequence[str]) -> Question:
    if not (isinstance(text, str) and text.strip()):
        raise MetasenseError("The question must be text, and not empty.")
    if isinstance(choices, str) or not all(isinstance(c, str) and c.strip() for c in choices):
        raise MetasenseError("choices must be a list of texts, none of them empty.")
    distinct = list(dict.fromkeys(choice.strip() for choice in choices))
    if len(distinct) == 1:
        raise MetasenseError("Give two or more different choices, or none.")
    try:
        "".join([text, *distinct]).encode()
    except UnicodeEncodeError as error:
        raise MetasenseError("The question or a choice is not valid Unicode text.") from error
    return Question("asked", "asked", text.strip(), distinct, NO_CHOICE)
