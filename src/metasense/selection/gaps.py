"""Say what a replay's figures are over, where the recorded answers have gaps."""

import numpy as np

from metasense.trials.matrix import AnswerMatrix

# With this share of the items left out, it matters whether the rest are typical.
_LARGE_SHARE = 0.1


def gap_warnings(matrix: AnswerMatrix, burn_in: int) -> list[str]:
    """A few sentences on items that are not scored, and on answers that no policy can choose."""
    found = (_unscored_items(matrix, burn_in), _unrated_answers(matrix, burn_in))
    return [text for text in found if text]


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
        text += " Costs count the unscored items too."
    return text


def _unrated_answers(matrix: AnswerMatrix, burn_in: int) -> str | None:
    if matrix.unrated is not None:
        return (
            f"{matrix.title} has no confidence column, so the choices are made without one. If it "
            "has one under another name, add --column confidence=NAME."
        )
    unrated = np.isnan(matrix.confidence)[matrix.scored(burn_in)]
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
