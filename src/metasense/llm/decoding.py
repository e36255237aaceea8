"""Write answers token by token, greedily or by sampling, and keep each token's scores."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from metasense.llm.choice_scores import check_finite, token_statistics
from metasense.llm.token_tree import LastTokens, TokenTree


@dataclass
class Draft:
    """An answer as it grows. The lists have an entry for each of its tokens."""

    prompt: int  # the place of its prompt among the prompts
    node: int  # its last token in the tree, or the prompt's while it has none
    max_tokens: int
    rng: np.random.Generator | None = None  # without one, each token is the likeliest
    tokens: list[int] = field(default_factory=list)
    statistics: list[torch.Tensor] = field(default_factory=list)  # from `token_statistics`
    states: list[torch.Tensor] = field(default_factory=list)
    attention: list[torch.Tensor] = field(default_factory=list)
    ending: torch.Tensor | None = None  # the statistics of the token that ended it

    @property
    def is_cut(self) -> bool:
        """Whether the limit on new tokens ended it, and not the model."""
        return self.ending is None


def answer_text(tokenizer: Any, tokens: list[int]) -> str:
    return tokenizer.decode(tokens, skip_special_tokens=True).strip()


def greedy_drafts(prompts: LastTokens, max_tokens: int) -> list[Draft]:
    return [Draft(place, node, max_tokens) for place, node in enumerate(prompts.nodes)]


def sampled_drafts(
    prompts: LastTokens, max_tokens: list[int], n_samples: int, seeds: list[list[int]]
) -> list[Draft]:
    """Prompt by prompt. Each has its own limit and seed, so its samples ignore its batch."""
    return [
        Draft(place, node, max_tokens[place], rng)
        for place, node in enumerate(prompts.nodes)
        for rng in np.random.default_rng(seeds[place]).spawn(n_samples)
    ]


@torch.no_grad()
def write(
    tree: TokenTree,
    tokenizer: Any,
    prompts: LastTokens,
    drafts: list[Draft],
    *,
    one_line: bool,
) -> None:
    """Fill the drafts. An answer ends at an end token, or with `one_line` at a line break too."""
    end_tokens = _end_tokens(tree.model, tokenizer)
    logits = prompts.logits[[draft.prompt for draft in drafts]]
    while drafts:
        check_finite(logits.amax(dim=1))
        # Without its chat template, a chat model often ends before it has said anything.
        blank = [not answer_text(tokenizer, draft.tokens) for draft in drafts]
        allowed = logits.clone()
        allowed[torch.tensor(blank).nonzero(), end_tokens] = -torch.inf
        tokens = [_next_token(row, draft.rng) for row, draft in zip(allowed, drafts, strict=True)]
        statistics = token_statistics(logits, torch.tensor(tokens, device=logits.device))
        growing = []
        for draft, token, of_token, is_blank in zip(drafts, tokens, statistics, blank, strict=True):
            ends_line = one_line and "\n" in tokenizer.decode([token])
            if not is_blank and (token in end_tokens or ends_line):
                draft.ending = of_token
            elif len(draft.tokens) < draft.max_tokens:
                draft.tokens.append(token)
                draft.statistics.append(of_token)
                growing.append(draft)
        drafts = growing
        if drafts:
            logits = _read_newest_tokens(tree, drafts)


def _read_newest_tokens(tree: TokenTree, drafts: list[Draft]) -> torch.Tensor:
    """The logits of each draft's next token."""
    read = tree.read([draft.node for draft in drafts], [draft.tokens[-1:] for draft in drafts])
    for row, draft in enumerate(drafts):
        draft.node = read.nodes[row]
        draft.states.append(read.states[row])
        draft.attention.append(read.attention[row])
    return read.logits


def _next_token(logits: torch.Tensor, rng: np.random.Generator | None) -> int:
    if rng is None:
        return int(logits.argmax())
    probabilities = logits.cpu().double().softmax(dim=0).numpy()
    return int(rng.choice(len(probabilities), p=probabilities))


def _end_tokens(model: Any, tokenizer: Any) -> list[int]:
    configured = model.generation_config.eos_token_id
    if not isinstance(configured, list):
        configured = [configured]
    return list({tokenizer.eos_token_id, *configured} - {None})
