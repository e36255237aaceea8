"""Ask an expert, refuse answers that would give wrong numbers, and lay them out as trials."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real

import numpy as np
import pandas as pd
from scipy.special import logit

from metasense.errors import MetasenseError
from metasense.experts.expert import Expert, ExpertAnswer, ExpertItem

# A confidence of 0 or 1 has infinite log odds, so its score is taken this far inside.
_MARGIN = float(np.finfo(float).epsneg)
_SUM_TOLERANCE = 0.01
_MOST_CLASSES_NAMED = 12


def ask_in_batches(
    expert: Expert, items: Sequence[ExpertItem], classes: Sequence[str] | None, batch_size: int
) -> list[ExpertAnswer]:
    """The expert's answers, checked, in Python's own types and each with a score.

    Without `classes`, any text may be a prediction.
    """
    checked = []
    for start in range(0, len(items), batch_size):
        batch = items[start : start + batch_size]
        answers = expert.answer(batch)
        if not isinstance(answers, Sequence) or len(answers) != len(batch):
            given = len(answers) if isinstance(answers, Sequence) else "no list of"
            raise MetasenseError(f"The expert gave {given} answers to {len(batch)} items.")
        for item, answer in zip(batch, answers, strict=True):
            if fault := _fault_of(answer, classes):
                raise MetasenseError(f"The answer to {item.id} {fault}.")
            checked.append(_completed(answer))
    return checked


def trial_frame(
    expert: str, items: Sequence[ExpertItem], labels: Sequence[str], answers: Sequence[ExpertAnswer]
) -> pd.DataFrame:
    """A row for each checked answer. `probabilities` is empty if the answers have none."""
    predictions = pd.Series([answer.prediction for answer in answers], dtype="str")
    frame = pd.DataFrame(
        {
            "item": [item.id for item in items],
            "expert": expert,
            "confidence": np.array([answer.confidence for answer in answers], dtype=float),
            "correct": predictions == pd.Series(labels, dtype="str"),
            "score": np.array([answer.score for answer in answers], dtype=float),
            "prediction": predictions,
            "label": labels,
        }
    )
    without = [answer.probabilities is None for answer in answers]
    if all(without) or frame["confidence"].isna().any():
        # Tables that are read together must have the same columns.
        return frame.assign(probabilities=None)
    if any(without):
        item = items[without.index(True)]
        raise MetasenseError(f"The answer to {item.id} has no probabilities, and others have.")
    return frame.assign(probabilities=[np.array(answer.probabilities) for answer in answers])


def _fault_of(answer: object, classes: Sequence[str] | None) -> str | None:
    if not isinstance(answer, ExpertAnswer):
        return f"is a {type(answer).__name__}, and must be a metasense.experts.ExpertAnswer"
    if answer.prediction is None and answer.confidence is None:
        return None
    if not isinstance(answer.prediction, str):
        return f"predicts {answer.prediction!r}, and must give a class's name as text"
    if classes and answer.prediction not in classes:
        named = list(classes[:_MOST_CLASSES_NAMED])
        return f"predicts {answer.prediction!r}, which is not among the classes {named}"
    if answer.confidence is None:
        return None
    if not (isinstance(answer.confidence, Real) and 0 <= answer.confidence <= 1):
        return f"has the confidence {answer.confidence!r}, and needs a number from 0 to 1"
    if answer.score is not None and (not isinstance(answer.score, Real) or np.isnan(answer.score)):
        return f"has the score {answer.score!r}, which is not a number"
    if answer.probabilities is not None and not _is_distribution(answer.probabilities, classes):
        return "needs one probability for each class, and they must sum to 1"
    return None


def _is_distribution(probabilities: Sequence[float], classes: Sequence[str] | None) -> bool:
    values = np.asarray(probabilities)
    if values.ndim != 1 or values.dtype.kind not in "fiu":
        return False
    if classes and len(values) != len(classes):
        return False
    return bool(values.min(initial=0) >= 0 and abs(values.sum() - 1) <= _SUM_TOLERANCE)


def _completed(answer: ExpertAnswer) -> ExpertAnswer:
    if answer.confidence is None:
        return ExpertAnswer(answer.prediction, None)
    confidence = float(answer.confidence)
    score = answer.score
    if score is None or np.isinf(score):
        score = logit(np.clip(confidence, _MARGIN, 1 - _MARGIN))
    completed = ExpertAnswer(str(answer.prediction), confidence, float(score))
    if answer.probabilities is None:
        return completed
    return replace(completed, probabilities=[float(p) for p in answer.probabilities])
