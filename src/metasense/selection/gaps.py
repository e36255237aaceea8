"""Say what a replay's figures are over, where the recorded answers have gaps."""

import logging
from collections.abc import Sequence

import numpy as np

from metasense.selection.policy import Policy, asks_in_turn
from metasense.trials.matrix import AnswerMatrix

# With this share of the items left out, it matters whether the rest are typical.
_LARGE_SHARE = 0.1
log = logging.getLogger(__name__)


def warn_of_gaps(
    matrix: AnswerMatrix, burn_in: int, policies: Sequence[type[Policy]]
) -> tuple[str, ...]:
    """Log and give a few sentences on the items, confidences and costs that are missing."""
    said_by_reader = [matrix.bias, _no_confidences(matrix)]
    new = [
        _unscored_items(matrix, burn_in),
        _unplayed_items(matrix, burn_in, policies),
        _unrated_experts(matrix),
        _missing_confidences(matrix, burn_in),
        _missing_costs(matrix),
    ]
    for text in filter(None, new):
        log.warning("%s", text)
    if not matrix.has_confidence and not all(policy.needs_input for policy in policies):
        log.warning("If a column holds confidences, name it with --column confidence=NAME.")
    return tuple(filter(None, [*said_by_reader, *new]))


def _unscored_items(matrix: AnswerMatrix, burn_in: int) -> str | None:
    scored = matrix.scored(burn_in)[burn_in:]
    if scored.all():
        return None
    correct = matrix.correct[burn_in:]
    n_ungraded = np.isnan(correct).sum(axis=0)
    sparsest, fullest = n_ungraded.argmax(), n_ungraded.argmin()
    text = (
        f"Accuracies are over only the {scored.sum():,} of the {len(scored):,} items after the "
        f"burn-in on which every expert has a graded answer. {matrix.experts[sparsest]} has none "
        f"on {n_ungraded[sparsest]:,}."
    )
    elsewhere = correct[~scored, fullest]
    elsewhere = elsewhere[~np.isnan(elsewhere)]
    if len(elsewhere) >= _LARGE_SHARE * len(scored):
        text += (
            f" They may not be typical: {matrix.experts[fullest]} is right on "
            f"{correct[scored, fullest].mean():.0%} of the scored items, and on "
            f"{elsewhere.mean():.0%} of its {len(elsewhere):,} others."
        )
    if matrix.costs is not None:
        text += " Costs are over the items that every expert answered, graded or not."
    return text


def _unplayed_items(
    matrix: AnswerMatrix, burn_in: int, policies: Sequence[type[Policy]]
) -> str | None:
    picking = [policy.name for policy in policies if not asks_in_turn(policy)]
    complete = matrix.complete
    if not picking or complete.all():
        return None
    return (
        f"A policy that picks whom to run ({', '.join(picking)}) plays only the {complete.sum():,} "
        f"of the {len(matrix):,} items on which every expert was run, and "
        f"{complete[:burn_in].sum():,} of those are in the burn-in."
    )


def _no_confidences(matrix: AnswerMatrix) -> str | None:
    if matrix.has_confidence:
        return None
    return (
        f"{matrix.title} has no confidence column, so the choices are made without one. If it "
        "has one under another name, add --column confidence=NAME."
    )


def _unrated_experts(matrix: AnswerMatrix) -> str | None:
    if not (matrix.has_confidence and (names := matrix.unrated_experts)):
        return None
    return (
        f"Answers without a confidence, from {', '.join(names[:30])}, are chosen by the expert's "
        "record and by what the others say."
    )


def _missing_costs(matrix: AnswerMatrix) -> str | None:
    if matrix.call_costs is None:
        return None
    unpriced = np.isnan(matrix.call_costs) & matrix.recorded
    counts = unpriced.sum(axis=0, where=~np.isnan(matrix.call_costs).all(axis=0))
    if not counts.any():
        return None
    return (
        f"A cost is missing from {counts.sum():,} calls, {counts.max():,} of them to "
        f"{matrix.experts[counts.argmax()]}. Each is charged the mean of its expert's other calls."
    )


def _missing_confidences(matrix: AnswerMatrix, burn_in: int) -> str | None:
    unrated = ~matrix.answered[matrix.scored(burn_in)]
    if not unrated.any():
        return None
    counts = unrated.sum(axis=0)
    text = (
        f"A confidence is missing from {counts.sum():,} of the scored answers, {counts.max():,} of "
        f"them from {matrix.experts[counts.argmax()]}. Such answers count for the best single "
        "expert and the oracle, but no policy can choose them."
    )
    if n_without_any := unrated.all(axis=1).sum():
        text += f" Items without any confidence, {n_without_any:,} here, are a policy's errors."
    return text
