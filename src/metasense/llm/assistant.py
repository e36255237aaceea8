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
from metasense.llm.generation import answer_text, generate
from metasense.llm.packing import tokenize
from metasense.llm.scoring import score_choices
from metasense.settings import HardwareSettings, settings_from


@dataclass(frozen=True)
class Reply:
    answer: str | None  # None where it abstains
    confidence: float  # that `best_guess` is right
    abstained: bool
    best_guess: str


class _Options(HardwareSettings):
    abstain_below: float = Field(ge=0, le=1)
    rerank: bool
    gate: float | None = Field(ge=0, le=1)


class Assistant:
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
        """With `rerank`, the head picks among choices. With `gate`, it speaks only where
        attention's confidence is below that, as in the paper."""
        self._options = settings_from(
            _Options,
            abstain_below=abstain_below,
            rerank=rerank,
            gate=gate,
            device=device,
            precision=precision,
        )
        self._card, hardware = read_card(Path(adapter)), choose_hardware(self._options)
        if self._card.head == "untrained":
            raise MetasenseError(f"{adapter} was trained with alpha = 0, so it has no confidence.")
        base, self._tokenizer = load_base_model(
            self._card.base_model, hardware, self._card.limits.max_length
        )
        self._model, self._head = load_adapter(base, Path(adapter))
        self._lock = threading.Lock()

    @torch.no_grad()
    def ask(self, question: str, choices: Sequence[str] = ()) -> Reply:
        """Without choices, it writes a short answer of its own."""
        asked, limits = _question(question, choices), self._card.limits
        assert self._head is not None  # refused on loading
        if not self._head.has_seen(free=not asked.choices):
            raise MetasenseError(
                f"This adapter has never seen a question {'with' if asked.choices else 'without'} "
                "choices, so it cannot say how sure it is."
            )
        # Hooks on the model would hear another thread's question.
        with self._lock:
            batch, texts = tokenize([asked], self._tokenizer, limits), asked.choices
            if texts:
                scores = score_choices(self._model, batch)
            else:
                batch, scores = generate(self._model, self._tokenizer, batch, limits.max_new_tokens)
                texts = [answer_text(self._tokenizer, batch[0].choices[0])]
        log_odds = self._head(scores, torch.tensor([batch[0].free], device=self._model.device))[0]
        if log_odds.isnan().any():
            raise MetasenseError("The model's outputs are not finite. Try precision='fp32'.")
        pick = int(log_odds.argmax() if self._options.rerank else scores.picks(self._card.rule))
        confidence, focus = float(log_odds[pick].sigmoid()), float(scores.signals[0, pick, -2])
        if self._options.gate is not None and focus >= self._options.gate:
            confidence = focus
        abstained = confidence < self._options.abstain_below
        return Reply(None if abstained else texts[pick], confidence, abstained, texts[pick])


def _question(text: str, choices: Sequence[str]) -> Question:
    if not (isinstance(text, str) and text.strip()):
        raise MetasenseError("The question must be text, and not empty.")
    if isinstance(choices, str) or not all(isinstance(c, str) and c.strip() for c in choices):
        raise MetasenseError("choices must be a list of texts, none of them empty.")
    if len(distinct := list(dict.fromkeys(choice.strip() for choice in choices))) == 1:
        raise MetasenseError("Give two or more different choices, or none.")
    try:
        "".join([text, *distinct]).encode()
    except UnicodeEncodeError as error:
        raise MetasenseError("The question or a choice is not valid Unicode text.") from error
    return Question("asked", "asked", text.strip(), distinct, NO_CHOICE)
