"""A tuned model that answers with a confidence, or abstains."""

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch
from pydantic import Field

from metasense.datasets.question import NO_CHOICE, Question
from metasense.errors import MetasenseError
from metasense.hardware import choose_hardware
from metasense.llm import flags
from metasense.llm.adapter import load_adapter, read_card
from metasense.llm.architectures import longest_input
from metasense.llm.base_model import load_base_model
from metasense.llm.choice_scores import ChoiceScores
from metasense.llm.generation import answer_text, generate
from metasense.llm.heads import Verifier, VerifierInputs, check_has_seen
from metasense.llm.own_answers import highest_confidence, own_answers
from metasense.llm.packing import Tokenized, tokenize
from metasense.llm.scoring import score_choices
from metasense.llm.settings import Limits, PromptStyle
from metasense.settings import HardwareSettings, Settings, settings_from

NONE_RIGHT = 0.15


@dataclass(frozen=True)
class Reply:
    """What an Assistant says to a question.

    Attributes:
        answer: The best guess, or None where it abstains.
        confidence: The probability that `best_guess` is right.
        abstained: Whether the confidence was below `abstain_below`.
        best_guess: The likeliest choice or the written answer, even where it abstains.
        flags: Reasons to distrust the confidence, such as `answer_cut` or `unfamiliar_input`.
    """

    answer: str | None
    confidence: float
    abstained: bool
    best_guess: str
    flags: list[str] = field(default_factory=list, hash=False)


class _AssistantOptions(HardwareSettings):
    abstain_below: float = Field(ge=0, le=1)
    rerank: bool
    gate: float | None = Field(ge=0, le=1)
    none_right: float = Field(ge=0, lt=1)


class _AnswerLength(Settings):
    max_new_tokens: int = Field(ge=1)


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
        none_right: The share of questions in which you expect no choice to be right. With 0, the
            confidence takes it that one is, as an adapter of format 1 always does.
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
        none_right: float = NONE_RIGHT,
        device: str = "auto",
        precision: str = "auto",
    ) -> None:
        self._options = settings_from(
            _AssistantOptions,
            abstain_below=abstain_below,
            rerank=rerank,
            gate=gate,
            none_right=none_right,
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
        self._model, head = load_adapter(base, Path(adapter))
        assert head is not None  # refused above
        self._head = head
        self._lock = threading.Lock()

    @torch.no_grad()
    def ask(
        self,
        question: str,
        choices: Sequence[str] = (),
        *,
        context: str = "",
        system: str | None = None,
        max_new_tokens: int | None = None,
    ) -> Reply:
        """Answer one question, which is put to the model as the training questions were.

        Args:
            question: Its text.
            choices: Two or more answers to pick from. Without them, the model writes one.
            context: A passage for the model to read first.
            system: A system prompt, in place of any that the adapter was trained with.
            max_new_tokens: The longest written answer, in place of the adapter's limit.

        Returns:
            The answer with its confidence, or an abstention.

        Raises:
            MetasenseError: If the adapter was trained on no question of this form, with choices
                or without.
        """
        asked = _question(question, choices, context, system)
        free = not asked.choices
        check_has_seen(self._head, free=free)
        style = self._card.prompt.model_copy(update={"system": system} if system else {})
        limits = self._limits(max_new_tokens)
        # The hooks on the model would record another thread's question.
        with self._lock:
            texts, answered, scores = self._scored_answers(asked, limits, style)
        log_odds = self._head(scores, torch.tensor([free], device=self._model.device))[0]
        if log_odds.isnan().any():
            raise MetasenseError("The model's outputs are not finite. Try precision='fp32'.")
        pick = int(log_odds.argmax() if self._options.rerank else scores.picks(self._card.rule))
        confidence = float(log_odds[pick].sigmoid())
        raised = flags.cut_flags(answered) + flags.input_flags(self._head, scores, 0, free=free)
        if not free:
            any_right, highest = self._doubt_of_all_choices(asked, scores, limits, style)
            if confidence * any_right > highest:
                raised.append(flags.OTHER_ANSWER)
            confidence = min(confidence * any_right, highest)
        focus = float(scores.named_signals.attention_focus[0, pick])
        if self._options.gate is not None and focus >= self._options.gate:
            confidence = focus
        abstained = confidence < self._options.abstain_below
        return Reply(None if abstained else texts[pick], confidence, abstained, texts[pick], raised)

    def _limits(self, max_new_tokens: int | None) -> Limits:
        """A longer answer takes no room from the question, unless the model has no more."""
        trained = self._card.limits
        if max_new_tokens is None:
            max_new_tokens = trained.max_new_tokens
        max_new_tokens = settings_from(_AnswerLength, max_new_tokens=max_new_tokens).max_new_tokens
        extra = max_new_tokens - trained.max_new_tokens
        lengths = {
            name: min(getattr(trained, name) + extra, longest_input(self._model))
            for name in ("max_length", "long_max_length")
        }
        return trained.model_copy(update=lengths | {"max_new_tokens": max_new_tokens})

    def _scored_answers(
        self, question: Question, limits: Limits, style: PromptStyle
    ) -> tuple[list[str], Tokenized, ChoiceScores]:
        """The choices, or the one answer that the model writes."""
        batch = tokenize([question], self._tokenizer, limits, style)
        if question.choices:
            return question.choices, batch[0], score_choices(self._model, batch)
        (written,), scores = generate(self._model, self._tokenizer, batch, limits.max_new_tokens)
        return [answer_text(self._tokenizer, written.choices[0])], written, scores

    def _doubt_of_all_choices(
        self, question: Question, scores: ChoiceScores, limits: Limits, style: PromptStyle
    ) -> tuple[float, float]:
        """The chance that any choice is right, and the most that the model's own answer allows."""
        head, none_right = self._head, self._options.none_right
        if not (none_right and isinstance(head, Verifier) and head.can_doubt_all_choices):
            return 1, 1
        with self._lock:
            (own,) = own_answers(self._model, self._tokenizer, [question], limits, style)
        any_right = float(head.any_right(VerifierInputs.of(scores), none_right))
        return any_right, highest_confidence(question.choices, *own)


def _question(text: str, choices: Sequence[str], context: str, system: str | None) -> Question:
    if not (isinstance(context, str) and isinstance(system, str | None)):
        raise MetasenseError("The context and the system prompt must be text.")
    if not (isinstance(text, str) and text.strip()):
        raise MetasenseError("The question must be text, and not empty.")
    if isinstance(choices, str) or not all(isinstance(c, str) and c.strip() for c in choices):
        raise MetasenseError("choices must be a list of texts, none of them empty.")
    distinct = list(dict.fromkeys(choice.strip() for choice in choices))
    if len(distinct) == 1:
        raise MetasenseError("Give two or more different choices, or none.")
    try:
        "".join([text, context, system or "", *distinct]).encode()
    except UnicodeEncodeError as error:
        raise MetasenseError(
            "The question, or a text that comes with it, is not valid Unicode text."
        ) from error
    context = context.strip()
    return Question(
        "asked", "asked", text.strip(), distinct, NO_CHOICE, long=bool(context), context=context
    )
