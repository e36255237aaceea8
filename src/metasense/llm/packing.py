"""Lay all of a question's choices behind one copy of its prompt.

A block mask lets each choice see the prompt and itself, so it scores as it would alone.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from metasense.datasets.question import Question
from metasense.errors import MetasenseError
from metasense.llm.settings import Limits

PROMPT = 0  # the block of prompt tokens; choices are 1, 2, ...
_PADDING = -1
_SHORTEST_PROMPT = 8
_USUAL_LENGTH = 64
# These make a free answer short enough to be matched, with a chat model or any other.
_SHOWN_FIRST = (
    "Question: What do cows drink?\nAnswer: water\nQuestion: Who wrote Emma?\nAnswer: Jane Austen\n"
)
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tokenized:
    prompt: list[int]
    choices: list[list[int]]
    answer: int
    characters: tuple[int, ...] = ()  # of each choice
    free: bool = False  # its one choice, if it has any yet, is what the model wrote
    target: float | None = None  # what the paper's head should say of its one choice

    def __len__(self) -> int:
        return len(self.prompt) + sum(map(len, self.choices))


@dataclass(frozen=True)
class Batch:
    tokens: torch.Tensor  # (questions, length), as are the next two
    positions: torch.Tensor
    blocks: torch.Tensor
    # For each token of a choice: its question, itself, the place that predicts it, and its own.
    question_of: torch.Tensor
    targets: torch.Tensor
    predicted_at: torch.Tensor
    placed_at: torch.Tensor

    def visible(self, start: int) -> torch.Tensor:
        """(questions, tokens from `start`, all tokens)"""
        query, key = self.blocks[:, start:, None], self.blocks[:, None, :]
        return ((key == query) | (key == PROMPT)).tril(start)


def additive_mask(visible: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    mask = torch.zeros_like(visible, dtype=dtype)
    return mask.masked_fill(~visible, torch.finfo(dtype).min)[:, None]


def batches(questions: list[Tokenized], size: int) -> Iterator[list[int]]:
    """The places of questions of about one length, and fewer of them where they are long."""
    waiting = sorted(range(len(questions)), key=lambda row: -len(questions[row]))
    while waiting:
        count = min(size, max(size * _USUAL_LENGTH // len(questions[waiting[0]]), 1))
        yield waiting[:count]
        del waiting[:count]


def tokenize(questions: list[Question], tokenizer: Any, limits: Limits) -> list[Tokenized]:
    """A prompt too long for its longest choice loses its start. An answer is never cut."""
    start = (
        [tokenizer.bos_token_id] if tokenizer("a").input_ids[0] == tokenizer.bos_token_id else []
    )
    tokenized, n_cut = [], 0
    for question in questions:
        text = f"{'' if question.choices else _SHOWN_FIRST}Question: {question.text}\nAnswer:"
        prompt, *whole = tokenizer(
            [text, *(f"{text} {choice}" for choice in question.choices)],
            add_special_tokens=False,
            split_special_tokens=True,
            verbose=False,
        ).input_ids
        # Tokens may merge across the join, so a choice starts where the texts stop agreeing.
        shared = min((shared_length(prompt, tokens[:-1]) for tokens in whole), default=len(prompt))
        choices = [tokens[shared:] for tokens in whole]
        limit = "long_max_length" if question.long else "max_length"
        longest = max(map(len, choices), default=limits.max_new_tokens)
        room = getattr(limits, limit) - len(start) - longest
        if room < min(shared, _SHORTEST_PROMPT):
            raise MetasenseError(
                f"Question {question.item} has a choice of {longest} tokens, which leaves no room "
                f"for the question in {getattr(limits, limit)}. Raise {limit}."
            )
        n_cut += shared > room
        tokenized.append(
            Tokenized(
                start + prompt[:shared][-room:],
                choices,
                question.answer,
                characters=tuple(map(len, question.choices)),
                free=not choices,
                target=question.set_confidence,
            )
        )
    if n_cut:
        log.warning(
            "%d of %d questions lost their start to the length limit.", n_cut, len(questions)
        )
    return tokenized


def pack(questions: list[Tokenized], device: torch.device) -> Batch:
    tokens, positions, blocks, predictions = [], [], [], []
    for row, question in enumerate(questions):
        n_prompt = len(question.prompt)
        tokens.append(list(question.prompt))
        positions.append(list(range(n_prompt)))
        blocks.append([PROMPT] * n_prompt)
        for index, choice in enumerate(question.choices):
            first = len(tokens[row])
            places = range(first, first + len(choice))
            before = [n_prompt - 1, *places[:-1]]
            predictions += [(row, *of) for of in zip(choice, before, places, strict=True)]
            tokens[row] += choice
            positions[row] += range(n_prompt, n_prompt + len(choice))
            blocks[row] += [index + 1] * len(choice)

    def padded(rows: list[list[int]], value: int) -> torch.Tensor:
        return pad_sequence([torch.tensor(row) for row in rows], True, value).to(device)

    return Batch(
        *(padded(tokens, 0), padded(positions, 0), padded(blocks, _PADDING)),
        *torch.tensor(predictions, device=device).T,
    )


def shared_length(first: list[int], second: list[int]) -> int:
    differing = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))
