"""Lay all of a question's choices behind one copy of its prompt.

A block mask lets each choice see the prompt and itself, so it scores as it would alone.
"""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import DynamicCache

from metasense.datasets.question import Question
from metasense.errors import MetasenseError
from metasense.llm.prompts import question_prompt, token_ids
from metasense.llm.settings import PLAIN, Limits, PromptStyle

# The block that a token belongs to. The second choice is FIRST_CHOICE + 1, and so on.
PADDING = -1
PROMPT = 0
FIRST_CHOICE = 1

_SHORTEST_PROMPT = 8
_USUAL_LENGTH = 64  # in tokens; a batch of longer questions is made smaller
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tokenized:
    """A question as token ids."""

    prompt: list[int]
    choices: list[list[int]]
    answer: int  # index into `choices`, or NO_CHOICE where none of them is right
    characters: tuple[int, ...] = ()  # how many each choice has
    free: bool = False  # its one choice, if it has any yet, is what the model wrote
    target: float | None = None  # what the paper's head should say of its one choice
    one_line: bool = True  # a line break ends a free answer
    prompt_is_cut: bool = False
    answer_is_cut: bool = False

    def __len__(self) -> int:
        return len(self.prompt) + sum(len(choice) for choice in self.choices)


@dataclass(frozen=True)
class PackedBatch:
    # These three are (questions, length).
    tokens: torch.Tensor
    positions: torch.Tensor
    blocks: torch.Tensor
    # These four have an entry for each token of each choice.
    question_of: torch.Tensor  # its row
    targets: torch.Tensor  # the token itself
    predicted_at: torch.Tensor  # the column whose logits predict it
    placed_at: torch.Tensor  # its own column

    def visible(self, start: int) -> torch.Tensor:
        """Which token may attend to which: (questions, tokens from `start`, all tokens)."""
        query_block = self.blocks[:, start:, None]
        key_block = self.blocks[:, None, :]
        return ((key_block == query_block) | (key_block == PROMPT)).tril(start)


class KeyValueCache:
    """The keys and values of the tokens that a model has read, and the block of each token."""

    blocks: torch.Tensor  # (questions, tokens)

    def __init__(self) -> None:
        self.cache = DynamicCache()


def additive_mask(visible: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """The 4D attention mask that transformers takes."""
    mask = torch.zeros_like(visible, dtype=dtype)
    return mask.masked_fill(~visible, torch.finfo(dtype).min)[:, None]


def batches_by_length(questions: list[Tokenized], size: int) -> Iterator[list[int]]:
    """The places of questions of about one length, and fewer of them where they are long."""
    waiting = sorted(range(len(questions)), key=lambda row: -len(questions[row]))
    token_budget = size * _USUAL_LENGTH
    while waiting:
        longest = len(questions[waiting[0]])
        count = min(size, max(token_budget // longest, 1))
        yield waiting[:count]
        del waiting[:count]


def tokenize(
    questions: list[Question], tokenizer: Any, limits: Limits, style: PromptStyle = PLAIN
) -> list[Tokenized]:
    """A prompt too long for its longest choice loses its start. An answer is never cut."""
    bos = first_tokens(tokenizer, chat=style.chat)
    tokenized = []
    for question in questions:
        text = question_prompt(question, tokenizer, style)
        prompt, choices = prompt_and_choices(text, question.choices, tokenizer, chat=style.chat)
        limit_name = "long_max_length" if question.long else "max_length"
        limit = getattr(limits, limit_name)
        longest = max((len(choice) for choice in choices), default=limits.max_new_tokens)
        room = limit - len(bos) - longest
        if room < min(len(prompt), _SHORTEST_PROMPT):
            raise MetasenseError(
                f"Question {question.item} has a choice of {longest} tokens, which leaves no room "
                f"for the question in {limit}. Raise {limit_name}."
            )
        tokenized.append(
            Tokenized(
                bos + prompt[-room:],
                choices,
                question.answer,
                characters=tuple(len(choice) for choice in question.choices),
                free=not choices,
                target=question.set_confidence,
                one_line=not style.long_answers,
                prompt_is_cut=len(prompt) > room,
            )
        )
    if n_cut := sum(question.prompt_is_cut for question in tokenized):
        log.warning(
            "%d of %d questions lost their start to the length limit.", n_cut, len(questions)
        )
    return tokenized


def first_tokens(tokenizer: Any, *, chat: bool) -> list[int]:
    """The token that starts every text, if the model has one. A chat template adds its own."""
    adds_bos = tokenizer("a").input_ids[0] == tokenizer.bos_token_id
    return [tokenizer.bos_token_id] if adds_bos and not chat else []


def prompt_and_choices(
    text: str, choices: list[str], tokenizer: Any, *, chat: bool
) -> tuple[list[int], list[list[int]]]:
    if chat:
        (prompt,) = token_ids([text], tokenizer, chat=True)
        return prompt, token_ids(choices, tokenizer, chat=False) if choices else []
    texts = [text, *(f"{text} {choice}" for choice in choices)]
    prompt, *answered = token_ids(texts, tokenizer, chat=False)
    # Tokens may merge across the join, so a choice starts where the texts stop agreeing.
    lengths = [common_prefix_length(prompt, tokens[:-1]) for tokens in answered]
    join = min(lengths, default=len(prompt))
    return prompt[:join], [tokens[join:] for tokens in answered]


def pack(questions: list[Tokenized], device: torch.device) -> PackedBatch:
    """A row for each question: its prompt, then each choice, positioned as if it came first."""
    tokens, positions, blocks, choice_tokens = [], [], [], []
    for row, question in enumerate(questions):
        n_prompt = len(question.prompt)
        tokens.append(list(question.prompt))
        positions.append(list(range(n_prompt)))
        blocks.append([PROMPT] * n_prompt)
        for block, choice in enumerate(question.choices, FIRST_CHOICE):
            previous_column = n_prompt - 1
            for column, token in enumerate(choice, len(tokens[row])):
                choice_tokens.append((row, token, previous_column, column))
                previous_column = column
            tokens[row] += choice
            positions[row] += range(n_prompt, n_prompt + len(choice))
            blocks[row] += [block] * len(choice)

    def padded(rows: list[list[int]], value: int) -> torch.Tensor:
        tensors = [torch.tensor(row) for row in rows]
        return pad_sequence(tensors, batch_first=True, padding_value=value).to(device)

    question_of, targets, predicted_at, placed_at = torch.tensor(choice_tokens, device=device).T
    return PackedBatch(
        tokens=padded(tokens, 0),
        positions=padded(positions, 0),
        blocks=padded(blocks, PADDING),
        question_of=question_of,
        targets=targets,
        predicted_at=predicted_at,
        placed_at=placed_at,
    )


def common_prefix_length(first: list[int], second: list[int]) -> int:
    for place, (one, other) in enumerate(zip(first, second, strict=False)):
        if one != other:
            return place
    return min(len(first), len(second))
