"""What experts tell the arbiter, and what it tells its caller."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from metasense.errors import MetasenseError
from metasense.trials.options import PROBABILITY_SLACK

# What an item, a class or an answer is called. JSON keeps these as they are.
Key: TypeAlias = str | int
LARGEST_SCORE = 1e100
# Probabilities in files are often rounded.
SUM_TOLERANCE = 0.05


@dataclass(frozen=True, slots=True)
class Answer:
    """What one expert says of one item.

    Attributes:
        confidence: Its stated chance of being right, or a rating. None if it states none.
            NaN stands for no answer at all.
        prediction: The answer itself, as text or a whole number.
        probabilities: One for each of the arbiter's classes. With these, the prediction and the
            confidence default to the likeliest class's.
        score: Ranks answers as the confidence does, without saturating, as log odds do.
        cost: What this call cost, if not the expert's usual cost.
    """

    confidence: float | None = None
    prediction: Key | None = None
    probabilities: ArrayLike | None = None
    score: float | None = None
    cost: float | None = None


class CheckedAnswer(NamedTuple):
    """An `Answer` as a policy sees it: with plain values, and the defaults filled in.

    Its `cost` is the call's own, or else the expert's usual one, or else None.
    """

    confidence: float | None = None
    prediction: Key | None = None
    probabilities: NDArray[np.float64] | None = None
    score: float | None = None
    cost: float | None = None


@dataclass(frozen=True, slots=True)
class Decision:
    """What the arbiter decided on one item.

    Attributes:
        item: What `Arbiter.learn` knows this decision by.
        expert: Whose answer to use. None where the policy answers with a class of its own.
        prediction: That answer, if the expert gave one.
        p_correct: The calibrated chance that it is right.
        abstained: Whether the answer should be withheld.
        asked: The experts that ran, in order.
        cost: What they cost together, or None if unknown.
        failed: Those whose functions raised.
    """

    item: Key
    expert: str | None
    prediction: Key | None
    p_correct: float
    abstained: bool
    asked: tuple[str, ...]
    cost: float | None
    failed: tuple[str, ...] = ()


def as_key(value: Any, what: str) -> Key:
    """`value` as plain text or a plain whole number. `what` names it in the error."""
    plain = value.item() if isinstance(value, np.generic) else value
    if not isinstance(plain, str | int):
        raise MetasenseError(f"{what} must be text or a whole number, not {value!r}.")
    return plain


def distinct_keys(values: Any, what: str) -> tuple[Key, ...]:
    """`as_key` of each in a list that has none twice."""
    if isinstance(values, str | set) or not hasattr(values, "__iter__"):
        raise MetasenseError(f"{what} must be a list, not {values!r}.")
    keys = tuple(as_key(value, f"Each of {what}") for value in values)
    if len(set(keys)) < len(keys):
        raise MetasenseError(f"{what} has {next(k for k in keys if keys.count(k) > 1)} twice.")
    return keys


def expert_names(values: Any) -> tuple[str, ...]:
    """A list of one or more different names."""
    names = distinct_keys(values, "experts")
    if not names or not all(isinstance(name, str) for name in names):
        raise MetasenseError(f"experts must be one or more names, not {list(names)}.")
    return tuple(map(str, names))


def checked_answer(
    expert: str, given: Any, classes: Sequence[Key], ratings: bool, usual_cost: float | None
) -> CheckedAnswer:
    """From what a caller gave for this expert. The confidence is NaN if there is no answer."""
    if type(given) is float and 0 <= given <= 1 and not classes:  # the commonest case, quickly
        return CheckedAnswer(given, None, None, None, usual_cost)
    if given is None:
        return CheckedAnswer(math.nan, cost=usual_cost)
    confidence, prediction, probabilities, score, cost = given, None, None, None, usual_cost
    if isinstance(given, Answer):
        confidence, prediction = given.confidence, given.prediction
        probabilities, score = given.probabilities, given.score
        if given.cost is not None:
            cost = _cost(expert, given.cost)
    if confidence is not None:
        confidence = _number(expert, confidence)
        if math.isnan(confidence):
            return CheckedAnswer(math.nan, cost=cost)
    if prediction is not None:
        prediction = as_key(prediction, f"The prediction of {expert}")
    if classes or probabilities is not None:
        probabilities = _probabilities(expert, probabilities, len(classes))
        if prediction is None:
            prediction = classes[int(probabilities.argmax())]
        elif prediction not in classes:
            raise MetasenseError(f"{expert} predicts {prediction!r}, which is not in classes.")
        if confidence is None:
            confidence = float(probabilities[classes.index(prediction)])
    if confidence is None:
        if score is not None:
            raise MetasenseError(f"The score of {expert} needs a confidence beside it.")
        return CheckedAnswer(None, prediction, cost=cost)
    if not ratings:
        confidence = _chance(expert, confidence)
    if score is not None:
        score = _number(expert, score)
        if math.isnan(score):
            score = None
    return CheckedAnswer(confidence, prediction, probabilities, score, cost)


def _chance(expert: str, confidence: float) -> float:
    if not -PROBABILITY_SLACK <= confidence <= 1 + PROBABILITY_SLACK:
        raise MetasenseError(
            f"The confidence of {expert} is {confidence:g}, outside 0 to 1. For ratings, make the "
            "arbiter with confidence_kind='rating'."
        )
    return min(max(confidence, 0.0), 1.0)


def _cost(expert: str, value: Any) -> float:
    cost = _number(expert, value)
    if not cost >= 0:
        raise MetasenseError(f"The cost of {expert} must be a number from 0, not {value!r}.")
    return cost


def _number(expert: str, value: Any) -> float:
    """NaN passes."""
    try:
        number = float(value)
    except (OverflowError, TypeError, ValueError):
        number = math.inf
    if isinstance(value, str) or abs(number) > LARGEST_SCORE:
        raise MetasenseError(f"{expert} gave {value!r} where a finite number belongs.")
    return number


def _probabilities(expert: str, given: Any, n_classes: int) -> NDArray[np.float64]:
    if not n_classes:
        raise MetasenseError(f"{expert} gave probabilities, so the arbiter needs their classes.")
    try:
        values = np.asarray(given, dtype=float).copy()  # the caller may reuse its array
    except (RuntimeError, TypeError, ValueError):
        values = np.empty(0)
    if values.shape != (n_classes,) or not _are_probabilities(values):
        raise MetasenseError(f"{expert} must give {n_classes} probabilities that sum to 1.")
    return values


def _are_probabilities(values: NDArray[np.float64]) -> bool:
    return values.min() >= 0 and abs(values.sum() - 1) <= SUM_TOLERANCE
