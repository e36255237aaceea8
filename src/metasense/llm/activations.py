"""Record a model's hidden states and attention as it runs, without changing what it computes."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

import torch
from torch.nn import functional
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import eager_mask, sdpa_mask

# The names in transformers of the attention implementations that are registered below.
_RECORDING_SDPA = "metasense_sdpa"
_RECORDING_EAGER = "metasense_eager"
# The layers whose states are recorded, as shares of the model's depth. Whether an answer is right
# shows best a little past the middle.
DEPTHS = (0.43, 0.6, 0.77, 1.0)
# Some neighbouring queries, and the keys that any of them may see.
QueryGroup = tuple[slice, torch.Tensor]


class Activations:
    """Of the latest forward pass. The queries and keys are the last layer's."""

    queries: torch.Tensor  # (rows, heads, new tokens, head size)
    keys: torch.Tensor  # (rows, key heads, all tokens, head size)
    scaling: float
    softcap: float | None  # the bound on attention logits, as in Gemma 2

    def __init__(self) -> None:
        self.states: dict[float, torch.Tensor] = {}  # by depth: (rows, new tokens, hidden size)

    def states_at(self, rows: Any, places: Any) -> torch.Tensor:
        """(tokens, depths, hidden size), each scaled alike, since layers differ a thousandfold."""
        states = torch.stack([self.states[depth][rows, places] for depth in DEPTHS], dim=1)
        return functional.layer_norm(states.float(), states.shape[-1:])

    @torch.no_grad()
    def focus_and_consensus(self, rows: Any, places: Any, visible: torch.Tensor) -> torch.Tensor:
        """(rows, places, 2), from 0 to 1. `visible` is (rows, places, all tokens).

        Focus is one minus the normalised entropy of a head's attention, averaged over the heads.
        Consensus is the mean cosine between two heads' attention.
        """
        weights = self._attention_weights(rows, places, visible)
        entropy = torch.special.entr(weights).sum(dim=-1).mean(dim=1)
        greatest_entropy = visible.sum(dim=-1).clamp(min=2).log()
        focus = 1 - entropy / greatest_entropy

        # The squared length of a sum of unit vectors is the sum of all their cosines.
        n_heads = weights.shape[1]
        all_cosines = functional.normalize(weights, dim=-1).sum(dim=1).square().sum(dim=-1)
        n_pairs = max(n_heads * (n_heads - 1), 1)
        consensus = (all_cosines - n_heads) / n_pairs
        return torch.stack([focus, consensus], dim=-1).clamp(0, 1)

    def _attention_weights(self, rows: Any, places: Any, visible: torch.Tensor) -> torch.Tensor:
        """(rows, heads, places, all tokens). The other places' attention is never computed."""
        queries = self.queries[rows][:, :, places].float()
        keys = self.keys[rows].float()
        n_rows, n_heads, n_places, head_size = queries.shape
        # In grouped-query attention, the heads that share their keys are neighbours.
        grouped = queries.reshape(n_rows, keys.shape[1], -1, head_size)
        logits = (grouped @ keys.mT).view(n_rows, n_heads, n_places, -1) * self.scaling
        if self.softcap:
            logits = self.softcap * (logits / self.softcap).tanh()
        return logits.masked_fill(~visible[:, None], -torch.inf).softmax(dim=-1)


_being_recorded: ContextVar[Activations | None] = ContextVar("activations", default=None)


@contextmanager
def record_activations(model: Any) -> Iterator[Activations]:
    """Each forward pass inside the block replaces what the yielded object holds."""
    activations = Activations()

    # It computes nothing, since gradient checkpointing runs the layer again without it.
    def keep_state(depth: float, _layer: Any, _inputs: Any, output: Any) -> None:
        activations.states[depth] = output[0] if isinstance(output, tuple) else output

    layers = _decoder_layers(model)
    with ExitStack() as stack:
        token = _being_recorded.set(activations)
        stack.callback(_being_recorded.reset, token)
        for depth in DEPTHS:
            layers_passed = max(round(depth * len(layers)), 1)
            hook = layers[layers_passed - 1].register_forward_hook(partial(keep_state, depth))
            stack.enter_context(hook)
        yield activations


def _decoder_layers(model: Any) -> torch.nn.ModuleList:
    lists = (module for module in model.modules() if isinstance(module, torch.nn.ModuleList))
    return next(
        layers
        for layers in lists
        if len(layers) == model.config.get_text_config().num_hidden_layers
    )


def use_recording_attention(model: Any) -> None:
    """SDPA, unless the architecture needs what that lacks: a soft cap, or attention sinks."""
    model.set_attn_implementation(_RECORDING_SDPA if model._supports_sdpa else _RECORDING_EAGER)


def _record(query: torch.Tensor, key: torch.Tensor, options: dict[str, Any]) -> None:
    activations = _being_recorded.get()
    if activations is not None:
        activations.queries = query
        activations.keys = key
        activations.scaling = options.get("scaling") or key.shape[-1] ** -0.5
        activations.softcap = options.get("softcap")


def _sdpa(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: Any,
    query_groups: list[QueryGroup] | None = None,
    **options: Any,
) -> Any:
    """With `query_groups`, it skips the parts of a sparse mask that hide everything."""
    _record(query, key, options)
    if not query_groups:
        return sdpa_attention_forward(module, query, key, value, attention_mask, **options)
    outputs = []
    for rows, columns in query_groups:
        seen = key.index_select(2, columns), value.index_select(2, columns)
        mask = attention_mask[:, :, rows, columns]
        output, _ = sdpa_attention_forward(module, query[:, :, rows], *seen, mask, **options)
        outputs.append(output)
    return torch.cat(outputs, dim=1), None


def _eager(module: Any, query: torch.Tensor, key: torch.Tensor, *rest: Any, **options: Any) -> Any:
    _record(query, key, options)
    # Each architecture defines its own, beside its layers.
    attend = sys.modules[type(module).__module__].eager_attention_forward
    return attend(module, query, key, *rest, **options)


AttentionInterface.register(_RECORDING_SDPA, _sdpa)
AttentionMaskInterface.register(_RECORDING_SDPA, sdpa_mask)
AttentionInterface.register(_RECORDING_EAGER, _eager)
AttentionMaskInterface.register(_RECORDING_EAGER, eager_mask)
