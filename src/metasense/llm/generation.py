"""Write an answer greedily, and gather its scores on the way."""

from dataclasses import replace
from typing import Any

import torch

from metasense.hardware import memory_advice
from metasense.llm.choice_scores import ChoiceScores, pool_tokens
from metasense.llm.decoding import Draft, answer_text, greedy_drafts, write
from metasense.llm.packing import Tokenized
from metasense.llm.scoring import SMALLER_BATCH
from metasense.llm.token_tree import ROOT, Branches, LastTokens, TokenTree

__all__ = ["answer_text", "generate", "scored_drafts"]


@torch.no_grad()
@memory_advice("writing answers", SMALLER_BATCH)
def generate(
    model: Any,
    tokenizer: Any,
    questions: list[Tokenized],
    max_new_tokens: int,
    keep: Branches | None = None,
) -> tuple[list[Tokenized], ChoiceScores]:
    """Each question with the model's answer as its one choice.

    An empty `keep` is filled with what the model read, for follow-up questions.
    """
    tree = TokenTree(model)
    prompts = tree.read([ROOT] * len(questions), [question.prompt for question in questions])
    drafts = greedy_drafts(prompts, max_new_tokens)
    write(tree, tokenizer, prompts, drafts, one_line=questions[0].one_line)
    if keep is not None:
        keep.tree = tree
        keep.nodes = [draft.node for draft in drafts]
    return scored_drafts(questions, drafts, prompts, tokenizer)


def scored_drafts(
    questions: list[Tokenized], drafts: list[Draft], prompts: LastTokens, tokenizer: Any
) -> tuple[list[Tokenized], ChoiceScores]:
    answered = [
        replace(
            question,
            choices=[draft.tokens],
            characters=(len(answer_text(tokenizer, draft.tokens)),),
            answer_is_cut=draft.is_cut,
        )
        for question, draft in zip(questions, drafts, strict=True)
    ]
    return answered, pool_tokens(
        answered,
        torch.stack([row for draft in drafts for row in draft.statistics]),
        torch.stack([row for draft in drafts for row in draft.attention]),
        torch.stack([row for draft in drafts for row in draft.states]),
        prompts.states,
    )
