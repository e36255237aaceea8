"""Lay all of a question's choices behind one copy of its prompt.

A block mask lets each choice see the prompt and itself, so it scores as it would alone.
"""

import logging
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from metasense.datasets.question import Question
from metasense.errors import MetasenseError

_PROMPT = 0  # the block of prompt tokens; choices are 1, 2, ...
_PADDING = -1
_SHORTEST_PROMPT = 8
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tokenized:
    prompt: list[int]
    choices: list[list[int]]
    answer: int

    def __len__(self) -> int:
        return len(self.prompt) + sum(map(len, self.choices))


@dataclass(frozen=True)
class Batch:
    tokens: torch.Tensor  # (questions, length), as are the next two
    positions: torch.Tensor
    blocks: torch.Tensor
    # For each token of a choice: its question and choice, itself, and the place that predicts it.
    question_of: torch.Tensor
    choice_of: torch.Tensor
    targets: torch.Tensor
    predicted_at: torch.Tensor
    ends: torch.Tensor  # (questions, choices): the place of each choice's last token, or -1

    def attention_mask(self, dtype: torch.dtype) -> torch.Tensor:
        query, key = self.blocks[:, :, None], self.blocks[:, None, :]
        visible = ((key == query) | (key == _PROMPT)).tril()
        mask = torch.zeros_like(visible, dtype=dtype)
        return mask.masked_fill(~visible, torch.finfo(dtype).min)[:, None]


def tokenize(questions: list[Question], tokenizer: Any, max_length: int) -> list[Tokenized]:
    """A prompt too long for its longest choice loses its start. An answer is never cut."""
    start = (
        [tokenizer.bos_token_id] if tokenizer("a").input_ids[0] == tokenizer.bos_token_id else []
    )
    tokenized, n_cut = [], 0
    for question in questions:
        text = f"Question: {question.text}\nAnswer:"
        prompt, *whole = tokenizer(
            [text, *(f"{text} {choice}" for choice in question.choices)],
            add_special_tokens=False,
            split_special_tokens=True,
            verbose=False,
        ).input_ids
        # Tokens may merge across the join, so a choice starts where the texts stop agreeing.
        shared = min(_shared_length(prompt, tokens[:-1]) for tokens in whole)
        choices = [tokens[shared:] for tokens in whole]
        room = max_length - len(start) - max(map(len, choices))
        if room < min(shared, _SHORTEST_PROMPT):
            raise MetasenseError(
                f"Question {question.item} has a choice of {max(map(len, choices))} tokens, which "
                f"leaves no room for the question in {max_length}. Raise llm.max_length."
            )
        n_cut += shared > room
        tokenized.append(Tokenized(start + prompt[:shared][-room:], choices, question.answer))
    if n_cut:
        log.warning("%d of %d questions lost their start to llm.max_length.", n_cut, len(questions))
    return tokenized


def pack(questions: list[Tokenized], device: torch.device) -> Batch:
    tokens, positions, blocks, ends, predictions = [], [], [], [], []
    for row, question in enumerate(questions):
        n_prompt = len(question.prompt)
        tokens.append(list(question.prompt))
        positions.append(list(range(n_prompt)))
        blocks.append([_PROMPT] * n_prompt)
        ends.append([0] * len(question.choices))
        for index, choice in enumerate(question.choices):
            first = len(tokens[row])
            ends[row][index] = last = first + len(choice) - 1
            before = [n_prompt - 1, *range(first, last)]
            predictions += [(row, index, *pair) for pair in zip(choice, before, strict=True)]
            tokens[row] += choice
            positions[row] += range(n_prompt, n_prompt + len(choice))
            blocks[row] += [index + 1] * len(choice)

    def padded(rows: list[list[int]], value: int) -> torch.Tensor:
        return pad_sequence([torch.tensor(row) for row in rows], True, value).to(device)

    question_of, choice_of, targets, predicted_at = torch.tensor(predictions, device=device).T
    return Batch(
        *(padded(tokens, 0), padded(positions, 0), padded(blocks, _PADDING)),
        *(question_of, choice_of, targets, predicted_at),
        ends=padded(ends, -1),
    )


def _shared_length(first: list[int], second: list[int]) -> int:
    differing = (i for i, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(differing, min(len(first), len(second)))
