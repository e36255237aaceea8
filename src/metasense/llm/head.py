"""The confidence head."""

import torch
from torch import nn


class ConfidenceHead(nn.Module):
    """From the last hidden state of an answer to the log odds that it is right."""

    def __init__(self, hidden_size: int, width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(hidden_size, width)
        self.output = nn.Linear(width, 1)

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        # Hidden states differ in scale by orders of magnitude between architectures.
        states = nn.functional.layer_norm(states, states.shape[-1:])
        return self.output(nn.functional.gelu(self.hidden(states))).squeeze(-1)
