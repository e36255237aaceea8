"""Fit our head on a frozen model's answers, and calibrate it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self, get_args

import numpy as np
import torch
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from metasense.arrays import Bools, Floats
from metasense.calibration.scaling import Platt
from metasense.errors import MetasenseError
from metasense.llm.answer_batches import AnswerBatch
from metasense.llm.choice_scores import ScoringRule
from metasense.llm.heads import Verifier, VerifierInputs, mean_over_choices
from metasense.llm.recalibration import recalibration, warn_of_weak_labels

VALIDATION_SHARE = 0.2  # of the labels, where they come as one set

# L2 penalties, each times the sum of squares of standardised weights. Those of the softmax are
# added to a mean loss.
_STATE_PENALTIES = (30, 10, 3, 1, 0.3, 0.1)  # the validation questions choose one
_SIGNAL_PENALTY = 1e-3
# Those of the logistic models are added to a summed loss. The states' are also multiplied by their
# number, so that they suit a model of any width.
_LOGISTIC_SIGNAL_PENALTY = 2
_INTERCEPT_PENALTY = 0.01
_FREE_STATE_PENALTY = 0.1
_MERIT_STATE_PENALTY = 0.3

_LEAST_SCALE = 1e-4  # of an input, so that a constant one is not divided by zero
_USUAL_CURVATURE = 0.1  # of the loss, in one standardised weight
_LBFGS_ITERATIONS = 60
_FLAT_SLOPE = 1e-6  # it keeps the order of the choices, and little else


@dataclass(frozen=True)
class GradedAnswers:
    """A model's answers, with all that the head reads of them."""

    inputs: VerifierInputs
    free: torch.Tensor
    answers: torch.Tensor  # each question's right choice
    log_likelihoods: dict[ScoringRule, torch.Tensor]  # of each choice, padded with -inf
    prompt_states: torch.Tensor

    @classmethod
    def of(cls, batches: Iterable[AnswerBatch]) -> Self:
        inputs, free, answers, prompt_states = [], [], [], []
        likelihoods: dict[ScoringRule, list[torch.Tensor]] = {r: [] for r in get_args(ScoringRule)}
        for batch in batches:
            inputs.append(VerifierInputs.of(batch.scores))
            free.append(batch.free)
            answers += [question.answer for question in batch.questions]
            prompt_states.append(batch.scores.prompt_states)
            for rule, rows in likelihoods.items():
                rows.extend(batch.scores.log_likelihood(rule))
        return cls(
            _concatenated(inputs),
            torch.cat(free),
            torch.tensor(answers),
            {
                rule: pad_sequence(rows, batch_first=True, padding_value=-torch.inf)
                for rule, rows in likelihoods.items()
            },
            torch.cat(prompt_states),
        )

    @property
    def picks(self) -> dict[ScoringRule, torch.Tensor]:
        return {rule: table.argmax(dim=1) for rule, table in self.log_likelihoods.items()}

    def rows(self, rows: torch.Tensor) -> "GradedAnswers":
        return GradedAnswers(
            VerifierInputs(*(values[rows] for values in self.inputs)),
            self.free[rows],
            self.answers[rows],
            {rule: table[rows] for rule, table in self.log_likelihoods.items()},
            self.prompt_states[rows],
        )

    def of_form(self, *, free: bool) -> "GradedAnswers":
        return self.rows(self.free == free)

    def correct(self, rule: ScoringRule) -> torch.Tensor:
        return self.picks[rule] == self.answers

    def best_rule(self) -> ScoringRule:
        """The most accurate way to score choices. A tie goes to the summed log-likelihood."""
        return max(self.picks, key=lambda rule: int(self.correct(rule).sum()))


def fit_verifier(train: GradedAnswers, validation: GradedAnswers, hidden_size: int) -> Verifier:
    """It is not yet calibrated."""
    if train.free.unique().tolist() != validation.free.unique().tolist():
        raise MetasenseError(
            "The training and validation questions must have the same forms: with choices, "
            "without, or both."
        )
    head = Verifier(hidden_size)
    if not train.free.all():
        _fit_choices(head, train.of_form(free=False), validation.of_form(free=False))
        _fit_merit(head, train.of_form(free=False))
    if train.free.any():
        _fit_free(head, train.of_form(free=True))
    for free in train.free.unique().tolist():
        head.familiarity.remember(train.prompt_states[train.free == free])
    return head


