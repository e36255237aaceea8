"""The training loss: language + α × confidence + an anchor to the base model."""

from typing import Any

import torch
from torch.nn import functional

from metasense.datasets.question import NO_CHOICE
from metasense.llm.choice_scores import ChoiceScores
from metasense.llm.frozen_head import TrainingExample
from metasense.llm.heads import ConfidenceHead, Verifier, VerifierInputs
from metasense.llm.scoring import score_choices
from metasense.llm.settings import TrainingSettings

# Every tensor of three values in this file is in this order.
LOSS_NAMES = ("language_loss", "confidence_loss", "anchor_loss")


def accumulate_gradients(
    model: Any,
    head: ConfidenceHead,
    step: list[TrainingExample],
    settings: TrainingSettings,
    share: slice = slice(None),
    loss_scale: float = 1,
) -> torch.Tensor:
    """The losses of this process's `share` of a step, backpropagated if gradients are on.

    Each is a mean over the whole step, so its split into batches and processes changes nothing.
    The gradients come out `loss_scale` times too large, and the losses do not.
    """
    denominators = _denominators(step).to(model.device)
    weights = loss_weights(settings).to(model.device)
    total = torch.zeros(len(LOSS_NAMES), device=model.device)
    examples = sorted(step, key=lambda example: len(example.question))[share]
    for start in range(0, len(examples), settings.batch_size):
        batch = examples[start : start + settings.batch_size]
        losses = _summed_losses(model, head, batch, settings) / denominators
        if torch.is_grad_enabled():
            (loss_scale * weights @ losses).backward()
        total += losses.detach()
    return total


def loss_weights(settings: TrainingSettings) -> torch.Tensor:
    weights = settings.language_weight, settings.confidence_weight, settings.anchor_weight
    return torch.tensor(weights, dtype=torch.float32)


def _denominators(step: list[TrainingExample]) -> torch.Tensor:
    questions = [example.question for example in step]
    n_right_tokens = sum(len(q.choices[q.answer]) for q in questions if q.answer != NO_CHOICE)
    n_answer_tokens = sum(len(choice) for q in questions for choice in q.choices)
    return torch.tensor([n_right_tokens, len(questions), n_answer_tokens]).clamp(min=1)


def _summed_losses(
    model: Any, head: ConfidenceHead, batch: list[TrainingExample], settings: TrainingSettings
) -> torch.Tensor:
    questions = [example.question for example in batch]
    scores = score_choices(model, questions)
    answers = torch.tensor([question.answer for question in questions], device=model.device)
    free = torch.tensor([question.free for question in questions], device=model.device)

    # The language loss sees right answers only.
    has_right = answers != NO_CHOICE
    language = -scores.summed[has_right].gather(1, answers[has_right, None]).sum()

    if isinstance(head, Verifier):
        confidence = _verifier_loss(head, scores, answers, free)
    else:
        targets = has_right.float()
        if settings.labels == "set_values":
            targets = targets.new_tensor([question.target for question in questions])
        confidence = _summed_bce(head(scores, free)[:, 0], targets)

    anchor = language.new_zeros(())
    base_log_probs = [value for example in batch for value in example.anchor or []]
    if base_log_probs:
        before = anchor.new_tensor(base_log_probs)
        anchor = functional.huber_loss(scores.token_log_probs, before, reduction="sum")
    return torch.stack([language, confidence, anchor])


def _verifier_loss(
    head: Verifier, scores: ChoiceScores, answers: torch.Tensor, free: torch.Tensor
) -> torch.Tensor:
    inputs = VerifierInputs.of(scores)
    logits = head.choice_logits(inputs)[~free]
    of_choices = functional.cross_entropy(logits, answers[~free], reduction="sum")
    is_right = (answers[free] != NO_CHOICE).float()
    return of_choices + _summed_bce(head.free_log_odds(inputs)[free], is_right)


def _summed_bce(log_odds: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return functional.binary_cross_entropy_with_logits(log_odds, targets, reduction="sum")
