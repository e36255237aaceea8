"""What experts tell the arbiter, and what it tells its caller."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from metasense.errors import MetasenseError

# What an item, a class or an answer is called. JSON keeps these as they are.
Key: TypeAlias = str | int
LARGEST_SCORE = 1e100
# Probabilities in files are often rounded.
SUM_TOLERANCE = 0.05


@dataclass(frozen=True, slots=True)
class Answer:
    """With `probabilities`, the confidence and the prediction default to the likeliest class's."""

    confidence: float | None = None
    prediction: Key | None = None
    probabilities: ArrayLike | None = None
    score: float | None = None  # ranks answers as confidence does, without saturating


@dataclass(frozen=True, slots=True)
class Decision:
    item: Key  # what `learn` knows this decision by
    expert: str | None  # None where the policy answers with a class of its own
    prediction: Key | None
    p_correct: float
    abstained: bool
    asked: tuple[str, ...]
    cost: float | None


def as_key(value: Any, what: str) -> Key:
    plain = value.item() if isinstance(value, np.generic) else value
    if not isinstance(plain, str | int):
        raise MetasenseError(f"{what} must be text or a whole number, not {value!r}.")
    return plain


def distinct_keys(values: Any, what: str) -> tuple[Key, ...]:
    if isinstance(values, str | set) or not hasattr(values, "__iter__"):
        raise MetasenseError(f"{what} must be a list, not {values!r}.")
    keys = tuple(as_key(value, f"Each of {what}") for value in values)
    if len(set(keys)) < len(keys):
        raise MetasenseError(f"{what} has {next(k for k in keys if keys.count(k) > 1)} twice.")
    return keys


def expert_names(values: Any) -> tuple[str, ...]:
    names = distinct_keys(values, "experts")
    if not names or not all(isinstance(name, str) for name in names):
        raise MetasenseError(f"experts must be one or more names, not {list(names)}.")
    return tuple(map(str, names))


def checked(
    expert: str, given: Any, classes: Sequence[Key], ratings: bool
) -> tuple[float, float, Key | None, NDArray[np.float64] | None]:
    """Confidence, score, prediction and probabilities. A NaN confidence stands for no answer."""
    if given is None:
        return math.nan, math.nan, None, None
    answer = given if isinstance(given, Answer) else Answer(given)
    confidence, prediction, probabilities = answer.confidence, answer.prediction, None
    if confidence is not None and math.isnan(confidence := _number(expert, confidence)):
        return math.nan, math.nan, None, None
    if prediction is not None:
        prediction = as_key(prediction, f"The prediction of {expert}")
    if classes or answer.probabilities is not None:
        probabilities = _probabilities(expert, answer.probabilities, len(classes))
        if prediction is None:
            prediction = classes[int(probabilities.argmax())]
        elif prediction not in classes:
            raise MetasenseError(f"{expert} predicts {prediction!r}, which is not in classes.")
        if confidence is None:
            confidence = float(probabilities[classes.index(prediction)])
    if confidence is None:
        raise MetasenseError(f"The answer of {expert} needs a confidence.")
    if not (ratings or 0 <= confidence <= 1):
        raise MetasenseError(
            f"The confidence of {expert} is {confidence:g}, outside 0 to 1. For ratings, make the "
            "arbiter with confidence_kind='rating'."
        )
    score = math.nan if answer.score is None else _number(expert, answer.score)
    return confidence, score, prediction, probabilities


def _number(expert: str, value: Any) -> float:
    try:
        if not isinstance(value, str) and not abs(number := float(value)) > LARGEST_SCORE:
            return number
    except (OverflowError, TypeError, ValueError):
        pass
    raise MetasenseError(f"{expert} gave {value!r} where a finite number belongs.")


def _probabilities(expert: str, given: Any, n_classes: int) -> NDArray[np.float64]:
    if not n_classes:
        raise MetasenseError(f"{expert} gave probabilities, so the arbiter needs their classes.")
    try:
        values = np.ascontiguousarray(given, dtype=float)
    except (RuntimeError, TypeError, ValueError):
        values = np.empty(0)
    if values.shape != (n_classes,) or not are_probabilities(values):
        raise MetasenseError(f"{expert} must give {n_classes} probabilities that sum to 1.")
    return values


def are_probabilities(values: NDArray[np.float64]) -> Any:
    """Along the last axis."""
    return (values.min(axis=-1) >= 0) & (abs(values.sum(axis=-1) - 1) <= SUM_TOLERANCE)
