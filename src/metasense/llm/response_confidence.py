"""Confidence in a response that exists, from any model, where there is no source to check it by."""

import os
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from scipy.special import expit, logit

from metasense.calibration.scaling import Platt
from metasense.errors import MetasenseError
from metasense.hardware import choose_hardware, memory_advice
from metasense.llm import flags
from metasense.llm.adapter import load_adapter, read_card
from metasense.llm.architectures import longest_input
from metasense.llm.base_model import load_base_model
from metasense.llm.decoding import answer_text, sampled_drafts, write
from metasense.llm.doubtful_words import doubtful_spans
from metasense.llm.heads import ConfidenceHead
from metasense.llm.prompts import ROLES, Message
from metasense.llm.recalibration import recalibration, warn_of_weak_labels
from metasense.llm.response_reading import ReadResponses, TokenizedResponse, read_responses
from metasense.llm.response_score import Score, Span
from metasense.llm.self_reports import judge_follow_up, judged_true
from metasense.llm.semantic_entropy import Meanings, as_long_as, semantic_confidence
from metasense.llm.settings import PromptStyle
from metasense.pretrained import SMALLER_MODEL
from metasense.settings import HardwareSettings, Seed, settings_from

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
_TOKENS_IN_A_BATCH = 2048
_SHORTEST_LIMIT = 64  # a model must be able to read this many tokens
_SAMPLE_TOKENS = 32  # a sample may be this much longer than the response
_HIGHEST_LOG_LIKELIHOOD = -1e-9  # it keeps log odds finite
# A response this much less likely than the model's own choices of token is not the model's own.
_FOREIGN_LOG_RATIO = -1.0


class _Options(HardwareSettings):
    method: (
        Literal["head", "normalised_likelihood", "likelihood", "p_true", "semantic_entropy"] | None
    )
    samples: int = Field(ge=2)
    seed: Seed


@dataclass(frozen=True)
class _Response:
    place: int  # among the responses given
    text: str
    conversation: list[Message]
    tokenized: TokenizedResponse

    @property
    def question(self) -> str:
        return self.conversation[-1]["content"]


@dataclass(frozen=True)
class _Rating:
    log_odds: float
    spans: list[Span]
    flags: list[str]


