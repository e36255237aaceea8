"""Whether an input is like those that a head was trained on.

The distance is from the hidden state at the prompt's last token to the nearest of the training
prompts'. At the shallowest recorded depth, that state tells the kind of task more than its topic.
"""

import torch
from torch import nn

_MOST_REFERENCES = 1000  # from one call of `remember`
_FAMILIAR_SHARE = 0.99  # of held-out questions


class Familiarity(nn.Module):
    """Each `prompt_states` is (questions, depths, hidden size)."""

    references: torch.Tensor
    limits: torch.Tensor

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.register_buffer("references", torch.zeros(0, hidden_size, dtype=torch.float16))
        # The greatest familiar distance with choices, then without. NaN where there is none.
        self.register_buffer("limits", torch.full((2,), torch.nan))

    def remember(self, prompt_states: torch.Tensor) -> None:
        count = min(len(prompt_states), _MOST_REFERENCES)
        evenly_spread = torch.arange(count) * len(prompt_states) // count
        self.references = torch.cat([self.references, prompt_states[evenly_spread, 0].half()])

    def set_limit(self, held_out: torch.Tensor, *, free: bool) -> None:
        if len(self.references):
            self.limits[int(free)] = _limit_for(self._distances(held_out))

    def widen(self, prompt_states: torch.Tensor, *, free: bool) -> None:
        """Make inputs like these familiar too. Each is held out from the others in turn."""
        to_others = torch.cdist(prompt_states[:, 0], prompt_states[:, 0]).fill_diagonal_(torch.inf)
        distances = to_others.amin(dim=1)
        if len(self.references):
            distances = distances.minimum(self._distances(prompt_states))
        self.limits[int(free)] = self.limits[int(free)].fmax(_limit_for(distances))
        self.remember(prompt_states)

    def can_tell(self, *, free: bool) -> bool:
        return not self.limits[int(free)].isnan()

    def is_unfamiliar(self, prompt_states: torch.Tensor, *, free: bool) -> torch.Tensor:
        return self._distances(prompt_states) > self.limits[int(free)]

    def _distances(self, prompt_states: torch.Tensor) -> torch.Tensor:
        return torch.cdist(prompt_states[:, 0], self.references.float()).amin(dim=1)


def _limit_for(distances: torch.Tensor) -> torch.Tensor:
    return distances.quantile(_FAMILIAR_SHARE, interpolation="higher")
