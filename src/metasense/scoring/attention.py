"""Attention over one prompt and several responses, which notes where the responses look.

The tokens are the prompt's, and then each response's in turn. A response sees the prompt and its
own earlier tokens. So the prompt is read once, and no matrix of tokens by tokens is ever whole.
"""

from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import AttentionInterface

IMPLEMENTATION = "metasense_lookback"
_PROMPT_ROWS_AT_ONCE = 96


@dataclass(frozen=True)
class Lookback:
    """Where the parts of one pass lie, and what its layers have noted so far.

    Attributes:
        tokens: All of the pass.
        prompt_length: How many of them are the prompt.
        source: The places of the source, inside the prompt.
        responses: The places of each response.
        noted: For each layer, (4, heads, the responses' tokens): the weight on the source, on the
            response, on the source's most attended token, and on its tokens that equal this one.
    """

    tokens: torch.Tensor
    prompt_length: int
    source: slice
    responses: list[slice]
    noted: list[torch.Tensor] = field(default_factory=list)


def _attend(
    _module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    *_mask: Any,
    scaling: float,
    lookback: Lookback,
    **_options: Any,
) -> tuple[torch.Tensor, None]:
    """The tensors are (1, heads, tokens, head size)."""
    sharing = query.shape[1] // key.shape[1]
    queries = query[0] * scaling
    keys = key[0].repeat_interleave(sharing, dim=0)
    values = value[0].repeat_interleave(sharing, dim=0)
    prompt = slice(lookback.prompt_length)

    outputs, noted = [], []
    for start in range(0, prompt.stop, _PROMPT_ROWS_AT_ONCE):
        end = min(start + _PROMPT_ROWS_AT_ONCE, prompt.stop)
        outputs.append(_causal_weights(queries[:, start:end], keys[:, :end]) @ values[:, :end])
    for response in lookback.responses:
        seen_keys = torch.cat([keys[:, prompt], keys[:, response]], dim=1)
        seen_values = torch.cat([values[:, prompt], values[:, response]], dim=1)
        weights = _causal_weights(queries[:, response], seen_keys)
        outputs.append(weights @ seen_values)
        noted.append(_where_it_looks(weights, response, lookback))
    lookback.noted.append(torch.cat(noted, dim=-1))
    return torch.cat(outputs, dim=1).transpose(0, 1)[None], None


def _causal_weights(queries: torch.Tensor, keys: torch.Tensor) -> torch.Tensor:
    """The queries are those of the last keys' tokens."""
    n_rows = queries.shape[1]
    logits = queries @ keys.mT
    logits[:, :, -n_rows:] += logits.new_full((n_rows, n_rows), -torch.inf).triu(1)
    return logits.softmax(dim=-1)


def _where_it_looks(weights: torch.Tensor, response: slice, lookback: Lookback) -> torch.Tensor:
    on_source = weights[:, :, lookback.source]
    on_response = weights[:, :, lookback.prompt_length :]
    is_same_token = lookback.tokens[response, None] == lookback.tokens[lookback.source]
    rows, columns = is_same_token.nonzero(as_tuple=True)
    on_same_token = torch.zeros(weights.shape[:2], device=weights.device)
    on_same_token.index_add_(1, rows, on_source[:, rows, columns].float())
    shares = [on_source.sum(dim=-1), on_response.sum(dim=-1), on_source.amax(dim=-1), on_same_token]
    return torch.stack([share.float() for share in shares])


AttentionInterface.register(IMPLEMENTATION, _attend)