def calibrate(head: Verifier, validation: GradedAnswers, rule: ScoringRule) -> None:
    """Platt scaling, on answers that neither the head nor the adapter has learned from."""
    device = head.platt.device
    head.cpu()
    for free in validation.free.unique().tolist():
        answers = validation.of_form(free=free)
        platt = _rising_platt(
            _log_odds_of_picks(head, answers, rule), answers.correct(rule).numpy()
        )
        head.platt[int(free)] = torch.tensor([platt.slope, platt.intercept])
        head.familiarity.set_limit(answers.prompt_states, free=free)
        if not free and head.merit_weights.any():
            _calibrate_merit(head, answers)
    head.to(device)


def recalibrate(head: Verifier, answers: GradedAnswers, rule: ScoringRule) -> None:
    """Move a calibrated head towards a few answers of another kind. It leaves it on the CPU."""
    head.cpu()
    for free in answers.free.unique().tolist():
        own = answers.of_form(free=free)
        before = Platt(*head.platt[int(free)].tolist())
        log_odds = before.log_odds(_log_odds_of_picks(head, own, rule))
        correct = own.correct(rule).numpy()
        change = recalibration(log_odds, correct, from_head=True)
        warn_of_weak_labels(log_odds, correct)
        slope = change.slope * before.slope
        intercept = change.slope * before.intercept + change.intercept
        head.platt[int(free)] = torch.tensor([slope, intercept])
        head.familiarity.widen(own.prompt_states, free=free)
        if not free and head.can_doubt_all_choices:
            _calibrate_merit(head, own)


def _log_odds_of_picks(head: Verifier, answers: GradedAnswers, rule: ScoringRule) -> Floats:
    of_choices = head.uncalibrated_log_odds(answers.inputs, answers.free)
    return of_choices.gather(1, answers.picks[rule][:, None])[:, 0].double().numpy()


def _rising_platt(scores: Floats, correct: Bools) -> Platt:
    platt = Platt.fit(scores, correct)
    if platt.slope > 0:
        return platt
    # A falling line is noise, and would put the least likely choice first.
    accuracy = (correct.sum() + 1) / (len(correct) + 2)
    return Platt(_FLAT_SLOPE, np.log(accuracy / (1 - accuracy)))


def _calibrate_merit(head: Verifier, answers: GradedAnswers) -> None:
    """Each question counts without its right choice, and then without a wrong one."""
    inputs = answers.inputs
    n_choices = inputs.present.sum(dim=1)
    a_wrong_choice = (answers.answers + 1) % n_choices
    pooled = []
    for removed in (answers.answers, a_wrong_choice):
        left = inputs.present.scatter(1, removed[:, None], False)
        pooled.append(head.pooled_merit(inputs._replace(present=left)))
    has_right = np.repeat([False, True], len(n_choices))
    platt = _rising_platt(torch.cat(pooled).double().numpy(), has_right)
    head.merit_platt = torch.tensor([platt.slope, platt.intercept], dtype=torch.float32)


def _concatenated(batches: list[VerifierInputs]) -> VerifierInputs:
    """Batches with fewer choices are padded with zeros."""
    most_choices = max(batch.present.shape[1] for batch in batches)

    def padded(values: torch.Tensor) -> torch.Tensor:
        n_questions, n_choices, *rest = values.shape
        zeros = values.new_zeros(n_questions, most_choices - n_choices, *rest)
        return torch.cat([values, zeros], dim=1)

    fields = zip(*batches, strict=True)
    return VerifierInputs(*(torch.cat([padded(values) for values in field]) for field in fields))


