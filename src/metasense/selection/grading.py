"""From the feedback that a caller gives to an outcome for each expert."""

import logging
import math
import threading
from collections.abc import Mapping, Sequence
from typing import Any

from metasense.errors import MetasenseError
from metasense.selection.answers import Key
from metasense.selection.policy import Item

MAPPINGS = (dict, Mapping)  # the test for a dict is the quicker
_MOST_CLASSES_NAMED = 12
_warned_of_spelling = threading.Event()  # once in a process is enough
log = logging.getLogger(__name__)


def outcomes_of(
    item: Item, correct: Any, label: Key | None, classes: Sequence[Key]
) -> tuple[list[float], float]:
    """Each expert's outcome, and the decision's. NaN stands for unknown.

    `correct` and `label` are those of `Arbiter.learn`.
    """
    outcomes = [math.nan] * len(item.experts)
    choice_correct = math.nan
    if label is not None:
        _check_is_class(label, classes)
        outcomes = _graded(item, label, must_grade=correct is None)
        if not classes and not _warned_of_spelling.is_set():
            _warn_of_spelling(item, label)
    if isinstance(correct, MAPPINGS):
        for place, name in enumerate(item.experts):
            if (outcome := correct.get(name)) is not None:
                outcomes[place] = _truth(outcome)
    elif correct is not None:
        choice_correct = _truth(correct)
    return outcomes, choice_correct


def as_outcome(value: float) -> float:
    """A bool for right or wrong, as rules of abstention are promised. A quality stays a number."""
    return value == 1 if value in (0, 1) else value


def _check_is_class(label: Key, classes: Sequence[Key]) -> None:
    """A misspelt label would otherwise count as everyone's error."""
    if classes and label not in classes:
        named = ", ".join(map(repr, classes[:_MOST_CLASSES_NAMED]))
        more = " and more" if len(classes) > _MOST_CLASSES_NAMED else ""
        raise MetasenseError(
            f"The label {label!r} is not among the classes: {named}{more}. If the right answer "
            "is none of them, give correct in place of label."
        )


def _graded(item: Item, label: Key, *, must_grade: bool) -> list[float]:
    predictions = {
        name: answer.prediction
        for name, answer in item.answers.items()
        if answer.prediction is not None
    }
    if must_grade and not predictions:
        raise MetasenseError("No expert gave a prediction to hold the label to. Give correct.")
    # 3 for "3" would otherwise count as everyone's error.
    given = list(predictions.values())
    if given and all(isinstance(p, str) != isinstance(label, str) for p in given):
        raise MetasenseError(f"The label {label!r} is of another type than {given[0]!r}.")
    return [
        float(predictions[name] == label) if name in predictions else math.nan
        for name in item.experts
    ]


def _warn_of_spelling(item: Item, label: Key) -> None:
    """In a file, B and b are one class."""
    for prediction in (answer.prediction for answer in item.answers.values()):
        if prediction not in (None, label) and _plain(prediction) == _plain(label):
            _warned_of_spelling.set()
            log.warning(
                "The prediction %r counts as wrong, since the label is %r. If they are one answer, "
                "spell them alike. This is said only once.",
                *(prediction, label),
            )
            return


def _plain(answer: Key | None) -> str:
    return str(answer).strip().casefold()


def _truth(outcome: Any) -> float:
    try:
        if 0 <= outcome <= 1:
            return float(outcome)
    except (RuntimeError, TypeError, ValueError):
        pass
    raise MetasenseError(
        f"correct must be true or false, or a quality from 0 to 1, not {outcome!r}."
    )