class ResponseConfidence:
    """A local language model that reads responses, and says how likely each is to be right.

    It judges by what that model knows. The model is loaded once, here, and threads take turns.

    Args:
        model: A Hub name or a folder. By default SmolLM2-1.7B-Instruct, a download of 3.4 GB.
        adapter: In place of a model, the folder that `metasense train` wrote.
        method: `head` is the adapter's, and the default with one. The others need no labels:
            `likelihood` is the probability of the response's tokens; `normalised_likelihood` is
            its geometric mean over every four characters, and the default for a model without a
            chat template; `p_true`, the default for one with, asks the model whether the response
            is correct; `semantic_entropy` measures how far sampled answers agree in meaning, with
            each other and with the response.
        samples: How many answers `semantic_entropy` draws.
        seed: Of those samples.
        device: `auto`, `cpu`, `cuda` or `mps`.
        precision: `auto`, `fp32`, `bf16` or `fp16`.

    Raises:
        MetasenseError: If a setting is invalid, or the model or adapter cannot be used.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | None = None,
        adapter: str | os.PathLike[str] | None = None,
        *,
        method: str | None = None,
        samples: int = 10,
        seed: int = 0,
        device: str = "auto",
        precision: str = "auto",
    ) -> None:
        self._options = settings_from(
            _Options,
            method=method or ("head" if adapter else None),
            samples=samples,
            seed=seed,
            device=device,
            precision=precision,
        )
        if model and adapter:
            raise MetasenseError("Give a model or an adapter, which names its own, but not both.")
        if self._options.method == "head" and not adapter:
            raise MetasenseError("The method head needs an adapter, from `metasense train`.")
        hardware = choose_hardware(self._options)
        card = read_card(Path(adapter)) if adapter else None
        name = card.base_model if card else os.fspath(model or DEFAULT_MODEL)
        self._model, self._tokenizer = load_base_model(name, hardware, _SHORTEST_LIMIT)
        self._head: ConfidenceHead | None = None
        self._style = PromptStyle(chat=bool(self._tokenizer.chat_template), long_answers=True)
        # Asking ranks responses better through a chat template, and is no use without one.
        default_method = "p_true" if self._style.chat else "normalised_likelihood"
        self._method = self._options.method or default_method
        if adapter and card:
            self._model, self._head = load_adapter(self._model, Path(adapter))
            self._style = card.prompt
        if self._method == "head" and not (self._head and self._head.has_seen(free=True)):
            raise MetasenseError(
                f"The adapter in {adapter} has no head for questions without choices. Train one "
                "on such questions, or choose another method."
            )
        if self._method == "semantic_entropy":
            self._meanings = Meanings(hardware)
        self._recalibration: Platt | None = None
        self._lock = threading.Lock()

    def score(
        self, conversations: Sequence[Sequence[Mapping[str, str]]], responses: Sequence[str]
    ) -> list[Score]:
        """Score responses, in batches.

        Args:
            conversations: For each response, the messages before it, each with a `role` and its
                `content` as text.
            responses: Their texts. An empty one has confidence 0, and the flag `empty`.

        Returns:
            A score for each response, in order.

        Raises:
            MetasenseError: If a conversation is malformed, or a response is too long to be read.
        """
        ratings = self._ratings(conversations, responses)
        scores = [Score(0.0, [], [flags.EMPTY]) for _ in responses]
        for place, rating in ratings.items():
            log_odds, raised = np.array(rating.log_odds), list(rating.flags)
            if self._recalibration:
                log_odds = self._recalibration.log_odds(log_odds)
            elif self._method != "head":
                raised.insert(0, flags.UNCALIBRATED)
            scores[place] = Score(float(expit(log_odds)), rating.spans, raised)
        return scores

    def calibrate(
        self,
        conversations: Sequence[Sequence[Mapping[str, str]]],
        responses: Sequence[str],
        correct: Sequence[bool],
    ) -> None:
        """Make later confidences probabilities, for responses like these. About 50 will do.

        Args:
            conversations: As for `score`.
            responses: As for `score`: a random sample of those that you will score.
            correct: Whether each response is right.

        Raises:
            MetasenseError: If there are under 20 responses, or a label is not true or false.
        """
        if len(correct) != len(responses) or not all(label in (0, 1) for label in correct):
            raise MetasenseError("correct must hold True or False for each response.")
        ratings = self._ratings(conversations, responses)
        log_odds = np.array([rating.log_odds for rating in ratings.values()])
        labels = np.array(correct, dtype=bool)[list(ratings)]
        self._recalibration = recalibration(log_odds, labels, from_head=self._method == "head")
        warn_of_weak_labels(log_odds, labels)

    def _ratings(
        self, conversations: Sequence[Sequence[Mapping[str, str]]], responses: Sequence[str]
    ) -> dict[int, _Rating]:
        """By place, for the responses that are not empty."""
        if isinstance(responses, str) or len(conversations) != len(responses):
            raise MetasenseError("Give a list of responses, and a conversation for each.")
        prepared = []
        for place, (conversation, text) in enumerate(zip(conversations, responses, strict=True)):
            try:
                messages, text = _checked_messages(conversation), _checked_text(text)
                if text.strip():
                    prepared.append(self._prepared(place, messages, text))
            except MetasenseError as error:
                cause = str(error).rstrip(".")
                raise MetasenseError(f"Response {place + 1} cannot be scored: {cause}.") from error
        ratings: dict[int, _Rating] = {}
        for batch in self._batches(prepared):
            # The hooks on the model would record another thread's responses.
            with self._lock:
                ratings.update(zip((one.place for one in batch), self._rated(batch), strict=True))
        return ratings

    def _prepared(self, place: int, conversation: list[Message], text: str) -> _Response:
        # What follows the response, a question or a longer sample, must fit too.
        max_length = longest_input(self._model) - _SAMPLE_TOKENS
        tokenized = TokenizedResponse.of(
            conversation, text, self._tokenizer, self._style, max_length
        )
        return _Response(place, text, conversation, tokenized)

    def _batches(self, responses: list[_Response]) -> Iterator[list[_Response]]:
        """Prompts that start alike go together, since a batch reads what they share once."""
        batch: list[_Response] = []
        n_tokens = 0
        for response in sorted(responses, key=lambda one: one.tokenized.tokens.prompt):
            size = len(response.tokenized.tokens)
            if self._method == "semantic_entropy":
                size += self._options.samples * len(response.tokenized.offsets)
            if batch and n_tokens + size > _TOKENS_IN_A_BATCH:
                yield batch
                batch, n_tokens = [], 0
            batch.append(response)
            n_tokens += size
        if batch:
            yield batch

    @torch.no_grad()
    @memory_advice("scoring responses", SMALLER_MODEL)
    def _rated(self, batch: list[_Response]) -> list[_Rating]:
        read = read_responses(self._model, [response.tokenized.tokens for response in batch])
        log_odds = self._log_odds(batch, read)
        lengths = [len(response.tokenized.offsets) for response in batch]
        log_probs = read.scores.token_log_probs.cpu().split(lengths)
        ratings = []
        for row, response in enumerate(batch):
            asked = " ".join(message["content"] for message in response.conversation)
            offsets = response.tokenized.offsets
            spans = doubtful_spans(response.text, asked, offsets, log_probs[row].tolist())
            raised = flags.cut_flags(response.tokenized.tokens) + self._head_flags(read, row)
            ratings.append(_Rating(log_odds[row], spans, raised))
        return ratings

    def _log_odds(self, batch: list[_Response], read: ReadResponses) -> list[float]:
        if self._method == "likelihood":
            return _as_log_odds(read.scores.summed[:, 0])
        if self._method == "normalised_likelihood":
            return _as_log_odds(read.scores.named_signals.log_likelihood_per_character[:, 0])
        if self._method == "p_true":
            follow_up = judge_follow_up(self._tokenizer, chat=self._style.chat)
            return judged_true(read.answers, follow_up).tolist()
        if self._method == "semantic_entropy":
            return [logit(confidence) for confidence in self._semantic_confidences(batch, read)]
        assert self._head is not None  # refused on loading
        are_free = torch.ones(len(batch), dtype=torch.bool, device=self._model.device)
        return self._head(read.scores, are_free)[:, 0].tolist()

    def _semantic_confidences(self, batch: list[_Response], read: ReadResponses) -> Iterator[float]:
        n_samples = self._options.samples
        seeds = [[self._options.seed, *response.tokenized.tokens.prompt] for response in batch]
        limits = [len(response.tokenized.offsets) + _SAMPLE_TOKENS for response in batch]
        drafts = sampled_drafts(read.prompts, limits, n_samples, seeds)
        one_line = not self._style.long_answers
        write(read.answers.tree, self._tokenizer, read.prompts, drafts, one_line=one_line)
        for row, response in enumerate(batch):
            own = drafts[row * n_samples : (row + 1) * n_samples]
            samples = [answer_text(self._tokenizer, draft.tokens) for draft in own]
            answers = [response.text.strip(), *(as_long_as(response.text, s) for s in samples)]
            of_response, *of_samples = self._meanings.clusters(response.question, answers)
            yield semantic_confidence(of_response, of_samples)

    def _head_flags(self, read: ReadResponses, row: int) -> list[str]:
        if self._method != "head" or self._head is None:
            return []
        raised = flags.input_flags(self._head, read.scores, row, free=True)
        log_ratio = read.scores.named_signals.log_likelihood_over_greedy[row, 0]
        return [*raised, flags.FOREIGN_RESPONSE] if log_ratio < _FOREIGN_LOG_RATIO else raised


def _as_log_odds(log_probs: torch.Tensor) -> list[float]:
    # MPS has no float64.
    exact = log_probs.cpu().double().clamp(max=_HIGHEST_LOG_LIKELIHOOD)
    return (exact - (-exact.expm1()).log()).tolist()


def _checked_messages(conversation: Sequence[Mapping[str, str]]) -> list[Message]:
    if not isinstance(conversation, list | tuple) or not conversation:
        raise MetasenseError("its conversation must be a list of messages, and not empty")
    messages = []
    for message in conversation:
        if not (isinstance(message, Mapping) and {"role", "content"} <= message.keys()):
            raise MetasenseError("each message needs a role and a content")
        # OpenAI's newer name for the system's role.
        role = "system" if message["role"] == "developer" else message["role"]
        if role not in ROLES:
            raise MetasenseError(f"a message's role is {role!r}, not one of {', '.join(ROLES)}")
        messages.append({"role": role, "content": _checked_text(message["content"])})
    if messages[-1]["role"] == "assistant":
        raise MetasenseError("its conversation must stop before the assistant's reply")
    return messages


def _checked_text(text: str) -> str:
    """Half of a surrogate pair becomes one question mark, which keeps the offsets."""
    if not isinstance(text, str):
        raise MetasenseError(f"responses and contents must be text, not {type(text).__name__}")
    return text.encode(errors="replace").decode()