def _fit_choices(head: Verifier, train: GradedAnswers, validation: GradedAnswers) -> None:
    """A conditional logit model, with the penalty that gives the best validation loss."""
    present = train.inputs.present
    x = torch.cat([train.inputs.relative_signals, train.inputs.states], dim=2)
    x -= mean_over_choices(x, present)
    scale = x[present].square().mean(dim=0).sqrt().clamp(min=_LEAST_SCALE)
    x /= scale
    n_signals, n_states = len(head.signal_weights), len(head.state_weights)

    def training_loss(weights: torch.Tensor) -> torch.Tensor:
        logits = (x @ weights).masked_fill(~present, -torch.inf)
        return functional.cross_entropy(logits, train.answers)

    def put_in_head(weights: torch.Tensor) -> None:
        head.signal_weights, head.state_weights = (weights / scale).split([n_signals, n_states])

    fits, validation_losses = [], []
    weights = torch.zeros(len(scale))
    for state_penalty in _STATE_PENALTIES:
        penalties = torch.full_like(scale, state_penalty)
        penalties[:n_signals] = _SIGNAL_PENALTY
        weights = _minimise(training_loss, penalties, start=weights)
        put_in_head(weights)
        logits = head.choice_logits(validation.inputs)
        fits.append(weights)
        validation_losses.append(float(functional.cross_entropy(logits, validation.answers)))
    best = validation_losses.index(min(validation_losses))
    put_in_head(fits[best])


def _fit_merit(head: Verifier, train: GradedAnswers) -> None:
    """Whether a choice is right, with no regard to its rivals. Calibration finds the intercept."""
    inputs = train.inputs
    is_right = torch.arange(inputs.present.shape[1]) == train.answers[:, None]
    signals, states = inputs.signals[inputs.present], inputs.states[inputs.present]
    of_signals, of_states, _ = _fit_logistic(
        signals, states, is_right[inputs.present], _MERIT_STATE_PENALTY
    )
    head.merit_weights = torch.cat([of_signals, of_states])


def _fit_free(head: Verifier, train: GradedAnswers) -> None:
    signals, states = head.free_signals(train.inputs), train.inputs.states[:, 0]
    of_signals, head.free_state_weights, intercept = _fit_logistic(
        signals, states, train.answers == 0, _FREE_STATE_PENALTY
    )
    head.free_weights = torch.cat([of_signals, intercept])


def _fit_logistic(
    signals: torch.Tensor, states: torch.Tensor, correct: torch.Tensor, state_penalty: float
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """The weights of the signals and of the states, in their own units, and the intercept."""
    x = torch.cat([signals, states], dim=1)
    mean = x.mean(dim=0)
    scale = x.std(dim=0, correction=0).clamp(min=_LEAST_SCALE)
    x = torch.cat([(x - mean) / scale, torch.ones(len(x), 1)], dim=1)
    n_signals, n_states = signals.shape[1], states.shape[1]
    penalties = [_LOGISTIC_SIGNAL_PENALTY] * n_signals + [state_penalty * n_states] * n_states
    penalties.append(_INTERCEPT_PENALTY)

    def training_loss(weights: torch.Tensor) -> torch.Tensor:
        return functional.binary_cross_entropy_with_logits(x @ weights, correct.float())

    start = torch.zeros(len(penalties))
    fitted = _minimise(training_loss, torch.tensor(penalties) / len(x), start)
    weights = fitted[:-1] / scale
    intercept = fitted[-1:] - weights @ mean
    return weights[:n_signals], weights[n_signals:], intercept


@torch.enable_grad()
def _minimise(
    loss: Callable[[torch.Tensor], torch.Tensor], penalties: torch.Tensor, start: torch.Tensor
) -> torch.Tensor:
    """The weights w with the lowest loss(w) + penalties · w²."""
    # In these units every weight has about the same curvature.
    unit = (_USUAL_CURVATURE + 2 * penalties).rsqrt()
    scaled = (start / unit).requires_grad_()
    optimiser = torch.optim.LBFGS(
        [scaled], max_iter=_LBFGS_ITERATIONS, line_search_fn="strong_wolfe"
    )

    def penalised_loss() -> torch.Tensor:
        optimiser.zero_grad()
        value = loss(scaled * unit) + penalties @ (scaled * unit).square()
        value.backward()
        return value.detach()

    optimiser.step(penalised_loss)
    return scaled.detach() * unit
