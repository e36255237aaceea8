"""Have a model read many texts as one tree of tokens, so that what they share is read once.

All tokens lie in one row of one cache. A mask lets each see its ancestors alone, so every text
scores as it would alone. There is no padding, and a text that has ended costs nothing more.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from transformers import DynamicCache

from metasense.llm.activations import QueryGroup, record_activations
from metasense.llm.packing import additive_mask

ROOT = -1  # the parent of a text's first token
_TOKENS_IN_A_PASS = 512  # so that the mask grows with the tree's size, and not with its square
_QUERIES_IN_A_GROUP = 16


@dataclass(frozen=True)
class LastTokens:
    """What the model computed at the last tokens of some texts: a row a token, text by text."""

    nodes: list[int]  # to go on from
    logits: torch.Tensor
    states: torch.Tensor  # as `Activations.states_at` gives them
    attention: torch.Tensor  # focus and consensus

    def rows(self, rows: list[int]) -> "LastTokens":
        nodes = [self.nodes[row] for row in rows]
        return LastTokens(nodes, self.logits[rows], self.states[rows], self.attention[rows])


class TokenTree:
    """A node is a token that the model has read, numbered by its place in the cache."""

    def __init__(self, model: Any) -> None:
        self.model = model
        self._cache = DynamicCache()
        self._tokens: list[int] = []
        self._parents: list[int] = []

    def __len__(self) -> int:
        return len(self._tokens)

    @torch.no_grad()
    def read(
        self, parents: list[int], texts: list[list[int]], n_last: list[int] | None = None
    ) -> LastTokens:
        """Read each text, of one token or more, as the continuation of its parent node.

        `n_last` says how many of each text's last tokens are wanted. By default it is one.
        """
        first_new = len(self)
        paths = self._add(parents, texts)
        counts = n_last or [1] * len(texts)
        last_nodes = [node for path, n in zip(paths, counts, strict=True) for node in path[-n:]]
        wanted = sorted(set(last_nodes))
        passes = []
        for start in range(first_new, len(self), _TOKENS_IN_A_PASS):
            nodes = range(start, min(start + _TOKENS_IN_A_PASS, len(self)))
            passes.append(self._forward(nodes, [node - start for node in wanted if node in nodes]))
        rows = np.searchsorted(wanted, last_nodes).tolist()
        logits, states, attention = (torch.cat(parts)[rows] for parts in zip(*passes, strict=True))
        return LastTokens(last_nodes, logits, states, attention)

    def _add(self, parents: list[int], texts: list[list[int]]) -> list[list[int]]:
        """The nodes of each text's tokens. Texts that start alike share those nodes."""
        children: dict[tuple[int, int], int] = {}
        paths = []
        for parent, text in zip(parents, texts, strict=True):
            node, path = parent, []
            for token in text:
                if (node, token) not in children:
                    children[node, token] = len(self)
                    self._tokens.append(token)
                    self._parents.append(node)
                node = children[node, token]
                path.append(node)
            paths.append(path)
        return paths

    def _forward(self, nodes: range, places: list[int]) -> tuple[torch.Tensor, ...]:
        """The logits, states and attention at these places among the nodes."""
        device = self.model.device
        visible = torch.from_numpy(self._ancestors(nodes)).to(device)
        kept = torch.tensor(places, dtype=torch.long, device=device)
        with record_activations(self.model) as activations:
            logits = self.model(
                input_ids=torch.tensor([self._tokens[nodes.start : nodes.stop]], device=device),
                position_ids=visible.sum(dim=1)[None] - 1,
                attention_mask=additive_mask(visible[None], self.model.dtype),
                cache=self._cache,
                use_cache=True,
                logits_to_keep=kept,
                query_groups=_query_groups(visible),
            ).logits[0]
        states = activations.states_at(0, kept)
        if not places:
            return logits, states, states.new_zeros(0, 2)
        return logits, states, activations.focus_and_consensus([0], kept, visible[kept][None])[0]

    def _ancestors(self, nodes: range) -> np.ndarray:
        """(nodes, all nodes up to their last): whether the column is the row or its ancestor."""
        visible = np.zeros((len(nodes), nodes.stop), dtype=bool)
        for row, node in enumerate(nodes):
            ancestor = self._parents[node]
            if ancestor in nodes:
                visible[row] = visible[ancestor - nodes.start]
            else:
                while ancestor != ROOT:
                    visible[row, ancestor] = True
                    ancestor = self._parents[ancestor]
            visible[row, node] = True
        return visible


class Branches:
    """A tree, and the node at the end of each question's answer."""

    tree: TokenTree
    nodes: list[int]


def _query_groups(visible: torch.Tensor) -> list[QueryGroup] | None:
    """None where attention over the whole mask is as fast: on a GPU, or if most of it is seen."""
    if visible.device.type != "cpu":
        return None
    groups = []
    for start in range(0, len(visible), _QUERIES_IN_A_GROUP):
        rows = slice(start, start + _QUERIES_IN_A_GROUP)
        groups.append((rows, visible[rows].any(dim=0).nonzero()[:, 0]))
    mean_seen = sum(len(columns) for _, columns in groups) / len(groups)
    return groups if mean_seen < visible.shape[1] / 2 else None
