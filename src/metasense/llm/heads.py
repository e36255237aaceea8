"""The confidence heads. Each gives every choice's log odds of being right."""

import math
from pathlib import Path
from typing import NamedTuple, Self

import safetensors.torch
import torch
from torch import nn

from metasense.errors import MetasenseError
from metasense.files import write_bytes
from metasense.llm.activations import DEPTHS
from metasense.llm.choice_scores import N_SIGNALS, ChoiceScores, ScoringRule
from metasense.llm.familiarity import Familiarity

# A choice's margin is its log softmax among the choices, under each of these rules.
_MARGIN_RULES: tuple[ScoringRule, ...] = ("sum", "mean")
_LOWEST_MARGIN = -12
# What a head's file calls the weights that the Verifier has had since format 1.
_STORED_NAMES = {
    "signal_weights": "of_compared",
    "state_weights": "of_states",
    "free_weights": "of_alone",
    "platt": "links",
}


class PaperHead(nn.Module):
    """Two layers on the answer's last hidden state."""

    def __init__(self, hidden_size: int, width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(hidden_size, width)
        self.output = nn.Linear(width, 1)

    def forward(self, scores: ChoiceScores, free: torch.Tensor) -> torch.Tensor:
        hidden = nn.functional.gelu(self.hidden(scores.end_states))
        return self.output(hidden).squeeze(-1)

    def has_seen(self, *, free: bool) -> bool:
        return True


class VerifierInputs(NamedTuple):
    """Shapes start with (questions, choices). Signals pass through asinh, to tame their tails."""

    present: torch.Tensor
    relative_signals: torch.Tensor  # less their mean over the question's choices; then the margins
    signals: torch.Tensor
    states: torch.Tensor

    @classmethod
    def of(cls, scores: ChoiceScores) -> Self:
        present, signals = scores.present, scores.signals
        centred = signals - mean_over_choices(signals, present)
        log_shares = [scores.log_likelihood(r).detach().log_softmax(dim=1) for r in _MARGIN_RULES]
        margins = torch.stack(log_shares, dim=2).clamp(min=_LOWEST_MARGIN)
        relative = torch.cat([centred, margins], dim=2).asinh() * present[..., None]
        return cls(present, relative, signals.asinh(), scores.mean_states)


def mean_over_choices(values: torch.Tensor, present: torch.Tensor) -> torch.Tensor:
    """`values` is (questions, choices, any), and zero where a choice is not present."""
    return values.sum(dim=1, keepdim=True) / present.sum(dim=1)[:, None, None]


class Verifier(nn.Module):
    """Our head: linear in the signals and in the answer's mean hidden state at several depths.

    Choices compete in a softmax, which cancels what a domain adds to all their states alike:

        logit = relative_signals · signal_weights + states · state_weights

    A free answer has no rivals, so it has a logistic model:

        log odds = [signals, states · state_weights, 1] · free_weights + states · free_state_weights

    Platt scaling then calibrates the log odds of each form of question.

    The softmax takes it that one choice is right. Whether any is shows in each choice alone:

        merit = [signals, states] · merit_weights
        log odds that any is right = Platt scaling of log mean exp(merit), plus the prior's
    """

    signal_weights: torch.Tensor
    state_weights: torch.Tensor
    free_weights: torch.Tensor
    free_state_weights: torch.Tensor
    platt: torch.Tensor
    merit_weights: torch.Tensor
    merit_platt: torch.Tensor

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.register_buffer("signal_weights", torch.zeros(N_SIGNALS + len(_MARGIN_RULES)))
        self.register_buffer("state_weights", torch.zeros(len(DEPTHS) * hidden_size))
        self.register_buffer("free_weights", torch.zeros(N_SIGNALS + 2))
        # A slope and an intercept for chosen answers, then for free ones. NaN where none was seen.
        self.register_buffer("platt", torch.full((2, 2), torch.nan))
        # An adapter of format 1 lacks the rest, and leaves them like this.
        self.register_buffer("free_state_weights", torch.zeros(len(DEPTHS) * hidden_size))
        self.register_buffer("merit_weights", torch.zeros(N_SIGNALS + len(DEPTHS) * hidden_size))
        self.register_buffer("merit_platt", torch.full((2,), torch.nan))
        self.familiarity = Familiarity(hidden_size)

    def choice_logits(self, inputs: VerifierInputs) -> torch.Tensor:
        logits = inputs.relative_signals @ self.signal_weights + inputs.states @ self.state_weights
        return logits.masked_fill(~inputs.present, -torch.inf)

    def free_signals(self, inputs: VerifierInputs) -> torch.Tensor:
        of_states = inputs.states[:, :1] @ self.state_weights
        return torch.cat([inputs.signals[:, 0], of_states], dim=1)

    def free_log_odds(self, inputs: VerifierInputs) -> torch.Tensor:
        weights, intercept = self.free_weights[:-1], self.free_weights[-1]
        of_states = inputs.states[:, 0] @ self.free_state_weights
        return self.free_signals(inputs) @ weights + intercept + of_states

    def pooled_merit(self, inputs: VerifierInputs) -> torch.Tensor:
        """A mean and not a sum, so that the number of choices says nothing."""
        merits = torch.cat([inputs.signals, inputs.states], dim=2) @ self.merit_weights
        pooled = merits.masked_fill(~inputs.present, -torch.inf).logsumexp(dim=1)
        return pooled - inputs.present.sum(dim=1).log()

    def any_right(self, inputs: VerifierInputs, none_right: float) -> torch.Tensor:
        """The chance that some choice is right. `none_right` is the prior that none is."""
        slope, intercept = self.merit_platt
        prior_log_odds = math.log((1 - none_right) / none_right)
        return (slope * self.pooled_merit(inputs) + intercept + prior_log_odds).sigmoid()

    @property
    def can_doubt_all_choices(self) -> bool:
        return not self.merit_platt.isnan().any()

    def uncalibrated_log_odds(self, inputs: VerifierInputs, free: torch.Tensor) -> torch.Tensor:
        logits = self.choice_logits(inputs)
        itself = torch.eye(logits.shape[1], dtype=torch.bool, device=logits.device)
        of_rivals = logits[:, None].masked_fill(itself, -torch.inf).logsumexp(dim=2)
        return torch.where(free[:, None], self.free_log_odds(inputs)[:, None], logits - of_rivals)

    def forward(self, scores: ChoiceScores, free: torch.Tensor) -> torch.Tensor:
        slope, intercept = self.platt[free.long()].split(1, dim=1)
        return slope * self.uncalibrated_log_odds(VerifierInputs.of(scores), free) + intercept

    def has_seen(self, *, free: bool) -> bool:
        """Whether it was calibrated on questions of this form."""
        return not self.platt[int(free)].isnan().all()


ConfidenceHead = PaperHead | Verifier


def check_has_seen(head: ConfidenceHead, *, free: bool) -> None:
    if not head.has_seen(free=free):
        raise MetasenseError(
            f"This adapter has never seen a question {'without' if free else 'with'} "
            "choices, so it cannot say how sure it is."
        )


def save_head(head: ConfidenceHead, file: Path) -> None:
    weights = head.state_dict()
    stored = {_STORED_NAMES.get(name, name): weights[name].clone() for name in weights}
    write_bytes(file, safetensors.torch.save(stored))


def load_verifier(file: Path, hidden_size: int) -> Verifier:
    stored = safetensors.torch.load_file(file)
    head = Verifier(hidden_size)
    weights = {name: stored.pop(key) for name, key in _STORED_NAMES.items()} | stored
    if stored:
        head.familiarity.references = torch.zeros(
            len(stored["familiarity.references"]), hidden_size
        ).half()
    head.load_state_dict(weights, strict=bool(stored))  # format 1 has nothing else
    return head


def load_paper_head(file: Path, hidden_size: int) -> PaperHead:
    stored = safetensors.torch.load_file(file)
    head = PaperHead(hidden_size, width=len(stored["hidden.bias"]))
    head.load_state_dict(stored)
    return head
