"""Have a model read responses that exist, as if it were writing them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch

from metasense.datasets.question import NO_CHOICE
from metasense.errors import MetasenseError
from metasense.llm.choice_scores import ChoiceScores, pool_tokens, token_statistics
from metasense.llm.packing import Tokenized, first_tokens, prompt_and_choices
from metasense.llm.prompts import Message, framed, rendered
from metasense.llm.settings import PromptStyle
from metasense.llm.token_tree import ROOT, Branches, LastTokens, TokenTree

_SHORTEST_PROMPT = 8


@dataclass(frozen=True)
class TokenizedResponse:
    """`tokens` has the response as its one choice, and `offsets` each token's characters in it."""

    tokens: Tokenized
    offsets: list[tuple[int, int]]

    @classmethod
    def of(
        cls,
        conversation: list[Message],
        response: str,
        tokenizer: Any,
        style: PromptStyle,
        max_length: int,
    ) -> Self:
        """A conversation that is too long loses its start. A response is never cut."""
        text = rendered(framed(conversation, style, free=True), tokenizer, chat=style.chat)
        stripped = response.strip()
        prompt, (answer,) = prompt_and_choices(text, [stripped], tokenizer, chat=style.chat)
        bos = first_tokens(tokenizer, chat=style.chat)
        room = max_length - len(bos) - len(answer)
        if room < min(len(prompt), _SHORTEST_PROMPT):
            raise MetasenseError(
                f"it has {len(answer)} tokens, which leaves no room for its question in the "
                f"{max_length} that the model can read"
            )
        tokens = Tokenized(
            bos + prompt[-room:],
            [answer],
            NO_CHOICE,
            characters=(len(stripped),),
            free=True,
            one_line=not style.long_answers,
            prompt_is_cut=len(prompt) > room,
        )
        before = "" if style.chat else f"{text} "
        encoded = tokenizer(
            before + stripped,
            add_special_tokens=False,
            split_special_tokens=True,
            return_offsets_mapping=True,
            verbose=False,
        )
        shift = response.index(stripped) - len(before)
        offsets = [(start + shift, end + shift) for start, end in encoded.offset_mapping]
        return cls(tokens, offsets[-len(answer) :])


@dataclass(frozen=True)
class ReadResponses:
    scores: ChoiceScores
    prompts: LastTokens  # to sample other answers from
    answers: Branches  # to ask follow-up questions at


@torch.no_grad()
def read_responses(model: Any, questions: list[Tokenized]) -> ReadResponses:
    """Each question has its response as its one choice."""
    tree = TokenTree(model)
    answers = [question.choices[0] for question in questions]
    # The rows of a response are its prompt's last token, and then its own.
    counts = [1 + len(answer) for answer in answers]
    texts = [question.prompt + question.choices[0] for question in questions]
    read = tree.read([ROOT] * len(questions), texts, n_last=counts)
    last_rows = np.cumsum(counts) - 1
    first_rows = last_rows + 1 - counts
    own_rows = np.delete(np.arange(sum(counts)), first_rows).tolist()

    statistics = [
        token_statistics(read.logits[first:last], torch.tensor(answer, device=model.device))
        for first, last, answer in zip(first_rows, last_rows, answers, strict=True)
    ]
    prompts = read.rows(first_rows.tolist())
    attention, states = read.attention[own_rows], read.states[own_rows]
    scores = pool_tokens(questions, torch.cat(statistics), attention, states, prompts.states)
    branches = Branches()
    branches.tree = tree
    branches.nodes = [read.nodes[row] for row in last_rows]
    return ReadResponses(scores, prompts, branches)
